package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/cmd/windlass/internal/manifest"
	windlass "github.com/windlass/windlass/sdk/go"
)

type getOptions struct {
	selector string
	full     bool
	limit    int
}

// kindWord returns the kind that a first argument spells, or "".
func kindWord(args []string) string {
	if len(args) == 0 {
		return ""
	}
	switch word := strings.TrimSuffix(strings.ToLower(args[0]), "s"); word {
	case "cluster", "pool", "operation", "attention", "fleet", "version", "rollout":
		return word
	case "nodepool", "node-pool":
		return "pool"
	default:
		if word+"s" == providedWord() {
			return "provided"
		}
		return ""
	}
}

func (a *app) getCommand() *cobra.Command {
	var options getOptions
	cmd := &cobra.Command{
		Use:   "get [clusters|pools|attention|operations|fleet|versions" + strings.TrimSuffix("|"+providedWord(), "|") + "] [NAME...]",
		Short: "List or print clusters, pools and operations",
		Example: `  windlass get clusters -l env=prod
  windlass get pools prod
  windlass get prod/web -o yaml
  windlass get versions -p my-project --location us-central1`,
		RunE: func(cmd *cobra.Command, args []string) error {
			kind := kindWord(args)
			if kind != "" {
				args = args[1:]
			}
			return a.get(cmd.Context(), kind, args, options)
		},
	}
	cmd.Flags().StringVarP(&options.selector, "selector", "l", "", "only clusters whose labels match, such as env=prod,tier!=edge")
	cmd.Flags().BoolVar(&options.full, "full", false, "with -o, include the cloud's own resource as status.observed")
	cmd.Flags().IntVar(&options.limit, "limit", 50, "the most operations to list; 0 for all")
	a.addCloudFlag(cmd)
	return a.takesNames(cmd, clusters|pools)
}

func (a *app) get(ctx context.Context, kind string, names []string, options getOptions) error {
	view := pb.View_BASIC
	if options.full && a.format != "" {
		view = pb.View_FULL
	}
	switch {
	case options.selector != "" && (len(names) > 0 || !slices.Contains([]string{"", "cluster", "pool"}, kind)):
		return errors.New("--selector goes with `get clusters` or `get pools`, and no names")
	case len(names) > 0 && (kind == "attention" || kind == "fleet" || kind == "version"):
		return fmt.Errorf("get %s takes no names; for a cluster of that name, write `get cluster NAME`", kind)
	case kind == "rollout":
		return errors.New("rollouts have commands of their own: `windlass rollout list` and `windlass rollout get NAME`")
	case kind == "attention":
		return a.getAttention(ctx)
	case kind == "fleet":
		fleet, err := a.api.GetFleet(ctx, &pb.GetFleetRequest{})
		if err != nil {
			return err
		}
		return a.showFleet(fleet)
	case kind == "version":
		return a.getVersions(ctx)
	case kind == "provided" || len(names) > 0 && isProvided(names[0]):
		return provider.show(ctx, a, names)
	case kind == "operation" || len(names) > 0 && isOperation(names[0]):
		return a.getOperations(ctx, names, options.limit)
	case kind == "pool" && !slices.ContainsFunc(names, func(name string) bool { return kindOf(name) == pools }):
		return a.getPoolsOf(ctx, names, options.selector, view)
	case len(names) > 0:
		return a.getNamed(ctx, map[string]kinds{"": clusters | pools, "cluster": clusters, "pool": pools}[kind], names, view)
	}
	found, err := a.listClusters(ctx, a.parent(), options.selector, view)
	if err != nil {
		return err
	}
	return showResources(ctx, a, found, false)
}

