package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

const (
	pageSize = 1000
	// concurrency is how many calls one command has in flight.
	concurrency    = 16
	poolsPart      = "/nodePools/"
	maxSuggestions = 5
)

// kinds is a set of kinds of resource.
type kinds int

const (
	clusters kinds = 1 << iota
	pools
	// provided is the provider's own kind.
	provided
)

func kindOf(name string) kinds {
	if isProvided(name) {
		return provided
	}
	if strings.Contains(name, poolsPart) || !isFullName(name) && strings.Contains(name, "/") {
		return pools
	}
	return clusters
}

func isFullName(name string) bool {
	return strings.HasPrefix(name, "projects/") && strings.Count(name, "/") > 1
}

// part returns a segment of a full name: 1 is the project, 3 the location, 5 the cluster, 7 the pool.
func part(name string, index int) string {
	for segment := range strings.SplitSeq(name, "/") {
		if index == 0 {
			return segment
		}
		index--
	}
	return ""
}

func projectOf(name string) string  { return part(name, 1) }
func locationOf(name string) string { return part(name, 3) }

func clusterOf(name string) string {
	cluster, _, _ := strings.Cut(name, poolsPart)
	return cluster
}

// shortName returns CLUSTER, CLUSTER/POOL or, for the provider's own kind, COLLECTION/ID.
func shortName(name string) string {
	if _, rest, ok := strings.Cut(name, "/clusters/"); ok {
		return strings.Replace(rest, poolsPart, "/", 1)
	}
	if isProvided(name) {
		return name[strings.Index(name, provider.collection()+"/"):]
	}
	return name
}

// scope narrows lists and short names.
type scope struct {
	project, location, cloud string
	// clusterNames holds the full names in scope by ID, once a short name has needed them.
	clusterNames map[string][]string
}

func (s *scope) parent() string {
	return "projects/" + cmp.Or(s.project, "-") + "/locations/" + cmp.Or(s.location, "-")
}

func (s *scope) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.project, "project", "p", "", "only this project")
	cmd.Flags().StringVar(&s.location, "location", "", "only this zone or region")
}

