package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
	windlass "github.com/windlass/windlass/sdk/go"
)

func (a *app) applyCommand() *cobra.Command {
	var files []string
	var planPath string
	var change changeOptions
	var options writeOptions
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Declare the clusters and pools in manifests",
		Long: "Declare the clusters and pools in manifests. All are checked first, and one error or conflict applies nothing.\n" +
			"Changes that disrupt, upgrade or reconfigure several clusters become a rollout: one cluster goes first, and a failure halts it.\n" +
			"A cluster or pool that the manifests leave out is never deleted.",
		Example: "  windlass apply -f fleet/ --wait\n  windlass apply -f fleet/ --order-by ring --soak 1h --parallelism 4",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			prepare, err := a.preparer(planPath, files, args, change)
			var set *changeSet
			if err == nil {
				set, err = prepare(ctx)
			}
			if err != nil {
				return fmt.Errorf("%w\nnothing was applied", err)
			}
			if options.dryRun {
				return cmp.Or(a.showChangeSet(set), verdict(set.plans()))
			}
			// The review of a plan file was the confirmation.
			if !options.yes && planPath == "" && (set.disruptive() || len(set.toCancel()) > 0) {
				if err := a.confirmChangeSet(ctx, set, slices.Contains(files, "-")); err != nil {
					return err
				}
			}
			set, err = a.supersede(ctx, set, prepare)
			if err != nil {
				return err
			}
			return a.apply(ctx, set, options)
		},
	}
	addFilenames(cmd, &files)
	change.addFlags(cmd)
	options.addFlags(cmd)
	cmd.Flags().StringVar(&planPath, "plan", "", "apply the plan in this `file`, unless something in it has changed since")
	return cmd
}

// preparer reads the manifests or the plan file. Its function works out their writes, and has them checked.
func (a *app) preparer(planPath string, files, args []string, options changeOptions) (func(context.Context) (*changeSet, error), error) {
	var reviewed *planFile
	var documents []manifest.Document
	var err error
	if planPath == "" {
		documents, err = a.load(files, args)
	} else {
		reviewed, documents, err = a.loadReviewed(planPath, files, args)
	}
	if err != nil {
		return nil, err
	}
	if reviewed != nil && !options.isSet() && !options.allAtOnce {
		options.rolloutShape = reviewed.Shape
	}
	return func(ctx context.Context) (*changeSet, error) {
		set, err := a.compare(ctx, documents, options)
		if err != nil {
			return nil, err
		}
		if err := reviewed.checkUnchanged(set); err != nil {
			return nil, err
		}
		if err := a.preview(ctx, set); err != nil {
			return nil, err
		}
		if err := errors.Join(set.objections(), set.protections(), reviewed.checkNoNewDisruption(set)); err != nil {
			return nil, err
		}
		// A rollout that has been cancelled is not read again.
		options.gateFirstStage = set.options.gateFirstStage
		return set, a.checkRollout(ctx, set)
	}, nil
}

// checkRollout has the server check the rollout, before any write is made.
func (a *app) checkRollout(ctx context.Context, set *changeSet) error {
	if set.stages == nil {
		return nil
	}
	request := set.newRollout()
	request.ValidateOnly = true
	_, err := a.api.CreateRollout(ctx, request)
	if status.Code(err) == codes.ResourceExhausted && windlass.Reason(err) == "" {
		return fmt.Errorf("the changed declarations of the rollout take %d KiB, which is more than one request holds; apply the manifests in parts", proto.Size(request)>>10)
	}
	return err
}

func (a *app) confirmChangeSet(ctx context.Context, set *changeSet, stdinUsed bool) error {
	answers := a.In
	if _, onTerminal := terminal(a.Err); onTerminal && stdinUsed {
		tty, err := os.Open("/dev/tty")
		if err != nil {
			return fmt.Errorf("cannot ask for confirmation, so give --yes: %w", err)
		}
		defer func() { _ = tty.Close() }()
		answers = tty
	} else if !a.interactive() {
		return nil
	}
	p := a.newPage(a.Err)
	p.changeSet(set)
	if err := p.Flush(); err != nil {
		return err
	}
	if !set.disruptive() {
		return a.confirm(ctx, answers, "This cancels a rollout. Apply it?")
	}
	return a.confirm(ctx, answers, "This disrupts running workloads. Apply it?")
}

