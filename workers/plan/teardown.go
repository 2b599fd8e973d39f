package plan

import (
	"maps"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
	pb "github.com/windlass/windlass/api/windlass/v1"
	"github.com/windlass/windlass/spec"
	"github.com/windlass/windlass/store/record"
)

// removal returns the request to delete or replace the cluster, while it stands.
func (c *cluster) removal() *record.Removal {
	if removal := c.Requests.Removal; removal != nil && c.live(removal.Generation) {
		return removal
	}
	return nil
}

// rollBack calls off a deletion or replacement on request, and reports whether that took this pass.
func (c *cluster) rollBack() bool {
	removal, teardown := c.removal(), c.Memory.Teardown
	if removal == nil || c.Requests.Rollback < removal.Generation {
		return false
	}
	if teardown != nil && teardown.Phase != record.Draining && teardown.Generation == removal.Generation {
		c.warn("TOO_LATE", "the rollback came after the cluster's deletion had begun")
		return false
	}
	c.abort(c.Requests.Rollback-1, "rolled back on request")
	c.Memory.Finished, c.Requests.Removal = c.Requests.Rollback-1, nil
	if teardown != nil && teardown.Phase == record.Draining {
		c.Memory.Teardown = nil
	}
	if c.Memory.Applied != nil && removal.Replace {
		c.Resource.Spec = unmarshal(c.Memory.Applied, &gkev1.Cluster{})
	}
	c.out.Restored = append(c.out.Restored, c.name)
	c.event("ROLLBACK", "rolling back: the cluster stays")
	c.again()
	return true
}

// tearDown carries a deletion or replacement forward, and reports whether that took this pass.
// Nothing else leads to a cluster being deleted.
func (c *cluster) tearDown() bool {
	removal := c.removal()
	if removal != nil {
		c.state = pb.State_DELETING
		if removal.Replace {
			c.state = pb.State_REPLACING
		}
		if !c.underWay(removal) {
			// Until its checks pass, a replacement does not hold up the pools.
			if !c.beginTeardown(removal) {
				c.meanwhile(removal)
				return true
			}
		}
	}
	teardown := c.Memory.Teardown
	switch {
	case teardown == nil:
		return false
	case teardown.Phase == record.Recreating || teardown.Phase == record.Returning:
		c.state = pb.State_REPLACING
		if c.observed != nil && c.Memory.Sent == nil {
			teardown.Phase, teardown.Cluster, teardown.Sizes = record.Returning, nil, nil
		}
		if c.observed == nil && teardown.Phase == record.Recreating {
			c.create()
			return true
		}
		return false
	case removal == nil:
		// GKE refused the deletion, so the cluster goes back into traffic.
		c.Memory.Teardown = nil
		return false
	case c.observed != nil:
		c.demolish(removal, teardown)
	default:
		c.clearAway(teardown)
	}
	return true
}

// underWay reports whether the teardown in memory serves the request, as it does when a request is repeated.
func (c *cluster) underWay(removal *record.Removal) bool {
	teardown := c.Memory.Teardown
	if teardown == nil || teardown.Generation == removal.Generation {
		return teardown != nil
	}
	if teardown.Phase == record.Returning || c.Memory.Sent != nil || removal.Replace && !teardown.Replace {
		return false
	}
	teardown.Generation, teardown.Replace = removal.Generation, removal.Replace
	if teardown.Phase == record.Recreating && !removal.Replace {
		teardown.Phase = record.Deleting
	}
	return true
}

// meanwhile keeps a cluster that waits to be torn down in working order.
func (c *cluster) meanwhile(removal *record.Removal) {
	if c.observed == nil || !isUp(c.observed) || c.Memory.Sent != nil {
		return
	}
	if removal.Replace {
		for _, p := range c.pools {
			p.plan()
		}
	}
	if aside, done := c.aside(); c.Memory.Traffic.Shift == nil && c.stated != nil {
		c.syncBackends(aside, false)
		done()
	}
}

// beginTeardown makes every check, and reports whether they passed and the teardown has begun.
func (c *cluster) beginTeardown(removal *record.Removal) bool {
	if c.Memory.Call != nil || c.doubtful(deleteKey) {
		return false
	}
	teardown := &record.Teardown{Generation: removal.Generation, Replace: removal.Replace, Phase: record.Draining}
	if removal.Replace && (!c.mayReplace() || !c.remember(teardown)) {
		return false
	}
	if c.observed != nil && !c.mayLose(removal) || c.observed != nil && !c.beginShift(removal.AllowDowntime) {
		return false
	}
	c.Memory.Teardown = teardown
	c.event("TEARDOWN", "all checks passed")
	return true
}

