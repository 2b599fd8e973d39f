package gke

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"github.com/windlass/windlass/emulator/rest"
)

const (
	// autoscalingGate is the first version with a location policy and total node counts.
	autoscalingGate = "1.24.1"
	// maxSkew is how many minor versions nodes may be behind the control plane.
	maxSkew = 2
)

var (
	versionPattern = regexp.MustCompile(`^1\.\d{1,4}(\.\d{1,4}(-.+)?)?$`)
	imageTypes     = []string{"COS_CONTAINERD", "UBUNTU_CONTAINERD", "WINDOWS_LTSC_CONTAINERD", "CUSTOM_CONTAINERD"}

	builtInVersions = []string{
		"1.36.2-gke.3104000", "1.36.0-gke.3302004",
		"1.35.6-gke.1250000", "1.35.3-gke.1389002", "1.35.1-gke.1396002",
		"1.34.9-gke.1131000", "1.34.4-gke.1047000",
		"1.33.12-gke.1059000", "1.33.4-gke.900", "1.33.4-gke.100", "1.33.3-gke.100",
		"1.32.13-gke.1090000", "1.32.9-gke.1072000",
		"1.31.14-gke.1243000",
	}
	// channels run from the most mature to the newest, with EXTENDED, which nobody gets unasked, last.
	channels = []struct {
		channel                 pb.ReleaseChannel_Channel
		oldest, initial, newest string
	}{
		{pb.ReleaseChannel_STABLE, "1.32", "1.34.4-gke.1047000", "1.34.9-gke.1131000"},
		{pb.ReleaseChannel_REGULAR, "1.32", "1.35.3-gke.1389002", "1.35.6-gke.1250000"},
		{pb.ReleaseChannel_RAPID, "1.33.12", "1.36.0-gke.3302004", "1.36.2-gke.3104000"},
		{pb.ReleaseChannel_EXTENDED, "1.31", "1.35.3-gke.1389002", "1.35.6-gke.1250000"},
	}
)

// numbers returns the major, minor, patch and GKE build of a version; 0 for those it lacks.
func numbers(version string) (parts [4]int) {
	i := 0
	for digits := range strings.FieldsFuncSeq(version, func(r rune) bool { return r < '0' || r > '9' }) {
		if i < len(parts) {
			parts[i], _ = strconv.Atoi(digits) // on overflow the largest number will do
			i++
		}
	}
	return parts
}

func compareVersions(a, b string) int {
	x := numbers(a)
	y := numbers(b)
	return slices.Compare(x[:], y[:])
}

func atLeast(version, floor string) bool { return compareVersions(version, floor) >= 0 }
func minor(version string) int           { return numbers(version)[1] }

// catalog is the versions on offer, newest first.
type catalog []string

func (p *project) catalog() catalog {
	versions := slices.DeleteFunc(slices.Concat(builtInVersions, p.api.options.ExtraVersions), func(version string) bool {
		return slices.Contains(p.faults().WithdrawnVersions, version)
	})
	slices.SortFunc(versions, func(a, b string) int { return compareVersions(b, a) })
	return slices.Compact(versions)
}

// in returns a channel's versions and its default. Outside a channel, all are on offer.
func (all catalog) in(channel pb.ReleaseChannel_Channel) (offered catalog, initial string) {
	for _, c := range channels {
		if c.channel != cmp.Or(channel, pb.ReleaseChannel_REGULAR) {
			continue
		}
		offered = slices.DeleteFunc(slices.Clone(all), func(version string) bool {
			return channel != pb.ReleaseChannel_UNSPECIFIED && (!atLeast(version, c.oldest) || !atLeast(c.newest, version))
		})
		return offered, cmp.Or(offered.match(c.initial), offered.match("latest"))
	}
	return nil, ""
}

// match returns the newest version that an alias stands for, or "".
func (all catalog) match(alias string) string {
	for _, version := range all {
		if alias == "latest" || version == alias || strings.HasPrefix(version, alias+".") || strings.HasPrefix(version, alias+"-") {
			return version
		}
	}
	return ""
}

func (all catalog) hasMinorOf(version string) bool {
	return all.match("1."+strconv.Itoa(minor(version))) != ""
}

func checkVersionForm(alias string) error {
	if alias == "" || alias == "-" || alias == "latest" || versionPattern.MatchString(alias) {
		return nil
	}
	return rest.Invalid("Version %q is invalid. It should have the form 1.X, 1.X.Y, 1.X.Y-.*, 'latest', or ''.", alias)
}

