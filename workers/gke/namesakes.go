package gke

import (
	"context"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/workers/google"
	"github.com/windlass/windlass/workers/plan/pass"
)

// A replaced cluster has another name in GKE, and its declared one in a label. Once it is released, GKE
// would let a second cluster be made under that declared name.

// namesakeAge is how old a list may be in which successors are looked for. GKE takes longer to make one.
const namesakeAge = 2 * time.Minute

// noteSuccessors remembers the successors among some clusters that have been read.
func (p *Project) noteSuccessors(clusters ...*containerpb.Cluster) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cluster := range clusters {
		id := cluster.GetResourceLabels()[spec.NameLabel]
		if id == "" || !spec.IsSuccessorID(cluster.GetName(), id) {
			continue
		}
		declared := cluster.GetLocation() + "/" + id
		if !slices.Contains(p.successors[declared], cluster.GetName()) {
			p.successors[declared] = append(p.successors[declared], cluster.GetName())
		}
	}
}

// namesake returns the ID of a GKE cluster that was declared under a name which GKE has no cluster of, or "".
func (p *Project) namesake(ctx context.Context, name string) (string, error) {
	if err := p.listIfOutdated(ctx, path.Dir(path.Dir(name))); err != nil {
		return "", err
	}
	p.mu.Lock()
	candidates := p.successors[key(name)]
	p.mu.Unlock()
	for _, id := range candidates {
		live, err := p.Cluster(ctx, path.Join(path.Dir(name), id))
		if err != nil && !google.IsNotFound(err) {
			return "", err
		}
		if live.GetResourceLabels()[spec.NameLabel] == path.Base(name) {
			return id, nil
		}
	}
	return "", nil
}

// listIfOutdated lists a location's clusters, unless they have been listed lately.
func (p *Project) listIfOutdated(ctx context.Context, location string) error {
	since := time.Now().Add(-namesakeAge)
	p.mu.Lock()
	listedAt := p.listedAt
	p.mu.Unlock()
	if listedAt.After(since) {
		return nil
	}
	p.locationLists.Forget(func(_ string, began time.Time) bool { return began.Before(since) })
	_, err := p.locationLists.Get(ctx, location, since, func() (any, error) {
		ctx, cancel := context.WithTimeout(p.life, readTimeout)
		defer cancel()
		listed, err := p.Clusters(ctx, location)
		if len(listed.GetMissingZones()) > 0 {
			return nil, &pass.Failure{Kind: pass.Unavailable, Code: codes.Unavailable, Message: "GKE cannot list all the clusters in " + location}
		}
		return nil, err
	})
	return err
}