// mayReplace checks what only a replacement needs: that the new cluster can be made.
func (c *cluster) mayReplace() bool {
	if c.observed == nil && c.Cloud.Cluster != nil {
		c.fail(codes.AlreadyExists, "NOT_OURS", "another cluster has taken this one's name; release this one, then adopt that one")
		return false
	}
	if c.held() || !c.claimsFree(record.RotationClaim) {
		return false
	}
	if c.observed == nil || !isUp(c.observed) {
		return true
	}
	if !c.quiet() || !c.inWindow(nodeDisruption) {
		return false
	}
	where := region(record.Location(c.name))
	quotas, ok := need[[]*computepb.Quota](&c.subject, AskQuotas{Region: where})
	for _, quota := range quotas {
		// The new cluster takes what the old one frees, which is not enough if a limit has been lowered since.
		if quota.GetUsage() > quota.GetLimit() && quota.GetLimit() >= 0 && usedByNodes(quota.GetMetric()) {
			ok = false
			c.block(string(Quota), "quota %s in %s is %v, and %v is in use, so the cluster could not be made again; raise it", quota.GetMetric(), where, quota.GetLimit(), quota.GetUsage())
			c.retryIn(time.Minute)
		}
	}
	return ok
}

func usedByNodes(metric string) bool {
	matches := func(pattern string) bool { matched, _ := path.Match(pattern, metric); return matched }
	return slices.ContainsFunc([]string{"*CPUS*", "*_GPUS", "*_TOTAL_GB", "INSTANCES", "IN_USE_ADDRESSES"}, matches)
}

// remember notes the cluster that the new one is modelled on, and checks that a request can be made from it.
func (c *cluster) remember(teardown *record.Teardown) bool {
	model, sizes := c.observed, map[string]int32{}
	if model == nil {
		// It was deleted from outside, so the last reading has to do.
		model = &containerpb.Cluster{}
		if c.Resource.GetStatus().GetObserved().UnmarshalTo(model) != nil {
			return true
		}
	}
	for _, live := range model.GetNodePools() {
		zones := zonesOf(live, model)
		sizes[live.GetName()] = live.GetInitialNodeCount()
		if c.observed != nil && !spec.IsAutopilot(model) && isUp(model) {
			inZones, known := c.needSizes(live)
			if !known {
				return false
			}
			sizes[live.GetName()] = ceilDiv(total(inZones), zones)
		} else if p := c.owner(live.GetName()); p != nil && p.Resource.GetStatus().GetNodeCount() > 0 {
			sizes[live.GetName()] = ceilDiv(p.Resource.GetStatus().GetNodeCount(), zones)
		}
	}
	teardown.Cluster, teardown.Sizes = marshal(spec.WithoutCredentials(model)), sizes
	_, _, ok := c.creation(teardown)
	return ok
}

// mayLose checks that nothing would go with the cluster that the caller has not agreed to lose.
func (c *cluster) mayLose(removal *record.Removal) bool {
	if c.observed.GetStatus() == containerpb.Cluster_PROVISIONING {
		return c.running()
	}
	if !c.surveyForRemoval(removal) {
		return false
	}
	if c.stated == nil {
		return true
	}
	safe := removal.AllowVolumeLoss || c.holdsNoVolumes()
	return (removal.AllowDowntime || c.allTrafficKnown()) && safe
}

// surveyForRemoval reads the Services, unless the cluster never ran, or cannot be reached and the
// caller accepts every loss.
func (c *cluster) surveyForRemoval(removal *record.Removal) bool {
	if c.Memory.Sent != nil || c.observed.GetStatus() == containerpb.Cluster_STOPPING {
		return true
	}
	if _, failure, _ := ask[*Services](c.pass, AskServices{}); failure != nil {
		if removal.AllowDowntime && removal.AllowVolumeLoss {
			return true
		}
		c.block("CONSENT_NEEDED", "what runs in the cluster cannot be read; to go ahead blind, repeat the request with allowDowntime and allowVolumeLoss")
	}
	return c.survey(&c.subject)
}

func (c *cluster) holdsNoVolumes() bool {
	volumes, ok := need[[]*corev1.PersistentVolume](&c.subject, AskVolumes{})
	var claims []string
	for _, volume := range volumes {
		if claim := volume.Spec.ClaimRef; claim != nil {
			claims = append(claims, claim.Namespace+"/"+claim.Name)
		} else {
			claims = append(claims, volume.Name)
		}
	}
	if len(claims) > 0 {
		c.block("HOLDS_VOLUMES", "the cluster holds persistent volumes (%s), which a new cluster would not have; "+
			"move the data, or repeat the request with allowVolumeLoss", some(claims))
		c.retryIn(unreadableRetry)
	}
	return ok && len(claims) == 0
}

