package gke

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator/rest"
)

// addressing hands out the address ranges of one cluster, or of one of its pools, in one subnet.
// The networks' lock is held while it is in use.
type addressing struct {
	*networks
	cluster *pb.Cluster
	owner   string
	subnet  *subnet
}

// placeCluster gives a new cluster its subnet and its ranges. After an error, the caller releases its ID.
func (n *networks) placeCluster(c *pb.Cluster) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	a := addressing{networks: n, cluster: c, owner: c.Id}
	if err := a.findSubnet(); err != nil {
		return err
	}
	policy := c.IpAllocationPolicy
	pods, err := a.podRange(cmp.Or(policy.ClusterIpv4CidrBlock, policy.ClusterIpv4Cidr, c.ClusterIpv4Cidr))
	if err != nil {
		return err
	}
	services, err := a.servicesRange(cmp.Or(policy.ServicesIpv4CidrBlock, policy.ServicesIpv4Cidr))
	if err != nil {
		return err
	}
	c.ClusterIpv4Cidr = pods.String()
	policy.ClusterIpv4Cidr = pods.String()
	policy.ClusterIpv4CidrBlock = pods.String()
	c.ServicesIpv4Cidr = services.String()
	policy.ServicesIpv4Cidr = services.String()
	policy.ServicesIpv4CidrBlock = services.String()
	return a.controlPlaneRange()
}

func (a *addressing) findSubnet() (err error) {
	config := a.cluster.NetworkConfig
	policy := a.cluster.IpAllocationPolicy
	in := a.network(config.Network)
	switch {
	case in == nil:
		return rest.Invalid("Network %q does not exist.", config.Network)
	case path.Base(path.Dir(path.Dir(config.Subnetwork))) != regionOf(a.cluster.Location):
		return rest.Invalid("Subnetwork %q is not in the cluster's region %q.", config.Subnetwork, regionOf(a.cluster.Location))
	case policy.CreateSubnetwork:
		a.subnet, err = a.makeSubnet(in, config.Subnetwork, cmp.Or(policy.NodeIpv4CidrBlock, policy.NodeIpv4Cidr, "/22"))
	default:
		a.subnet, err = a.networks.subnet(in, config.Subnetwork)
	}
	return err
}

func (a *addressing) makeSubnet(in *network, at, block string) (*subnet, error) {
	if a.subnets[at] != nil {
		return nil, rest.Invalid("Subnetwork %q already exists.", path.Base(at))
	}
	primary, err := a.reserve(in, a.owner, block)
	if err != nil {
		return nil, err
	}
	a.subnets[at] = &subnet{path: at, network: in, primary: primary, ranges: map[string]secondaryRange{}}
	a.undo[a.owner] = append(a.undo[a.owner], func() { delete(a.subnets, at) })
	return a.subnets[at], nil
}

func (a *addressing) podRange(block string) (netip.Prefix, error) {
	policy := a.cluster.IpAllocationPolicy
	switch {
	case policy.UseRoutes:
		return a.reserve(a.subnet.network, a.owner, cmp.Or(block, "/14"))
	case policy.ClusterSecondaryRangeName != "":
		return a.namedRange("Pod", policy.ClusterSecondaryRangeName)
	}
	policy.ClusterSecondaryRangeName = "gke-" + a.cluster.Name + "-pods-" + a.cluster.Id[:8]
	return a.makeRange(policy.ClusterSecondaryRangeName, cmp.Or(block, "/14"))
}

func (a *addressing) servicesRange(block string) (netip.Prefix, error) {
	policy := a.cluster.IpAllocationPolicy
	switch {
	case policy.ServicesSecondaryRangeName != "":
		return a.namedRange("Services", policy.ServicesSecondaryRangeName)
	case block == "":
		return servicesRange, nil
	case isManaged(block):
		return netip.ParsePrefix(cidr(block, servicesRange.Addr().String()))
	case policy.UseRoutes:
		return a.reserve(a.subnet.network, a.owner, block)
	}
	policy.ServicesSecondaryRangeName = "gke-" + a.cluster.Name + "-services-" + a.cluster.Id[:8]
	return a.makeRange(policy.ServicesSecondaryRangeName, block)
}

// isManaged reports whether a block, or a size, fits in GKE's own range for Services.
func isManaged(block string) bool {
	wanted, err := netip.ParsePrefix(cidr(block, servicesRange.Addr().String()))
	return err == nil && wanted.Bits() >= servicesRange.Bits() && servicesRange.Overlaps(wanted)
}

// controlPlaneRange makes the subnet of a private endpoint that has a range of its own.
func (a *addressing) controlPlaneRange() error {
	private := a.cluster.PrivateClusterConfig
	if private.GetMasterIpv4CidrBlock() == "" {
		return nil
	}
	if !strings.HasSuffix(private.MasterIpv4CidrBlock, "/28") {
		return rest.Invalid("The master_ipv4_cidr_block %q must be a /28.", private.MasterIpv4CidrBlock)
	}
	made, err := a.makeSubnet(a.subnet.network, endpointSubnet(a.cluster), private.MasterIpv4CidrBlock)
	if err == nil {
		private.MasterIpv4CidrBlock = made.primary.String()
	}
	return err
}

