package emulator_test

import (
	"errors"
	"path"
	"slices"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	pb "cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/iterator"

	"github.com/windlass/windlass/emulator"
)

func TestNodesLookLikeGKEs(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		c.done(c.create(zone, `{"name": "prod", "workloadIdentityConfig": {"workloadPool": "p.svc.id.goog"}, "nodePools": [{"name": "web",
			"initialNodeCount": 1, "config": {"machineType": "t2a-standard-4", "spot": true, "labels": {"team": "shop"}}}]}`))
		name := c.GKE.Instances(web)[0].Name
		node := c.plane.nodes[name]
		for key, value := range map[string]string{
			"cloud.google.com/gke-nodepool": "web", "topology.kubernetes.io/zone": "us-central1-a", "kubernetes.io/arch": "arm64",
			"node.kubernetes.io/instance-type": "t2a-standard-4", "kubernetes.io/hostname": name, "team": "shop",
			"iam.gke.io/gke-metadata-server-enabled": "true", "cloud.google.com/gke-spot": "true",
		} {
			c.equal(node.Labels[key], value)
		}
		c.equal([]string{node.Spec.ProviderID, node.Status.Allocatable.Cpu().String()}, []string{"gce://p/us-central1-a/" + name, "3920m"})

		c.done(c.updatePool(`{"taints": {"taints": [{"key": "team", "effect": "NO_EXECUTE"}]}}`))
		taints := c.plane.nodes[name].Spec.Taints
		c.equal([]string{taints[0].ToString(), taints[1].ToString()}, []string{"team:NoExecute", "kubernetes.io/arch=arm64:NoSchedule"})

		const gpu = `"accelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}]`
		c.refused(errOf(c.createPool(`{"name": "ml", "config": {`+gpu+`, "taints": [{"key": "nvidia.com/gpu", "effect": "NO_SCHEDULE"}]}}`)), 400, "more than one taint")
		c.done(c.createPool(`{"name": "ml", "config": {` + gpu + `}}`))
		config := c.pool(prod + "/nodePools/ml").Config
		c.equal([]string{config.Taints[0].Key, config.ResourceLabels["goog-gke-accelerator-type"]}, []string{"nvidia.com/gpu", "nvidia-tesla-t4"})
	})
}

func TestUpdatesRollNodesWithinSurge(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		c.done(c.create(zone, withPool))
		before := c.plane.names()
		c.refused(errOf(c.updatePool(`{}`)), 400, "At least one of")
		c.done(c.updatePool(`{"labels": {"labels": {"a": "b"}}}`))
		c.equal(c.plane.names(), before)

		c.done(c.updatePool(`{"resourceLabels": {"labels": {"a": "b"}}}`))
		kept := slices.ContainsFunc(c.plane.names(), func(name string) bool { return slices.Contains(before, name) })
		c.equal([]any{kept, len(c.plane.names()), c.plane.peak, c.plane.drained}, []any{false, 3, 4, 3})
		c.equal(c.pool(web).Config.ResourceLabels, map[string]string{"a": "b", "goog-gke-node-pool-provisioning-model": "on-demand"})

		c.plane.blocking = true
		op := must(c.updatePool(`{"machineType": "n2-standard-8"}`))
		pass(3 * time.Hour)
		c.equal([]any{must(c.poll(op)).Status, c.pool(web).Status}, []any{pb.Operation_RUNNING, pb.NodePool_RECONCILING})
		c.done(op, nil) // each of the three nodes was forced after an hour
	})
}

func TestShrinkingDrainsAndDeletingDoesNot(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		c.done(c.create(zone, withPool))
		c.done(c.gke.SetNodePoolSize(c.Context(), &pb.SetNodePoolSizeRequest{Name: web, NodeCount: 2}))
		c.equal([]int{len(c.plane.names()), c.plane.drained}, []int{2, 1})
		c.done(c.deletePool(web))
		c.equal([]int{len(c.plane.names()), c.plane.drained}, []int{0, 1})

		c.done(c.createPool(`{"name": "web", "initialNodeCount": 2, "nodeDrainConfig": {"respectPdbDuringNodePoolDeletion": true}}`))
		c.done(c.deletePool(web))
		c.equal([]int{len(c.plane.names()), c.plane.drained}, []int{0, 3})
	})
}

