package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
	windlass "github.com/windlass/windlass/sdk/go"
)

type operation = longrunningpb.Operation

func (a *app) actionCommands() []*cobra.Command {
	return []*cobra.Command{
		a.rotateCommand(), a.replaceCommand(), a.pauseCommand(), a.resumeCommand(), a.approveCommand(), a.restoreCommand(), a.adoptCommand(), a.deleteCommand(),
		a.command(action{
			verb: "rollback", short: "Undo a rotation or replacement that is under way", on: clusters | pools,
			call: func(ctx context.Context, r request) (*operation, error) {
				return a.api.Rollback(ctx, &pb.RollbackRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly})
			},
		}),
		a.command(action{
			verb: "drain", short: "Take a cluster's traffic away, in steps", on: clusters, ask: true, together: a.warnOfSiblings,
			call: func(ctx context.Context, r request) (*operation, error) {
				return a.api.DrainCluster(ctx, &pb.DrainClusterRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly})
			},
		}),
		a.command(action{
			verb: "undrain", short: "Bring a drained cluster's traffic back, in steps", on: clusters,
			call: func(ctx context.Context, r request) (*operation, error) {
				return a.api.UndrainCluster(ctx, &pb.UndrainClusterRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly})
			},
		}),
		a.command(action{
			verb: "label", short: "Put windlass/pool on an adopted pool's nodes, in place", on: pools,
			call: func(ctx context.Context, r request) (*operation, error) {
				return a.api.LabelNodePool(ctx, &pb.LabelNodePoolRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly})
			},
		}),
		a.command(action{
			verb: "release", short: "Forget a cluster or pool, and leave it running", on: clusters | pools, ask: true,
			call: func(ctx context.Context, r request) (*operation, error) {
				return a.api.Release(ctx, &pb.ReleaseRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly})
			},
		}),
	}
}

// warnOfSiblings covers what previews cannot see, as each is made as if it were the only drain.
func (a *app) warnOfSiblings(ctx context.Context, names []string, previews []*operation) error {
	found, err := mapAll(names, func(name string) (*pb.Cluster, error) {
		return a.api.GetCluster(ctx, &pb.GetClusterRequest{Name: name, View: pb.View_BASIC})
	})
	if err != nil {
		return err
	}
	first := map[string]string{} // by backend service
	for i, cluster := range found {
		var warning *pb.Condition
		for _, backend := range cluster.GetStatus().GetBackends() {
			if backend.Foreign {
				continue
			}
			sibling := cmp.Or(first[backend.BackendService], cluster.Name)
			first[backend.BackendService] = sibling
			if sibling != cluster.Name && warning == nil {
				warning = &pb.Condition{Type: pb.Condition_WARNING, Reason: "SIBLING_OUT_OF_TRAFFIC", Message: fmt.Sprintf(
					"%s and %s both serve backend service %s, and only one cluster may be out of its traffic: the later drain waits until the other cluster is undrained",
					shortName(sibling), shortName(cluster.Name), path.Base(backend.BackendService))}
			}
		}
		if warning == nil {
			continue
		}
		metadata := windlass.Metadata(previews[i])
		metadata.Plan = cmp.Or(metadata.Plan, &pb.Plan{})
		metadata.Plan.Conditions = append(metadata.Plan.Conditions, warning)
		previews[i].Metadata, err = anypb.New(metadata)
		if err != nil {
			return err
		}
	}
	return nil
}

func addIgnoreWindow(cmd *cobra.Command, ignore *bool) *cobra.Command {
	cmd.Flags().BoolVar(ignore, "ignore-window", false, "do not wait for the maintenance window")
	return cmd
}

// consent is what deleting a cluster may cost.
type consent struct{ downtime, volumeLoss, keepName bool }

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.downtime, "allow-downtime", false, "go ahead even if no other cluster can take the traffic")
	cmd.Flags().BoolVar(&c.volumeLoss, "allow-volume-loss", false, "go ahead even if the cluster holds persistent volumes")
}

// addReplacementFlags is addFlags for a command that replaces clusters.
func (c *consent) addReplacementFlags(cmd *cobra.Command) {
	c.addFlags(cmd)
	cmd.Flags().BoolVar(&c.keepName, "keep-name", false, "delete the cluster first, and make it again under the same GKE name")
}

func (c consent) replacement(ignoreWindow bool) *pb.Rollout_Replace {
	return &pb.Rollout_Replace{AllowDowntime: c.downtime, AllowVolumeLoss: c.volumeLoss, KeepName: c.keepName, IgnoreWindow: ignoreWindow}
}

func (a *app) rotateCommand() *cobra.Command {
	var ignoreWindow bool
	return addIgnoreWindow(a.command(action{
		verb: "rotate", short: "Give a pool, or each pool of a cluster, fresh nodes", on: clusters | pools, ask: true,
		call: func(ctx context.Context, r request) (*operation, error) {
			return a.api.Rotate(ctx, &pb.RotateRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly, IgnoreWindow: ignoreWindow})
		},
	}), &ignoreWindow)
}

