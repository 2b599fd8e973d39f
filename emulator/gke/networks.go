package gke

import (
	"encoding/binary"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/windlass/windlass/emulator/rest"
)

var (
	// servicesRange is what GKE gives Services unless it is told otherwise. It is in no subnet, so every cluster can have it.
	servicesRange = netip.MustParsePrefix("34.118.224.0/20")
	// automaticSubnets is where an auto mode network has its subnets.
	automaticSubnets = netip.MustParsePrefix("10.128.0.0/9")
	firstPodAddress  = netip.MustParseAddr("10.4.0.0")
	neverForPods     = []netip.Prefix{
		automaticSubnets, servicesRange,
		netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"),
		netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("224.0.0.0/4"),
	}
)

// networks holds every project's networks under one lock, since a shared VPC crosses projects.
// A project's lock may be held when it is taken.
type networks struct {
	mu      sync.Mutex
	byPath  map[string]*network
	subnets map[string]*subnet
	// strict are the projects in which somebody has inserted a network. In the others, any network,
	// subnet or secondary range exists on first use.
	strict map[string]bool
	// undo frees what GKE made for each cluster or pool, by its owner's key.
	undo map[string][]func()
}

type network struct {
	path string
	// custom networks have only the subnets that were inserted.
	custom bool
	// taken is sorted, and no two of its blocks overlap.
	taken []netip.Prefix
}

type subnet struct {
	path    string
	network *network
	primary netip.Prefix
	ranges  map[string]secondaryRange
	// assumed is set if nobody inserted it.
	assumed bool
}

type secondaryRange struct {
	block netip.Prefix
	// cluster is the ID of the cluster that GKE made it for, if any.
	cluster string
}

func newNetworks() *networks {
	return &networks{byPath: map[string]*network{}, subnets: map[string]*subnet{}, strict: map[string]bool{}, undo: map[string][]func(){}}
}

func projectOf(resource string) string { return strings.Split(resource, "/")[1] }

// network returns nil if there is none at the path.
func (n *networks) network(at string) *network {
	if n.byPath[at] == nil && (!n.strict[projectOf(at)] || path.Base(at) == "default") {
		n.byPath[at] = &network{path: at}
	}
	return n.byPath[at]
}

// mayAssume reports whether a subnet that nobody inserted exists all the same.
func (n *networks) mayAssume(at string) bool {
	if !n.strict[projectOf(at)] {
		return true
	}
	namesake := n.network("projects/" + projectOf(at) + "/global/networks/" + path.Base(at))
	return namesake != nil && !namesake.custom
}

// subnet finds a subnet that a cluster on the network is to use.
func (n *networks) subnet(in *network, at string) (*subnet, error) {
	if n.subnets[at] == nil && n.mayAssume(at) {
		primary, _ := in.firstFree(20, automaticSubnets.Addr(), nil)
		in.hold(primary)
		n.subnets[at] = &subnet{path: at, network: in, primary: primary, ranges: map[string]secondaryRange{}, assumed: !n.strict[projectOf(at)]}
	}
	found := n.subnets[at]
	if found == nil || found.network != in {
		return nil, rest.Invalid("Network %q has no subnetwork named %q.", path.Base(in.path), path.Base(at))
	}
	return found, nil
}

// release frees what was made for an owner.
func (n *networks) release(owner string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, undo := range n.undo[owner] {
		undo()
	}
	delete(n.undo, owner)
}

// reserve takes a block, or any free one of a size such as /14, until its owner is released.
func (n *networks) reserve(in *network, owner, wanted string) (netip.Prefix, error) {
	block, err := in.take(wanted)
	if err == nil {
		n.undo[owner] = append(n.undo[owner], func() { in.free(block) })
	}
	return block, err
}

func (w *network) take(wanted string) (netip.Prefix, error) {
	block, err := netip.ParsePrefix(cidr(wanted, "0.0.0.0"))
	if err != nil || !block.Addr().Is4() {
		return block, rest.Invalid("%q is not a valid CIDR block.", wanted)
	}
	block = block.Masked()
	if strings.HasPrefix(wanted, "/") {
		var found bool
		block, found = w.firstFree(block.Bits(), firstPodAddress, neverForPods)
		if !found {
			return block, rest.Invalid("The network %q does not have available private IP space to reserve a %s block.", path.Base(w.path), wanted)
		}
	}
	if other, overlaps := w.overlap(block); overlaps {
		return block, rest.Invalid("Requested CIDR %s is not available in network %q: it conflicts with the existing range %s.", block, path.Base(w.path), other)
	}
	w.hold(block)
	return block, nil
}

func (w *network) position(block netip.Prefix) int {
	at, _ := slices.BinarySearchFunc(w.taken, block, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	return at
}

func (w *network) hold(block netip.Prefix) {
	w.taken = slices.Insert(w.taken, w.position(block), block)
}

func (w *network) free(block netip.Prefix) {
	w.taken = slices.DeleteFunc(w.taken, func(other netip.Prefix) bool { return other == block })
}

func (w *network) overlap(block netip.Prefix) (netip.Prefix, bool) {
	at := w.position(block)
	for _, other := range w.taken[max(at-1, 0):min(at+1, len(w.taken))] {
		if other.Overlaps(block) {
			return other, true
		}
	}
	return netip.Prefix{}, false
}

// firstFree goes on past the private ranges, where GKE would give up, so that one network can hold a fleet.
func (w *network) firstFree(bits int, from netip.Addr, avoid []netip.Prefix) (netip.Prefix, bool) {
	size := uint64(1) << (32 - bits)
	for next := firstAddress(netip.PrefixFrom(from, 32)); ; {
		next = (next + size - 1) / size * size
		if next+size > 1<<32 {
			return netip.Prefix{}, false
		}
		var address [4]byte
		binary.BigEndian.PutUint32(address[:], uint32(next))
		block := netip.PrefixFrom(netip.AddrFrom4(address), bits)
		obstacle, blocked := w.overlap(block)
		if at := slices.IndexFunc(avoid, block.Overlaps); at >= 0 {
			obstacle = avoid[at]
			blocked = true
		}
		if !blocked {
			return block, true
		}
		next = firstAddress(obstacle) + 1<<(32-obstacle.Bits())
	}
}

func firstAddress(block netip.Prefix) uint64 {
	return uint64(binary.BigEndian.Uint32(block.Addr().AsSlice()))
}

// cidr completes a bare mask such as /14.
func cidr(block, address string) string {
	if strings.HasPrefix(block, "/") {
		return address + block
	}
	return block
}
