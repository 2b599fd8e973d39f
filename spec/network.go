package spec

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"

	gkev1 "github.com/windlass/windlass/api/windlass/gke/v1"
)

// NetworkOf returns the paths of the network and the subnet of a cluster, or of a request for one.
func NetworkOf(project, location string, cluster *containerpb.Cluster) (network, subnet string) {
	network = cmp.Or(unquote(effective(cluster, "network")), "default")
	host := cmp.Or(segmentAfter(network, "projects"), project)
	subnet = cmp.Or(unquote(effective(cluster, "subnetwork")), lastSegment(network))
	region := cmp.Or(segmentAfter(subnet, "regions"), Region(location))
	return "projects/" + host + "/global/networks/" + lastSegment(network),
		"projects/" + cmp.Or(segmentAfter(subnet, "projects"), host) + "/regions/" + region + "/subnetworks/" + lastSegment(subnet)
}

// Range is an address range that a request asks for, by the name of an existing one or as a new block.
type Range struct {
	// Pool is empty for the cluster's own ranges. Path is the field, within the pool or the cluster.
	Pool, Path string
	Name       string
	Block      netip.Prefix
}

// RangesOf returns the ranges of a request that are not left to GKE to choose.
func RangesOf(request *containerpb.Cluster) []Range {
	var all []Range
	named := func(pool, path, name string) {
		if name != "" {
			all = append(all, Range{Pool: pool, Path: path, Name: name})
		}
	}
	block := func(pool, path, text string) {
		if prefix, err := netip.ParsePrefix(text); err == nil && !managedServices.Contains(prefix.Addr()) {
			all = append(all, Range{Pool: pool, Path: path, Block: prefix.Masked()})
		}
	}
	policy := request.GetIpAllocationPolicy()
	cluster := read(request)
	named("", ipPolicy+"clusterSecondaryRangeName", policy.GetClusterSecondaryRangeName())
	named("", ipPolicy+"servicesSecondaryRangeName", policy.GetServicesSecondaryRangeName())
	for _, path := range []string{ipPolicy + "clusterIpv4CidrBlock", ipPolicy + "servicesIpv4CidrBlock", ipPolicy + "nodeIpv4CidrBlock", "privateClusterConfig.masterIpv4CidrBlock"} {
		text := unquote(cluster.text(clusterKind().must(path), ""))
		if strings.HasSuffix(path, "clusterIpv4CidrBlock") {
			text = cmp.Or(text, request.GetClusterIpv4Cidr())
		}
		block("", path, text)
	}
	for _, pool := range request.GetNodePools() {
		if network := pool.GetNetworkConfig(); network.GetCreatePodRange() {
			block(DeclaredName(pool), "networkConfig.podIpv4CidrBlock", network.GetPodIpv4CidrBlock())
		} else {
			named(DeclaredName(pool), "networkConfig.podRange", network.GetPodRange())
		}
	}
	return all
}

// InheritedRanges returns the ranges that a live cluster has, in the form in which its replacement asks for them.
func InheritedRanges(live *containerpb.Cluster) []Range {
	if live == nil {
		return nil
	}
	again := Recreated(live, &gkev1.Cluster{}, nil)
	for _, pool := range live.GetNodePools() {
		again.NodePools = append(again.NodePools, RecreatedPool(live, pool, &gkev1.NodePool{}, nil, Machine{}))
	}
	return RangesOf(again)
}

// SameAs reports whether two fields ask for one range.
func (r Range) SameAs(other Range) bool { return r.Name == other.Name && r.Block == other.Block }

// CheckName returns a *FieldError if a range's name cannot be used in a subnet.
func (r Range) CheckName(subnet *computepb.Subnetwork) error {
	var names []string
	for _, secondary := range subnet.GetSecondaryIpRanges() {
		if !madeUp.MatchString(secondary.GetRangeName()) {
			names = append(names, secondary.GetRangeName())
		}
	}
	switch {
	case madeUp.MatchString(r.Name):
		return refuse(r.Path, "GKE made the range %s for another cluster, and does not share such ranges: name one of your own, or leave the field out", r.Name)
	case !slices.Contains(names, r.Name):
		return refuse(r.Path, "subnet %s has no secondary range %.70q: add it, or name one of [%s]", subnet.GetName(), r.Name, strings.Join(names[:min(len(names), 10)], ", "))
	}
	return nil
}

// CheckBlock returns a *FieldError if a new block overlaps a range of the network's subnets. What GKE
// made for the leaving cluster, if there is one, will be free by then.
func (r Range) CheckBlock(subnets []*computepb.Subnetwork, leaving *containerpb.Cluster) error {
	for _, subnet := range subnets {
		ranges := append([]*computepb.SubnetworkSecondaryRange{{RangeName: subnet.Name, IpCidrRange: subnet.IpCidrRange}}, subnet.GetSecondaryIpRanges()...)
		for _, used := range ranges {
			block, err := netip.ParsePrefix(used.GetIpCidrRange())
			if err == nil && block.Overlaps(r.Block) && !goesWith(leaving, used.GetRangeName()) {
				return refuse(r.Path, "%s overlaps %s, which is %s in subnet %s: choose a free block, or give only a size such as /%d",
					r.Block, block, used.GetRangeName(), subnet.GetName(), r.Block.Bits())
			}
		}
	}
	return nil
}

// goesWith reports whether GKE deletes a range, or a subnet, together with a cluster.
func goesWith(cluster *containerpb.Cluster, name string) bool {
	policy := cluster.GetIpAllocationPolicy()
	if policy.GetCreateSubnetwork() && name == lastSegment(cluster.GetSubnetwork()) {
		return true
	}
	own := []string{
		policy.GetClusterSecondaryRangeName(), policy.GetServicesSecondaryRangeName(),
		lastSegment(cluster.GetControlPlaneEndpointsConfig().GetIpEndpointsConfig().GetPrivateEndpointSubnetwork()),
	}
	ofAPool := slices.ContainsFunc(cluster.GetNodePools(), func(pool *containerpb.NodePool) bool {
		return pool.GetNetworkConfig().GetPodRange() == name
	})
	// GKE does not say who made a pool's range. One that overlaps the block which that pool is to get again was made for it.
	return madeUp.MatchString(name) && slices.Contains(own, name) || ofAPool && !slices.Contains(clusterPodRanges(cluster), name)
}