func (a *app) replaceCommand() *cobra.Command {
	var allow consent
	var ignoreWindow bool
	var files []string
	var declared map[string]manifest.Document
	cmd := a.command(action{
		verb: "replace", short: "Build a cluster's successor, move the traffic to it, and delete the old one", on: clusters, ask: true,
		call: func(ctx context.Context, r request) (*operation, error) {
			var spec *gkev1.Cluster
			if cluster, ok := declared[r.name].Resource.(*pb.Cluster); ok {
				spec = cmp.Or(cluster.Spec, &gkev1.Cluster{})
			} else if declared != nil {
				return nil, errors.New("the manifests do not declare this cluster")
			}
			return a.api.ReplaceCluster(ctx, &pb.ReplaceClusterRequest{
				Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly,
				NodePools: poolsOf(r.name, declared), KeepName: allow.keepName,
				Spec: spec, AllowDowntime: allow.downtime, AllowVolumeLoss: allow.volumeLoss, IgnoreWindow: ignoreWindow,
			})
		},
	})
	replace := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(files) > 0 {
			documents, err := a.load(files, nil)
			if err != nil {
				return err
			}
			declared = indexByName(documents)
		}
		return replace(cmd, args)
	}
	allow.addReplacementFlags(cmd)
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "take the named clusters' new spec, and their pools, from this manifest `file` or folder")
	return addIgnoreWindow(cmd, &ignoreWindow)
}

// poolsOf returns, by ID, the pools of a cluster that manifests declare.
func poolsOf(cluster string, declared map[string]manifest.Document) map[string]*pb.NodePool {
	found := map[string]*pb.NodePool{}
	for name, document := range declared {
		if pool, isPool := document.Resource.(*pb.NodePool); isPool && clusterOf(name) == cluster {
			found[path.Base(name)] = manifest.Declared(pool)
		}
	}
	return found
}

func (a *app) pauseCommand() *cobra.Command {
	cmd := a.orFleet(&pb.Fleet{Paused: true}, a.command(action{
		verb: "pause", short: "Stop work on a pool, a cluster or the whole fleet", on: clusters | pools,
		call: func(ctx context.Context, r request) (*operation, error) {
			return a.api.Pause(ctx, &pb.PauseRequest{Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly})
		},
	}))
	cmd.Flags().Lookup("reason").Usage = "why you pause, for the audit log; with --fleet, whatever waits shows it too"
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	var force, ignoreWindow bool
	cmd := a.orFleet(&pb.Fleet{}, a.command(action{
		verb: "resume", short: "Go on after a pause, a drain's deadline or a failure", on: clusters | pools,
		call: func(ctx context.Context, r request) (*operation, error) {
			return a.api.Resume(ctx, &pb.ResumeRequest{
				Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly, Force: force, IgnoreWindow: ignoreWindow,
			})
		},
	}))
	cmd.Flags().BoolVar(&force, "force", false, "skip preflight, delete the pods that hold a drain up, and stop waiting for Services; requests may fail")
	return addIgnoreWindow(cmd, &ignoreWindow)
}

// orFleet adds --fleet, with which a command sets the fleet's pause instead.
func (a *app) orFleet(fleet *pb.Fleet, cmd *cobra.Command) *cobra.Command {
	whole := cmd.Flags().Bool("fleet", false, "every cluster of every project, in place of names")
	named := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*whole {
			return named(cmd, args)
		}
		if len(args) > 0 || slices.ContainsFunc([]string{"selector", "project", "location"}, cmd.Flags().Changed) {
			return errors.New("--fleet means every cluster: it takes no names, --selector, --project or --location")
		}
		if fleet.Paused {
			fleet.PauseReason = reasonGiven(cmd)
		}
		if dryRun, _ := cmd.Flags().GetBool("dry-run"); dryRun {
			return a.showFleet(fleet)
		}
		updated, err := a.api.UpdateFleet(cmd.Context(), &pb.UpdateFleetRequest{
			Fleet: fleet, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"paused", "pause_reason"}},
		})
		if err != nil {
			return err
		}
		return a.showFleet(updated)
	}
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	var revision int64
	cmd := a.command(action{
		verb: "restore", short: "Declare an earlier revision again", on: clusters | pools,
		names: func(ctx context.Context, args []string) ([]string, error) {
			names, err := a.named(ctx, clusters|pools, args)
			if err == nil && (len(names) != 1 || revision <= 0) {
				err = errors.New("give one name and --revision NUMBER; `windlass revisions NAME` lists the numbers")
			}
			return names, err
		},
		call: func(ctx context.Context, r request) (*operation, error) {
			return a.api.RestoreRevision(ctx, &pb.RestoreRevisionRequest{
				Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly, Revision: revision,
			})
		},
	})
	cmd.Use = "restore NAME --revision NUMBER"
	cmd.Flags().Int64Var(&revision, "revision", 0, "the revision's `number`")
	return cmd
}

func (a *app) deleteCommand() *cobra.Command {
	var allow consent
	var force, allowMissing bool
	cmd := a.command(action{
		verb: "delete", short: "Drain a cluster or pool, then delete it", on: clusters | pools, ask: true,
		names: func(ctx context.Context, args []string) ([]string, error) {
			names, err := a.named(ctx, clusters|pools|provided, args)
			for _, name := range names {
				if kindOf(name) == pools && slices.Contains(names, clusterOf(name)) {
					return nil, fmt.Errorf("%s goes with its cluster: name one or the other", shortName(name))
				}
			}
			return names, err
		},
		call: func(ctx context.Context, r request) (*operation, error) {
			if isProvided(r.name) {
				return provider.remove(ctx, a, r, allowMissing)
			}
			if kindOf(r.name) == pools {
				return a.api.DeleteNodePool(ctx, &pb.DeleteNodePoolRequest{
					Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly, AllowMissing: allowMissing, Force: force,
				})
			}
			return a.api.DeleteCluster(ctx, &pb.DeleteClusterRequest{
				Name: r.name, Etag: r.etag, RequestId: r.id, ValidateOnly: r.validateOnly,
				AllowMissing: allowMissing, AllowDowntime: allow.downtime, AllowVolumeLoss: allow.volumeLoss,
			})
		},
	})
	allow.addFlags(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "delete a pool's nodes without draining them")
	cmd.Flags().BoolVar(&allowMissing, "allow-missing", false, "succeed if a full name does not exist")
	return cmd
}
