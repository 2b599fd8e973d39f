package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/spf13/cobra"

	pb "github.com/windlass/windlass/api/windlass/v1"
	windlass "github.com/windlass/windlass/sdk/go"
)

// request holds the fields that every action's request has.
type request struct {
	name, etag, id string
	validateOnly   bool
}

// action is a command that makes one call for each name.
type action struct {
	verb, short string
	on          kinds
	// ask is true if a person at a terminal is asked even when no disruption is planned.
	ask  bool
	call func(context.Context, request) (*longrunningpb.Operation, error)
	// names, if set, gives the full names in place of the arguments and --selector.
	names func(ctx context.Context, args []string) ([]string, error)
	// together, if set, adds to the previews of several calls what they would do to each other.
	together func(ctx context.Context, names []string, previews []*longrunningpb.Operation) error
}

func (a *app) command(act action) *cobra.Command {
	var options writeOptions
	var etag, selector string
	cmd := &cobra.Command{
		Use:   act.verb + " " + map[kinds]string{clusters: "CLUSTER...", pools: "CLUSTER/POOL...", clusters | pools: "NAME..."}[act.on],
		Short: act.short,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := a.targets(cmd.Context(), act, args, selector)
			if err != nil {
				return err
			}
			if etag != "" && len(names) > 1 {
				return errors.New("--etag goes with one name")
			}
			return a.act(cmd.Context(), act, names, etag, options)
		},
	}
	options.addFlags(cmd)
	if act.verb != "adopt" {
		cmd.Flags().StringVar(&etag, "etag", "", "go ahead only if this is the current etag")
	}
	if act.names == nil && act.on&clusters != 0 {
		cmd.Flags().StringVarP(&selector, "selector", "l", "", "every cluster whose labels match, in place of names")
	}
	return a.takesNames(cmd, act.on)
}

func (a *app) targets(ctx context.Context, act action, args []string, selector string) (names []string, err error) {
	switch {
	case act.names != nil:
		return act.names(ctx, args)
	case selector == "":
		return a.named(ctx, act.on, args)
	case len(args) > 0:
		return nil, errors.New("give names or --selector, not both")
	case strings.Trim(selector, " ,") == "":
		return nil, errors.New("--selector is blank, and would match every cluster")
	}
	found, err := a.listClusters(ctx, a.parent(), selector, pb.View_BASIC)
	for _, cluster := range found {
		names = append(names, cluster.Name)
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("no cluster%s matches %q", a.inScope(), selector)
	}
	return names, err
}

func (a *app) named(ctx context.Context, allowed kinds, args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, errors.New("say which: a cluster as CLUSTER, a pool as CLUSTER/POOL, or either by its full name")
	}
	allowed, args = cutKind(allowed, args)
	return a.resolve(ctx, allowed, args...)
}

// act checks all the calls first where there are several, or somebody may want to say no.
func (a *app) act(ctx context.Context, act action, names []string, etag string, options writeOptions) error {
	callAll := func(validateOnly bool) ([]*longrunningpb.Operation, error) {
		return mapAll(names, func(name string) (*longrunningpb.Operation, error) {
			op, err := act.call(ctx, request{name, etag, requestID(validateOnly), validateOnly})
			if err != nil && !strings.Contains(err.Error(), name) {
				err = fmt.Errorf("%s: %w", shortName(name), err)
			}
			return op, err
		})
	}
	// A pause or a rollback is often an emergency, and must not depend on a plan from the cloud.
	urgent := act.verb == "pause" || act.verb == "rollback"
	mayAsk := a.interactive() && !options.yes
	if options.dryRun || !urgent && (mayAsk || len(names) > 1) {
		previews, err := callAll(true)
		if err == nil && act.together != nil && len(names) > 1 {
			err = act.together(ctx, names, previews)
		}
		if err != nil {
			return err
		}
		plans := plansOf(previews)
		if act.verb == "pause" {
			plans = nil // To hold work up is its purpose.
		}
		if options.dryRun {
			return cmp.Or(a.showPreviews(act.verb, names, previews), verdict(plans))
		}
		for _, plan := range plans {
			if err := protection(plan); err != nil {
				return err
			}
		}
		if mayAsk && (act.ask || slices.ContainsFunc(previews, disrupts)) {
			if err := errors.Join(a.newPage(a.Err).previews(act.verb, names, previews), a.confirm(ctx, a.In, "Go ahead?")); err != nil {
				return err
			}
		}
	}
	operations, err := callAll(false)
	p := a.newPage(a.forPeople())
	for i, op := range operations {
		if op != nil {
			p.linef(plain, "%s: %s accepted", names[i], act.verb)
		}
	}
	err = errors.Join(err, p.Flush())
	if err != nil {
		return err
	}
	// A resume's operation ends as soon as the work goes on.
	options.onward = act.verb == "resume"
	return a.finish(ctx, options, operations, nil, len(names) == 1)
}

func plansOf(previews []*longrunningpb.Operation) (plans []*pb.Plan) {
	for _, preview := range previews {
		plans = append(plans, windlass.Metadata(preview).GetPlan())
	}
	return plans
}

func (a *app) showPreviews(verb string, names []string, previews []*longrunningpb.Operation) error {
	if a.format != "" {
		return writeMessages(a.Out, a.format, previews, len(names) == 1)
	}
	return a.newPage(a.Out).previews(verb, names, previews)
}

func disrupts(preview *longrunningpb.Operation) bool {
	return len(windlass.Metadata(preview).GetPlan().GetDisruptions()) > 0
}

func (p page) previews(verb string, names []string, previews []*longrunningpb.Operation) error {
	for i, preview := range previews {
		p.linef(bold, "%s %s", verb, names[i])
		p.plan(windlass.Metadata(preview).GetPlan(), nil)
		if verb == "adopt" {
			p.adoptedPools(preview)
		}
	}
	return p.Flush()
}