// showResources prints clusters and pools. In a table, a cluster's notes include its busy, failed
// and missing pools, since it stays RUNNING whatever becomes of them.
func showResources[R manifest.Resource](ctx context.Context, a *app, found []R, single bool) error {
	var parents []string
	for _, r := range found {
		if a.format == "" && kindOf(r.GetName()) == clusters {
			parents = append(parents, r.GetName())
		}
	}
	if len(parents) > 4*concurrency { // one list is then quicker than a call for each
		parents = []string{a.parent() + "/clusters/-"}
	}
	lists, err := mapAll(parents, func(parent string) ([]*pb.NodePool, error) {
		listed, err := a.listPools(ctx, parent, pb.View_BASIC)
		if status.Code(err) == codes.NotFound { // its deletion has just ended
			err = nil
		}
		return listed, err
	})
	if err != nil {
		return err
	}
	notes := map[string][]string{}
	for _, pool := range slices.Concat(lists...) {
		if state := pool.GetStatus().GetState(); !pool.Reconciling && state != pb.State_FAILED && state != pb.State_MISSING && pool.GetStatus().GetAttention() == nil {
			continue
		}
		note := fmt.Sprintf("pool %s %s", path.Base(pool.Name), pool.GetStatus().GetState())
		if reasons := notesOn(pool); len(reasons) > 0 {
			note += " (" + strings.Join(reasons, ", ") + ")"
		}
		if found := pool.GetStatus().GetAttention(); found != nil {
			note += " " + attentionNote(found)
		}
		notes[clusterOf(pool.Name)] = append(notes[clusterOf(pool.Name)], note)
	}
	return show(a, found, single, resourceHeader, func(r R) []any { return resourceRow(r, notes[r.GetName()]...) })
}

func (a *app) getNamed(ctx context.Context, allowed kinds, names []string, view pb.View) error {
	full, err := a.resolve(ctx, allowed, names...)
	if err != nil {
		return err
	}
	found, err := mapAll(full, func(name string) (manifest.Resource, error) { return a.getResource(ctx, name, view) })
	if err != nil {
		return err
	}
	return showResources(ctx, a, found, len(names) == 1)
}

func (a *app) getResource(ctx context.Context, name string, view pb.View) (manifest.Resource, error) {
	if isProvided(name) {
		return provider.get(ctx, a, name)
	}
	if kindOf(name) == pools {
		return a.api.GetNodePool(ctx, &pb.GetNodePoolRequest{Name: name, View: view})
	}
	return a.api.GetCluster(ctx, &pb.GetClusterRequest{Name: name, View: view})
}

func (a *app) getPoolsOf(ctx context.Context, names []string, selector string, view pb.View) error {
	parents, err := a.resolve(ctx, clusters, names...)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		parents = []string{a.parent() + "/clusters/-"}
	}
	lists, err := mapAll(parents, func(parent string) ([]*pb.NodePool, error) { return a.listPools(ctx, parent, view) })
	if err != nil {
		return err
	}
	found := slices.Concat(lists...)
	if selector != "" {
		matching, err := a.listClusters(ctx, a.parent(), selector, pb.View_BASIC)
		if err != nil {
			return err
		}
		selected := indexByName(matching)
		found = slices.DeleteFunc(found, func(p *pb.NodePool) bool { return selected[clusterOf(p.Name)] == nil })
	}
	return show(a, found, false, "NAME PROJECT LOCATION STATE VERSION MACHINE NODES GKE-POOL AGE NOTES", func(p *pb.NodePool) []any {
		return slices.Insert(slices.Insert(resourceRow(p), 6, any(p.GetStatus().GetGkeNodePool())), 5, any(machineOf(p)))
	})
}

func indexByName[R manifest.Resource](resources []R) map[string]R {
	index := make(map[string]R, len(resources))
	for _, r := range resources {
		index[r.GetName()] = r
	}
	return index
}

// resourceStatus is what the statuses of clusters and pools have in common.
type resourceStatus interface {
	GetState() pb.State
	GetConditions() []*pb.Condition
	GetDrift() []*pb.Drift
	GetVersion() string
	GetNodeCount() int32
}

func statusOf(r manifest.Resource) resourceStatus {
	if pool, ok := r.(*pb.NodePool); ok {
		return pool.GetStatus()
	}
	if r != nil && isProvided(r.GetName()) {
		return provider.status(r)
	}
	cluster, _ := r.(*pb.Cluster)
	return cluster.GetStatus()
}

const resourceHeader = "NAME PROJECT LOCATION STATE VERSION NODES AGE NOTES"