func (all catalog) masterVersion(channel pb.ReleaseChannel_Channel, alias string) (string, error) {
	if err := checkVersionForm(alias); err != nil {
		return "", err
	}
	offered, initial := all.in(channel)
	if alias == "" || alias == "-" {
		alias = initial
	}
	if version := offered.match(alias); version != "" {
		return version, nil
	}
	version := all.match(alias)
	switch {
	case version == "":
		return "", rest.Invalid("Master version %q is unsupported.", alias)
	case offered.hasMinorOf(version) && atLeast(version, offered.match("1."+strconv.Itoa(minor(version)))):
		return version, nil // a patch from a newer channel
	}
	return "", rest.Invalid("Master version must be one of %q channel supported versions %v.", channel, offered)
}

// chooseVersion resolves a new cluster's version, and its channel if it names none.
func (all catalog) chooseVersion(c *pb.Cluster) error {
	if c.ReleaseChannel == nil {
		c.ReleaseChannel = &pb.ReleaseChannel{Channel: all.channelFor(c.InitialClusterVersion)}
	}
	version, err := all.masterVersion(c.ReleaseChannel.Channel, c.InitialClusterVersion)
	c.InitialClusterVersion = version
	c.CurrentMasterVersion = version
	return err
}

// channelFor returns the most mature channel that has a version.
func (all catalog) channelFor(alias string) pb.ReleaseChannel_Channel {
	if alias == "" || alias == "-" {
		return pb.ReleaseChannel_REGULAR
	}
	for _, c := range channels {
		if offered, _ := all.in(c.channel); c.channel != pb.ReleaseChannel_EXTENDED && slices.Contains(offered, all.match(alias)) {
			return c.channel
		}
	}
	return pb.ReleaseChannel_UNSPECIFIED
}

func (all catalog) checkChannel(channel pb.ReleaseChannel_Channel, version string) error {
	if offered, _ := all.in(channel); channel != pb.ReleaseChannel_UNSPECIFIED && !offered.hasMinorOf(version) {
		return rest.Invalid("Master version must be one of %q channel supported versions %v.", channel, offered)
	}
	return nil
}

// masterUpgrade resolves the version that a control plane is asked to move to.
func (all catalog) masterUpgrade(c *cluster, alias string) (string, error) {
	version, err := all.masterVersion(c.state.ReleaseChannel.GetChannel(), alias)
	if err != nil {
		return "", err
	}
	switch step := minor(version) - minor(c.state.CurrentMasterVersion); {
	case step > 1:
		return "", rest.Invalid("Master cannot be upgraded to %q: cannot upgrade the master more than a minor version at a time.", version)
	case step < 0:
		return "", rest.Invalid("Master cannot be upgraded to %q: specified version is not newer than the current version.", version)
	}
	for _, np := range c.pools {
		if minor(version)-minor(np.state.Version) > maxSkew && !c.state.GetAutopilot().GetEnabled() {
			return "", rest.Invalid("Master cannot be upgraded to %q: node pool %q at version %q would be more than two minor versions behind.",
				version, np.state.Name, np.state.Version)
		}
	}
	return version, nil
}

// nodeVersion resolves a pool's version. An alias stands for the newest match that the control
// plane allows.
func (all catalog) nodeVersion(c *cluster, alias string) (string, error) {
	master := c.state.CurrentMasterVersion
	if alias == "" || alias == "-" || alias == master {
		return master, nil
	}
	if err := checkVersionForm(alias); err != nil {
		return "", err
	}
	allowed := slices.DeleteFunc(append(catalog{master}, all...), func(version string) bool { return !atLeast(master, version) })
	switch version := cmp.Or(allowed.match(alias), all.match(alias)); {
	case version == "":
		return "", rest.Invalid("Node version %q is unsupported.", alias)
	case minor(version) > minor(master):
		return "", rest.Invalid("Node version %q must not have a greater minor version than master version %q.", version, master)
	case !atLeast(master, version):
		return "", rest.Invalid("desired node version %q cannot be greater than current master version %q.", version, master)
	case minor(master)-minor(version) > maxSkew:
		return "", rest.Invalid("Node version %q must be within two minor versions of master version %q.", version, master)
	default:
		return version, nil
	}
}

func getServerConfig(p *project, _ *rest.Request) (any, error) {
	all := p.catalog()
	config := &pb.ServerConfig{ValidMasterVersions: all, ValidNodeVersions: all, DefaultImageType: defaultImageType, ValidImageTypes: imageTypes}
	_, config.DefaultClusterVersion = all.in(pb.ReleaseChannel_UNSPECIFIED)
	for _, c := range channels {
		offered, initial := all.in(c.channel)
		config.Channels = append(config.Channels, &pb.ServerConfig_ReleaseChannelConfig{
			Channel: c.channel, DefaultVersion: initial, UpgradeTargetVersion: initial, ValidVersions: offered,
		})
	}
	return config, nil
}
