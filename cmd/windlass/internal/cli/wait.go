package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
	windlass "github.com/windlass/windlass/sdk/go"
)

const (
	// watched is how many targets are polled at a time, so that waiting costs the same for any number.
	watched      = 8
	pollInterval = 500 * time.Millisecond
)

// writeOptions are the flags of every command that changes something.
type writeOptions struct {
	wait, yes, dryRun bool
	timeout           time.Duration
	// onward has a wait go on from each operation to its target's work.
	onward bool
}

func (o *writeOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.wait, "wait", "w", false, "show progress until the cloud matches")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask, even on a terminal")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only check the request, and show what it would do")
	o.addTimeout(cmd)
	addReason(cmd)
}

func addReason(cmd *cobra.Command) {
	cmd.Flags().String("reason", "", "why you do this, for the audit log; give one with any override")
}

func reasonGiven(cmd *cobra.Command) string {
	reason, _ := cmd.Flags().GetString("reason") // A command that only reads has no such flag.
	return reason
}

// limit ends a wait at the timeout, if there is one.
func (o writeOptions) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("not done after %v", o.timeout))
}

func (o *writeOptions) addTimeout(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "stop waiting after this long; the work goes on")
}

func (a *app) waitCommand() *cobra.Command {
	options := writeOptions{wait: true}
	cmd := &cobra.Command{
		Use:   "wait NAME...",
		Short: "Wait until clusters or pools have no work left, or operations are done",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			allowed, args := cutKind(clusters|pools|provided, args)
			var operations []*longrunningpb.Operation
			for _, name := range args {
				if isOperation(name) {
					operations = append(operations, &longrunningpb.Operation{Name: name})
				}
			}
			names, err := a.resolve(cmd.Context(), allowed, slices.DeleteFunc(args, isOperation)...)
			if err != nil {
				return err
			}
			if err := a.await(cmd.Context(), options, operations, names); err != nil || a.format == "" {
				return err
			}
			if len(operations) > 0 {
				return writeMessages(a.Out, a.format, operations, len(args) == 1)
			}
			return a.getNamed(cmd.Context(), allowed, names, pb.View_BASIC)
		},
	}
	options.addTimeout(cmd)
	return a.takesNames(cmd, clusters|pools)
}

// finish ends a write: it waits, if asked to, for the operations and for other busy resources.
func (a *app) finish(ctx context.Context, options writeOptions, operations []*longrunningpb.Operation, busy []string, single bool) (err error) {
	if options.wait {
		err = a.await(ctx, options, operations, busy)
	}
	if a.format != "" {
		err = errors.Join(err, writeMessages(a.Out, a.format, operations, single))
	}
	return err
}

// target is an operation, or else a resource, that is waited for.
type target struct {
	operation **longrunningpb.Operation
	name      string
	onward    bool
	seen      bool
	// intact holds the resources that were seen with no rollback.
	intact    map[string]bool
	done      bool
	err       error
	resources []manifest.Resource
}

// await shows progress until all is done, and leaves each operation's last state in the slice.
func (a *app) await(ctx context.Context, options writeOptions, operations []*longrunningpb.Operation, names []string) error {
	ctx, cancel := options.limit(ctx)
	defer cancel()
	var pending []*target
	for i := range operations {
		pending = append(pending, &target{operation: &operations[i], onward: options.onward, intact: map[string]bool{}})
	}
	for _, name := range names {
		pending = append(pending, &target{name: name, intact: map[string]bool{}})
	}
	view := a.newProgress()
	defer view.clear()
	var failures []error
	for len(pending) > 0 {
		window := pending[:min(watched, len(pending))]
		if _, err := mapAll(window, func(t *target) (any, error) { return nil, a.poll(ctx, t) }); err != nil {
			if deadline, set := ctx.Deadline(); set && !time.Now().Before(deadline) {
				// gRPC goes by the clock, and can give up before the context's timer has fired.
				<-ctx.Done()
			}
			if ctx.Err() != nil {
				err = fmt.Errorf("%w; the work goes on, and `windlass wait` follows it again", context.Cause(ctx))
			}
			return errors.Join(append(failures, err)...)
		}
		view.update(window, len(pending)-len(window))
		var open []*target
		for _, t := range window {
			if !t.done {
				open = append(open, t)
			} else if t.err != nil {
				failures = append(failures, t.err)
			}
		}
		pending = pending[len(window)-len(open):]
		copy(pending, open)
	}
	return errors.Join(failures...)
}