func notesOn(r manifest.Resource) (notes []string) {
	s := statusOf(r)
	if cluster, ok := r.(*pb.Cluster); ok && cluster.ObserveOnly {
		notes = append(notes, "OBSERVE_ONLY")
	}
	for _, c := range s.GetConditions() {
		if !slices.Contains(notes, c.Reason) {
			notes = append(notes, c.Reason)
		}
	}
	if n := len(s.GetDrift()); n > 0 {
		notes = append(notes, count(n, "drifted field"))
	}
	return notes
}

func resourceRow(r manifest.Resource, moreNotes ...string) []any {
	s := statusOf(r)
	name := r.GetName()
	nodes := any("")
	if nodesKnown(r) {
		nodes = s.GetNodeCount()
	}
	if found := attentionIn(s); found != nil {
		moreNotes = append([]string{attentionNote(found)}, moreNotes...)
	}
	return []any{
		shortName(name), projectOf(name), locationOf(name), s.GetState(), s.GetVersion(), nodes,
		age(r.GetCreateTime()), strings.Join(append(notesOn(r), moreNotes...), ", "),
	}
}

func isOperation(name string) bool { return isFullName(name) && part(name, 4) == "operations" }

func (a *app) getOperations(ctx context.Context, names []string, limit int) error {
	lists, err := mapAll(names, func(name string) ([]*longrunningpb.Operation, error) {
		if !isOperation(name) {
			return nil, nil
		}
		op, err := a.api.GetOperation(ctx, &longrunningpb.GetOperationRequest{Name: name})
		return []*longrunningpb.Operation{op}, err
	})
	if err != nil {
		return err
	}
	found := slices.Concat(lists...)
	targets, err := a.resolve(ctx, clusters|pools, slices.DeleteFunc(slices.Clone(names), isOperation)...)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		targets = []string{""}
	}
	for _, target := range targets {
		listed, err := a.listOperations(ctx, target, limit)
		if err != nil {
			return err
		}
		found = append(found, listed...)
	}
	return show(a, found, len(names) == 1 && isOperation(names[0]), "TARGET VERB RESULT AUTHOR AGE NAME", func(op *longrunningpb.Operation) []any {
		m := windlass.Metadata(op)
		result := "running"
		if op.Done {
			result = codes.Code(op.GetError().GetCode()).String()
		}
		return []any{shortName(m.Target), m.Verb, result, m.Author, age(m.CreateTime), op.Name}
	})
}

// listOperations lists a target's operations, or with no target all that are in scope.
func (a *app) listOperations(ctx context.Context, target string, limit int) ([]*longrunningpb.Operation, error) {
	request := &longrunningpb.ListOperationsRequest{Name: a.parent()}
	if target != "" {
		request.Name, _, _ = strings.Cut(target, "/clusters/")
		request.Filter = fmt.Sprintf("target=%q", target)
	}
	return collect(limit, func(size int32, token string) ([]*longrunningpb.Operation, string, error) {
		request.PageSize = size
		request.PageToken = token
		page, err := a.api.ListOperations(ctx, request)
		return page.GetOperations(), page.GetNextPageToken(), err
	})
}

func (a *app) showFleet(fleet *pb.Fleet) error {
	return show(a, []*pb.Fleet{fleet}, true, "PAUSED MAX-CONCURRENT-ROTATIONS REASON", func(f *pb.Fleet) []any {
		return []any{f.Paused, f.MaxConcurrentRotations, f.PauseReason}
	})
}

func (a *app) getVersions(ctx context.Context) error {
	if a.project == "" || a.location == "" {
		return errors.New("versions differ by place: give --project and --location")
	}
	if a.cloud != "" && !strings.EqualFold(a.cloud, "gke") {
		return provider.showVersions(ctx, a)
	}
	config, err := a.api.GetServerConfig(ctx, &pb.GetServerConfigRequest{Name: a.parent() + "/serverConfig"})
	if err != nil {
		return err
	}
	if a.format != "" {
		return writeMessages(a.Out, a.format, []*containerpb.ServerConfig{config}, true)
	}
	return writeTable(a.Out, "", "CHANNEL DEFAULT VERSIONS", config.Channels, func(c *containerpb.ServerConfig_ReleaseChannelConfig) []any {
		return []any{c.Channel, c.DefaultVersion, strings.Join(c.ValidVersions, " ")}
	})
}
