package sim

import (
	"cmp"
	"path"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	pb "github.com/windlass/windlass/api/windlass/v1"
)

// The marks that the manual says Windlass leaves.
const (
	ownerLabel       = "windlass-uid"
	nameLabel        = "windlass-name"
	poolLabel        = "windlass/pool"
	cordonAnnotation = "windlass/cordoned"
	placeholderPool  = "windlass-placeholder"
	gkePoolLabel     = "cloud.google.com/gke-nodepool"
)

// requests is what a caller has consented to.
type requests struct {
	Force   int64
	Drained bool
	Delete  bool
	Removal struct{ AllowDowntime bool }
}

// asked is what callers have asked of one cluster, beside what GKE holds.
type asked struct {
	// name is the GKE cluster's.
	name, declared string
	// cluster is nil if it is not declared, and live if GKE has none.
	cluster *pb.Cluster
	live    *containerpb.Cluster
	pools   map[string]*pb.NodePool
	// requests is by resource name.
	requests    map[string]requests
	reconciling bool
	// removing is set while an operation to delete or replace the cluster is open.
	removing, adopted, released bool
	// rollingBack is set while an operation to roll the cluster back is open.
	rollingBack bool
}

// declaredName is the name that a GKE cluster is declared under. The manual says how a successor shows it.
func (p *promises) declaredName(gkeName string) string {
	p.noteDeclaredName(gkeName, p.Cloud.GKE.Cluster(gkeName))
	return cmp.Or(p.declaredNames[gkeName], gkeName)
}

func (p *promises) noteDeclaredName(gkeName string, cluster *containerpb.Cluster) {
	if id := cluster.GetResourceLabels()[nameLabel]; id != "" {
		p.declaredNames[gkeName] = path.Join(path.Dir(gkeName), id)
	}
}

// beside returns the other GKE clusters of the same declaration.
func (p *promises) beside(a *asked) (names []string) {
	for name := range p.Cloud.GKE.Clusters() {
		if name != a.name && p.declaredName(name) == a.declared {
			names = append(names, name)
		}
	}
	return names
}

func (p *promises) asked(gkeName string) *asked {
	name := p.declaredName(gkeName)
	a := &asked{name: gkeName, declared: name, live: p.Cloud.GKE.Cluster(gkeName), pools: map[string]*pb.NodePool{}, requests: map[string]requests{}}
	type row struct {
		Name        string
		Declaration []byte
		Requests    requests
		Busy        bool
	}
	for _, r := range query(p, pgx.RowToStructByPos[row], `SELECT name, declaration, requests, reconciling OR due FROM clusters WHERE name = $1
		UNION ALL SELECT name, declaration, requests, reconciling FROM pools WHERE starts_with(name, $1 || '/')`, name) {
		a.requests[r.Name] = r.Requests
		a.reconciling = a.reconciling || r.Busy
		if r.Name == name {
			a.cluster = decode(p, r.Declaration, &pb.Cluster{})
		} else {
			a.pools[path.Base(r.Name)] = decode(p, r.Declaration, &pb.NodePool{})
		}
	}
	verbs := query(p, pgx.RowTo[string], `SELECT verb FROM operations
		WHERE cluster = $1 AND (verb IN ('adopt', 'release') OR target = $1 AND end_time IS NULL)`, name)
	a.removing = slices.Contains(verbs, "delete") || slices.Contains(verbs, "replace")
	a.rollingBack = slices.Contains(verbs, "rollback")
	a.adopted = slices.Contains(verbs, "adopt")
	a.released = slices.Contains(verbs, "release")
	return a
}

func decode[M proto.Message](p *promises, data []byte, message M) M {
	if err := proto.Unmarshal(data, message); err != nil {
		p.T.Errorf("the promise checker cannot read a %T: %v", message, err)
	}
	return message
}

// ours reports whether Windlass created GKE's cluster for this declaration, or was told to adopt it.
func (a *asked) ours() bool {
	return a.cluster != nil && (a.adopted || a.live.GetResourceLabels()[ownerLabel] == a.cluster.GetUid())
}

func (a *asked) allowsDowntime() bool {
	return a.removing && a.requests[a.declared].Removal.AllowDowntime
}

func (a *asked) forced(pool *pb.NodePool) bool { return a.requests[pool.GetName()].Force > 0 }

func (a *asked) gkePool(name string) *containerpb.NodePool {
	for _, pool := range a.live.GetNodePools() {
		if pool.GetName() == name {
			return pool
		}
	}
	return nil
}

// owner returns the declared pool that a GKE pool was made or adopted for, or nil.
func (a *asked) owner(live *containerpb.NodePool) *pb.NodePool {
	labelled := a.pools[live.GetConfig().GetLabels()[poolLabel]]
	if labelled != nil && (a.adopted || labelled.GetUid() == live.GetConfig().GetResourceLabels()[ownerLabel]) {
		return labelled
	}
	if a.adopted {
		return a.pools[live.GetName()]
	}
	return nil
}

// members returns the GKE pools of a declared one.
func (a *asked) members(pool *pb.NodePool) []*containerpb.NodePool {
	return slices.DeleteFunc(slices.Clone(a.live.GetNodePools()), func(live *containerpb.NodePool) bool { return a.owner(live) != pool })
}