// allTrafficKnown checks that no backend service uses the cluster's NEGs without an annotation, as
// one made for an Ingress or by hand does. Windlass could not bring that traffic back.
func (c *cluster) allTrafficKnown() bool {
	negs, ok := need[map[string]NEG](&c.subject, AskNEGs{Whole: true})
	if !ok || len(c.ownNEGs(negs)) == 0 {
		return ok
	}
	services, ok := need[[]*computepb.BackendService](&c.subject, AskBackendServices{})
	var unknown []string
	for _, service := range services {
		own := c.backendsOn(Path(service.GetSelfLink()))
		if slices.ContainsFunc(service.GetBackends(), func(backend *computepb.Backend) bool {
			return negs[Path(backend.GetGroup())].KubeUID == c.Memory.Traffic.KubeUID && capacity(backend) > 0 && !owns(own, backend)
		}) {
			unknown = append(unknown, service.GetName())
		}
	}
	if len(unknown) > 0 {
		c.block("UNMANAGED_TRAFFIC", "the cluster serves backend services that no autoneg annotation names (%s); "+
			"take it off them, or repeat the request with allowDowntime", some(unknown))
		c.retryIn(unreadableRetry)
	}
	return ok && len(unknown) == 0
}

func (c *cluster) ownNEGs(negs map[string]NEG) []string {
	uid := c.Memory.Traffic.KubeUID
	return slices.DeleteFunc(slices.Sorted(maps.Keys(negs)), func(group string) bool { return uid == "" || negs[group].KubeUID != uid })
}

// demolish takes the cluster out of traffic and deletes it. Each pass reads the backends again, so
// the last reading comes just before the call.
func (c *cluster) demolish(removal *record.Removal, teardown *record.Teardown) {
	if c.Memory.Call != nil {
		return
	}
	if c.observed.GetStatus() == containerpb.Cluster_STOPPING {
		teardown.Phase = record.Deleting
		c.running()
		return
	}
	if !c.mayLose(removal) || !c.beginShift(removal.AllowDowntime) {
		return
	}
	if !teardown.Detaching || !removal.AllowDowntime && !c.stillCovered() {
		if teardown.Detaching = c.shiftOut(removal.AllowDowntime); !teardown.Detaching {
			return
		}
	}
	if c.Resource.GetDeletionProtection() && c.Memory.Sent == nil {
		c.block("DELETION_PROTECTION", "deletionProtection was turned on again; turn it off, or roll back")
		return
	}
	if removal.Replace && isUp(c.observed) && (!c.inWindow(nodeDisruption) || !c.remember(teardown)) {
		return
	}
	if len(c.Memory.Traffic.Backends) > 0 && c.stated != nil && !c.pauseAutoneg() || !c.syncBackends(&c.subject, true) {
		return
	}
	if c.call("", deleteKey, "DELETE_CLUSTER", "deleting the cluster", &containerpb.DeleteClusterRequest{Name: c.name}) != nil {
		teardown.Phase = record.Deleting
	}
}

func (c *cluster) stillCovered() bool {
	cover, ok := c.siblings(c.downtimeCure())
	return ok && cover == covered
}

// clearAway removes what the cluster left behind, then forgets it or makes it again.
func (c *cluster) clearAway(teardown *record.Teardown) {
	teardown.Phase = record.Deleting
	if c.Memory.Call != nil || !c.syncBackends(&c.subject, true) || !c.deleteNEGs() {
		return
	}
	if !teardown.Replace {
		c.gone, c.Memory.Teardown, c.Memory.Traffic = true, nil, record.Traffic{}
		c.out.Gone = append(c.out.Gone, c.name)
		c.event("DELETED", "the cluster is deleted")
		return
	}
	// A delete that went unanswered could still hit the new cluster, which has the same name.
	if c.doubtful(createKey) {
		return
	}
	shift := c.Memory.Traffic.Shift
	if shift != nil {
		shift.Level, shift.SettledAt, shift.Paused = shiftSteps, time.Time{}, nil
	}
	c.Memory.Traffic, c.Memory.Autoneg, c.Memory.Upgrading = record.Traffic{Shift: shift}, nil, false
	c.Memory.CloudID, c.Memory.Sent, teardown.Phase = "", nil, record.Recreating
	c.again()
}

// deleteNEGs deletes the NEGs whose description names the deleted cluster, and reports whether none is left.
func (c *cluster) deleteNEGs() bool {
	if c.Memory.Traffic.KubeUID == "" {
		return true
	}
	negs, ok := need[map[string]NEG](&c.subject, AskNEGs{Whole: true})
	for _, group := range c.ownNEGs(negs) {
		key := "neg/" + group
		if last := c.Memory.Setbacks[key]; last.Reason == string(Refused) {
			// Something that Windlass does not manage uses it. The event that recorded this names it.
			continue
		}
		ok = false
		c.take(Step{Key: key, Reason: "DELETE_NEG", Message: "deleting the leftover NEG " + group, Action: DeleteNEG{Group: group}})
	}
	return ok
}

// endTeardown ends a replacement whose new cluster is back in traffic, or meant to stay out.
func (c *cluster) endTeardown() {
	teardown := c.Memory.Teardown
	if teardown == nil || c.Memory.Traffic.Shift != nil && !c.Requests.Drained {
		return
	}
	c.Memory.Teardown = nil
	c.event("REPLACED", "the cluster is replaced")
}