func endpointSubnet(c *pb.Cluster) string {
	return path.Dir(c.NetworkConfig.Subnetwork) + "/gke-" + c.Name + "-" + c.Id[:8] + "-pe-subnet"
}

func (a *addressing) makeRange(name, wanted string) (netip.Prefix, error) {
	in := a.subnet
	if _, exists := in.ranges[name]; exists {
		return netip.Prefix{}, rest.Invalid("Secondary range %q already exists in subnetwork %q.", name, path.Base(in.path))
	}
	block, err := a.reserve(in.network, a.owner, wanted)
	if err == nil {
		in.ranges[name] = secondaryRange{block: block, cluster: a.cluster.Id}
		a.undo[a.owner] = append(a.undo[a.owner], func() { delete(in.ranges, name) })
	}
	return block, err
}

// namedRange finds an existing range. Clusters may share those that people made, but not GKE's own.
func (a *addressing) namedRange(use, name string) (netip.Prefix, error) {
	found, exists := a.subnet.ranges[name]
	switch {
	case !exists && a.subnet.assumed:
		block, err := a.subnet.network.take("/16")
		if err == nil {
			a.subnet.ranges[name] = secondaryRange{block: block}
		}
		return block, err
	case !exists:
		return netip.Prefix{}, rest.Invalid("%s secondary range %q not found in subnetwork %q.", use, name, path.Base(a.subnet.path))
	case found.cluster != "" && found.cluster != a.cluster.Id:
		return netip.Prefix{}, rest.Invalid("%s secondary range %q is managed by GKE for another cluster, and cannot be shared.", use, name)
	}
	return found.block, nil
}

// placePool gives a new pool its subnet and its pod range.
func (n *networks) placePool(c *pb.Cluster, config *pb.NodeNetworkConfig) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	policy := c.IpAllocationPolicy
	primary := c.NetworkConfig.Subnetwork
	config.Subnetwork = computePath(cmp.Or(config.Subnetwork, primary), path.Dir(primary)+"/")
	usualRange := policy.ClusterSecondaryRangeName
	if config.Subnetwork != primary {
		at := slices.IndexFunc(policy.AdditionalIpRangesConfigs, func(more *pb.AdditionalIPRangesConfig) bool {
			return path.Base(more.Subnetwork) == path.Base(config.Subnetwork) && len(more.PodIpv4RangeNames) > 0
		})
		if at < 0 {
			return rest.Invalid("Subnetwork %q is neither the cluster's default subnetwork nor one of its additional ones.", path.Base(config.Subnetwork))
		}
		usualRange = policy.AdditionalIpRangesConfigs[at].PodIpv4RangeNames[0]
	}
	if policy.UseRoutes {
		config.PodIpv4CidrBlock = policy.ClusterIpv4CidrBlock
		return nil
	}
	a := addressing{networks: n, cluster: c, owner: c.Id}
	a.subnet, err = n.subnet(n.network(c.NetworkConfig.Network), config.Subnetwork)
	if err != nil {
		return err
	}
	var block netip.Prefix
	if config.CreatePodRange {
		config.CreatePodRange = false // input only
		fill(&config.PodRange, "gke-"+c.Name+"-pods-"+randomHex(8))
		a.owner = poolRangeOwner(c, config.PodRange)
		block, err = a.makeRange(config.PodRange, cmp.Or(config.PodIpv4CidrBlock, "/14"))
	} else {
		fill(&config.PodRange, usualRange)
		block, err = a.namedRange("Pod", config.PodRange)
	}
	config.PodIpv4CidrBlock = block.String()
	return err
}

func poolRangeOwner(c *pb.Cluster, name string) string { return c.Id + "/" + name }

// releasePodRange frees a range that GKE made for a pool, once no pool of the cluster uses it.
func (c *cluster) releasePodRange(name string) {
	if !slices.ContainsFunc(c.pools, func(np *pool) bool { return np.state.NetworkConfig.GetPodRange() == name }) {
		c.project.api.networks.release(poolRangeOwner(c.state, name))
	}
}

// releaseRanges frees all that GKE made in the network for a cluster that is gone, or was refused.
func (c *cluster) releaseRanges() {
	for _, np := range c.pools {
		c.project.api.networks.release(poolRangeOwner(c.state, np.state.NetworkConfig.GetPodRange()))
	}
	c.project.api.networks.release(c.state.Id)
}

// checkAdditionalRanges refuses further pod ranges that the cluster's subnet lacks.
func (n *networks) checkAdditionalRanges(c *pb.Cluster, names []string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	a := addressing{networks: n, cluster: c, subnet: n.subnets[c.NetworkConfig.Subnetwork]}
	for _, name := range names {
		if _, err := a.namedRange("Pod", name); err != nil {
			return err
		}
	}
	return nil
}