// supersede cancels the rollouts that the manifests take the place of. Those may have written to more
// clusters since they were read, so the writes are then worked out again.
func (a *app) supersede(ctx context.Context, set *changeSet, prepare func(context.Context) (*changeSet, error)) (*changeSet, error) {
	cancelled := set.toCancel()
	if len(cancelled) == 0 {
		return set, nil
	}
	for _, r := range cancelled {
		if err := a.cancelForGood(ctx, r.Name); err != nil {
			return nil, err
		}
	}
	p := a.newPage(a.forPeople())
	p.superseded(set)
	if err := p.Flush(); err != nil {
		return nil, err
	}
	set, err := prepare(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\nnothing else was applied", err)
	}
	return a.supersede(ctx, set, prepare)
}

func (a *app) apply(ctx context.Context, set *changeSet, options writeOptions) error {
	if err := a.catchUp(ctx, set); err != nil {
		return fmt.Errorf("%w\nnothing was applied", err)
	}
	atOnce := slices.DeleteFunc(slices.Clone(set.writes), func(w *write) bool { return w.stage > 0 || w.rollout != nil })
	operations, err := mapAll(atOnce, func(w *write) (*operation, error) {
		op, err := a.send(ctx, set, w, false)
		w.made = err == nil
		return op, w.blame(err)
	})
	var started *pb.Rollout
	if err == nil && set.stages != nil {
		started, err = a.startRollout(ctx, set)
	}
	p := a.newPage(a.forPeople())
	busy := p.outcomes(set, started)
	err = errors.Join(err, p.Flush())
	if err != nil {
		return fmt.Errorf("%w\napply again to go on: what was applied is skipped", err)
	}
	var rollouts []*pb.Rollout
	for _, r := range set.followed {
		rollouts = append(rollouts, r.Rollout)
	}
	if started != nil {
		rollouts = append(rollouts, started)
	}
	return a.finishApply(ctx, options, operations, busy, rollouts)
}

func (a *app) startRollout(ctx context.Context, set *changeSet) (*pb.Rollout, error) {
	request := set.newRollout()
	request.RequestId = requestID(false)
	for _, r := range set.superseded {
		request.Rollout.GetApply().Supersedes = append(request.Rollout.GetApply().Supersedes, r.Name)
	}
	return a.api.CreateRollout(ctx, request)
}

// outcomes says what became of each declaration, and returns the unchanged ones that are not settled.
func (p page) outcomes(set *changeSet, started *pb.Rollout) (busy []string) {
	for _, i := range set.items {
		switch {
		case !i.changed:
			p.linef(faint, "%s unchanged", i.GetName())
			p.standing(i)
			if !isSettled(i.stored) {
				busy = append(busy, i.GetName())
			}
		case i.write.made:
			p.linef(plain, "%s %sd", i.GetName(), i.action())
		case i.write.rollout != nil:
			p.linef(plain, "%s waits for its turn in the rollout", i.GetName())
		case i.write.stage > 0 && started != nil:
			p.linef(plain, "%s to be %sd in stage %d of the rollout", i.GetName(), i.action(), i.write.stage)
		default:
			p.linef(red, "%s not applied", i.GetName())
		}
	}
	p.omitted(set)
	p.followed(set)
	if started != nil {
		p.linef(bold, "Started rollout %s on %s, with a soak of %v each. It goes on after this command: see `windlass rollout get %[1]s`.",
			path.Base(started.Name), count(int(started.Status.Total), "cluster"), started.Soak.AsDuration())
	}
	return busy
}

// finishApply is finish for an apply, which may have rollouts to wait for too.
func (a *app) finishApply(ctx context.Context, options writeOptions, operations []*operation, busy []string, rollouts []*pb.Rollout) (err error) {
	if options.wait {
		ctx, cancel := options.limit(ctx)
		defer cancel()
		for i := 0; i < len(rollouts) && ctx.Err() == nil; i++ {
			var stopped error
			rollouts[i], stopped = a.awaitRollout(ctx, rollouts[i])
			err = errors.Join(err, a.printRollout(a.forPeople(), rollouts[i]), stopped)
		}
		// A halted rollout's cluster may stay busy for as long as nobody acts on the halt.
		if err != nil {
			busy = nil
		}
		if ctx.Err() == nil {
			err = errors.Join(err, a.await(ctx, options, operations, busy))
		}
	}
	if a.format == "" {
		return err
	}
	var made []proto.Message
	for _, op := range operations {
		made = append(made, op)
	}
	for _, r := range rollouts {
		made = append(made, r)
	}
	return errors.Join(err, writeMessages(a.Out, a.format, made, false))
}