// poll brings a target up to date. After the first time it takes pollInterval, unless it is done sooner.
func (a *app) poll(ctx context.Context, t *target) (err error) {
	defer func() { t.seen = true }()
	if t.operation != nil {
		err = a.pollOperation(ctx, t)
		if err != nil || t.done {
			return err
		}
	} else if t.seen {
		err = sleep(ctx, pollInterval)
		if err != nil {
			return err
		}
	}
	t.resources, err = a.readWithPools(ctx, clusterOf(t.name))
	if err != nil {
		return err
	}
	if kindOf(t.name) == pools {
		t.resources = slices.DeleteFunc(t.resources, func(r manifest.Resource) bool { return r.GetName() != t.name && kindOf(r.GetName()) == pools })
	}
	if t.operation != nil {
		return nil
	}
	i := slices.IndexFunc(t.resources, func(r manifest.Resource) bool { return r.GetName() == t.name })
	if i < 0 {
		t.done = true
		if !t.seen {
			t.err = fmt.Errorf("%s does not exist", t.name)
		}
		return nil
	}
	undone := t.noteRollbacks()
	t.done = !t.resources[i].GetReconciling()
	if t.done {
		t.err = errors.Join(failureOf(t.resources[i:]), undone)
	}
	return nil
}

// noteRollbacks reports the pools whose work was undone during the wait, as that leaves them settled.
func (t *target) noteRollbacks() (err error) {
	for _, r := range t.resources {
		conditions := statusOf(r).GetConditions()
		i := slices.IndexFunc(conditions, func(c *pb.Condition) bool { return c.Reason == "ROLLED_BACK" })
		switch {
		case i >= 0 && t.intact[r.GetName()]:
			err = errors.Join(err, fmt.Errorf("%s: %s", shortName(r.GetName()), printable(conditions[i].Message)))
		case i < 0 && t.seen: // At the first look, a rollback that was asked for earlier may not show yet.
			t.intact[r.GetName()] = true
		}
	}
	return err
}

func (a *app) pollOperation(ctx context.Context, t *target) (err error) {
	op := *t.operation
	switch {
	case op.Done:
	case t.seen:
		op, err = a.api.WaitOperation(ctx, &longrunningpb.WaitOperationRequest{Name: op.Name, Timeout: durationpb.New(pollInterval)})
	default:
		op, err = a.api.GetOperation(ctx, &longrunningpb.GetOperationRequest{Name: op.Name})
	}
	if err != nil {
		return err
	}
	*t.operation = op
	t.name = windlass.Metadata(op).Target
	t.done = op.Done
	if op.GetError() != nil {
		t.err = fmt.Errorf("%s: %s", shortName(t.name), withFlags(op.GetError().Message))
	} else if t.done && t.onward {
		t.operation = nil
		t.done = false
	}
	return nil
}

func isSettled(r manifest.Resource) bool {
	return !r.GetReconciling() && failureOf([]manifest.Resource{r}) == nil
}

// failureOf says why resources that have no work left are not as declared.
func failureOf(resources []manifest.Resource) (err error) {
	for _, r := range resources {
		s := statusOf(r)
		if state := s.GetState(); state == pb.State_FAILED || state == pb.State_MISSING {
			words := []string{fmt.Sprintf("%s is %s", shortName(r.GetName()), state)}
			for _, c := range s.GetConditions() {
				words = append(words, printable(c.Message))
			}
			err = errors.Join(err, errors.New(strings.Join(words, ": ")))
		}
	}
	return err
}