// takesNames sets a command up for names, full or short, as its arguments.
func (a *app) takesNames(cmd *cobra.Command, allowed kinds) *cobra.Command {
	a.scope.addFlags(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.complete(cmd, allowed, typed), cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

// resolve turns names into full ones, without repeats.
func (a *app) resolve(ctx context.Context, allowed kinds, names ...string) ([]string, error) {
	var full []string
	seen := map[string]bool{}
	for _, name := range names {
		switch kind := kindOf(name); {
		case kind&allowed == 0 && kind == provided:
			return nil, fmt.Errorf("%s names %s, which only apply, get, wait, adopt and delete take", name, provider.noun())
		case kind&allowed == 0 && kind == pools:
			return nil, fmt.Errorf("%s names a pool, and this command takes a cluster", name)
		case kind&allowed == 0:
			return nil, fmt.Errorf("%s is not a pool's name, and this command takes a pool: write CLUSTER/POOL%s", name, a.suggestPools(ctx, name))
		case !isFullName(name):
			var err error
			name, err = a.expand(ctx, name)
			if err != nil {
				return nil, err
			}
		}
		if !seen[name] {
			seen[name] = true
			full = append(full, name)
		}
	}
	return full, nil
}

func (a *app) expand(ctx context.Context, short string) (string, error) {
	if isProvided(short) {
		return provider.expand(ctx, a, short)
	}
	cluster, pool, isPool := strings.Cut(short, "/")
	if cluster == "" || isPool && (pool == "" || strings.Contains(pool, "/")) {
		return "", fmt.Errorf("%q is not a name: write CLUSTER, CLUSTER/POOL or projects/P/locations/L/clusters/C[/nodePools/N]", short)
	}
	if a.clusterNames == nil {
		all, err := a.listClusters(ctx, a.parent(), "", pb.View_BASIC)
		if err != nil {
			return "", err
		}
		a.clusterNames = indexByID(all)
	}
	switch matches := a.clusterNames[cluster]; {
	case len(matches) == 0:
		return "", fmt.Errorf("there is no cluster %q%s; `windlass get clusters` lists them%s", cluster, a.inScope(), a.suggestPools(ctx, short))
	case len(matches) > 1:
		return "", fmt.Errorf("%d clusters are called %q: add --project or --location, or use a full name:\n  %s",
			len(matches), cluster, strings.Join(matches[:min(len(matches), 10)], "\n  "))
	case isPool:
		return matches[0] + poolsPart + pool, nil
	default:
		return matches[0], nil
	}
}

// suggestPools ends an error about a name with the pools that have it as their ID, if there are any.
func (a *app) suggestPools(ctx context.Context, id string) string {
	if strings.Contains(id, "/") {
		return ""
	}
	// The error stands without it.
	found, _ := a.listPools(ctx, a.parent()+"/clusters/-", pb.View_BASIC)
	var names []string
	for _, pool := range found {
		if part(pool.Name, 7) == id {
			names = append(names, shortName(pool.Name))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > maxSuggestions {
		names = append(names[:maxSuggestions], fmt.Sprintf("and %d more", len(names)-maxSuggestions))
	} else if len(names) == 0 {
		return ""
	}
	return "\nfor a pool of that name, write: " + strings.Join(names, ", ")
}

func indexByID(all []*pb.Cluster) map[string][]string {
	index := make(map[string][]string, len(all))
	for _, c := range all {
		index[shortName(c.Name)] = append(index[shortName(c.Name)], c.Name)
	}
	return index
}

func (s *scope) inScope() string {
	if s.project == "" && s.location == "" {
		return ""
	}
	return " in " + s.parent()
}

func (a *app) complete(cmd *cobra.Command, allowed kinds, typed string) (names []string) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	if a.readEnvironment(cmd.Flags()) != nil || a.connect() != nil {
		return nil
	}
	// Without a server there is nothing to offer, and nowhere to say so.
	if cluster, _, isPool := strings.Cut(typed, "/"); isPool || allowed == pools {
		if !isPool {
			cluster = "-"
		}
		found, _ := a.listPools(ctx, a.parent()+"/clusters/"+cluster, pb.View_BASIC)
		for _, pool := range found {
			names = append(names, shortName(pool.Name))
		}
	} else {
		found, _ := a.listClusters(ctx, a.parent(), "", pb.View_BASIC)
		for _, cluster := range found {
			names = append(names, shortName(cluster.Name))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !strings.HasPrefix(name, typed) })
}

// collect reads pages until there are no more, or limit items if that is not 0.
func collect[T any](limit int, page func(size int32, token string) ([]T, string, error)) (all []T, err error) {
	size := pageSize
	if limit > 0 {
		size = min(size, limit)
	}
	for token := ""; ; {
		var items []T
		items, token, err = page(int32(size), token)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if limit > 0 && len(all) >= limit {
			return all[:limit], nil
		}
		if token == "" {
			return all, nil
		}
	}
}

func (a *app) listClusters(ctx context.Context, parent, selector string, view pb.View) ([]*pb.Cluster, error) {
	return collect(0, func(size int32, token string) ([]*pb.Cluster, string, error) {
		page, err := a.api.ListClusters(ctx, &pb.ListClustersRequest{
			Parent: parent, LabelSelector: selector, View: view, PageSize: size, PageToken: token,
		})
		return page.GetClusters(), page.GetNextPageToken(), err
	})
}

func (a *app) listPools(ctx context.Context, parent string, view pb.View) ([]*pb.NodePool, error) {
	return collect(0, func(size int32, token string) ([]*pb.NodePool, string, error) {
		page, err := a.api.ListNodePools(ctx, &pb.ListNodePoolsRequest{Parent: parent, View: view, PageSize: size, PageToken: token})
		return page.GetNodePools(), page.GetNextPageToken(), err
	})
}

// mapAll calls f on items concurrently and keeps their order. After an error it starts no more
// calls, but lets those under way finish, so that the results show all that was done.
func mapAll[T, R any](items []T, f func(T) (R, error)) ([]R, error) {
	return mapAtOnce(concurrency, items, f)
}

// mapAtOnce is mapAll with a limit of its own.
func mapAtOnce[T, R any](limit int, items []T, f func(T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() (err error) {
			if failed.Err() == nil {
				results[i], err = f(item)
			}
			return err
		})
	}
	return results, group.Wait()
}