func TestOnlyDifferentPoolsOverlap(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		c.done(c.create(zone, withPool))
		op := must(c.createPool(`{"name": "a"}`))
		must(c.createPool(`{"name": "b"}`))
		c.refused(errOf(c.createPool(`{"name": "a"}`)), 409, "Already exists")
		c.refused(errOf(c.deletePool(prod+"/nodePools/a")), 400, op.Name)
		c.refused(errOf(c.update(`{"desiredShieldedNodes": {}}`)), 400, op.Name)
		c.inject(`{"exclusiveOperations": true}`)
		c.refused(errOf(c.deletePool(web)), 400, op.Name)
	})
}

func drain[T any](next func() (T, error)) (items []T) {
	for {
		item, err := next()
		if errors.Is(err, iterator.Done) {
			return items
		}
		items = append(items, must(item, err))
	}
}

func TestInstanceGroups(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		ctx := c.Context()
		groups := must(compute.NewInstanceGroupManagersRESTClient(ctx, c.options()...))
		c.done(c.create(region, withPool))
		c.done(c.create(zone, withPool))
		c.equal(len(drain(groups.AggregatedList(ctx, &computepb.AggregatedListInstanceGroupManagersRequest{Project: "p", MaxResults: new(uint32(1))}).Next)), 4)
		c.equal(len(drain(groups.List(ctx, &computepb.ListInstanceGroupManagersRequest{Project: "p", Zone: "us-central1-a"}).Next)), 2)

		const at = "us-central1-a"
		name := path.Base(c.pool(web).InstanceGroupUrls[0])
		get := func() []any {
			group := must(groups.Get(ctx, &computepb.GetInstanceGroupManagerRequest{Project: "p", Zone: at, InstanceGroupManager: name}))
			return []any{int(group.GetTargetSize()), group.Status.GetIsStable(), len(c.GKE.Instances(web))}
		}
		instances := drain(groups.ListManagedInstances(ctx, &computepb.ListManagedInstancesInstanceGroupManagersRequest{Project: "p", Zone: at, InstanceGroupManager: name}).Next)
		remove := func(skip bool) (*compute.Operation, error) {
			return groups.DeleteInstances(ctx, &computepb.DeleteInstancesInstanceGroupManagerRequest{
				Project: "p", Zone: at, InstanceGroupManager: name,
				InstanceGroupManagersDeleteInstancesRequestResource: &computepb.InstanceGroupManagersDeleteInstancesRequest{
					Instances: []string{instances[0].GetInstance()}, SkipInstancesOnValidationError: &skip,
				},
			})
		}
		op := must(remove(false))
		c.equal(get(), []any{2, false, 3})
		c.equal(op.Wait(ctx), nil)
		c.refused(must(remove(false)).Wait(ctx), 400, "resource.instances[0]")
		c.equal(must(remove(true)).Wait(ctx), nil)
		pass(operationTime)
		c.equal([]any{get(), c.plane.drained}, []any{[]any{2, true, 2}, 0})

		must(groups.Resize(ctx, &computepb.ResizeInstanceGroupManagerRequest{Project: "p", Zone: at, InstanceGroupManager: name, Size: 5}))
		pass(operationTime)
		c.equal(get(), []any{5, true, 5})

		machines, regions := must(compute.NewMachineTypesRESTClient(ctx, c.options()...)), must(compute.NewRegionsRESTClient(ctx, c.options()...))
		c.equal(must(machines.Get(ctx, &computepb.GetMachineTypeRequest{Project: "p", Zone: at, MachineType: "n2-highmem-8"})).GetMemoryMb(), int32(65536))
		c.equal(must(regions.Get(ctx, &computepb.GetRegionRequest{Project: "p", Region: "us-central1"})).Quotas[0].GetUsage(), float64(2*(9+5)))
	})
}

func TestAThousandNodesRoll(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		c.done(c.create(zone, `{"name": "prod", "nodePools": [{"name": "web", "initialNodeCount": 1000, "upgradeSettings": {"maxSurge": 5, "maxUnavailable": 2}}]}`))
		c.done(c.updatePool(`{"diskSizeGb": 50}`))
		c.equal([]int{len(c.plane.names()), c.plane.peak, c.plane.drained}, []int{1000, 1005, 1000})
	})
}
