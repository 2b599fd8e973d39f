package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
)

// ErrAboveControlPlane means that a pool's version can be had only once the control plane has it.
var ErrAboveControlPlane = errors.New("nodes cannot be newer than the control plane")

// offer is the control plane versions that a channel, or no channel, can have.
type offer struct {
	source   string
	versions []Version // ascending
	initial  string    // the default
	newer    []Version // those of faster channels
}

// channels is fastest first.
var channels = []string{"RAPID", "REGULAR", "STABLE", "EXTENDED"}

func offerOf(config *containerpb.ServerConfig, channel string) offer {
	o := offer{source: "GKE", versions: parseAll(config.GetValidMasterVersions()), initial: config.GetDefaultClusterVersion()}
	rank := slices.Index(channels, channel)
	for _, c := range config.GetChannels() {
		switch other := slices.Index(channels, c.GetChannel().String()); {
		case other < 0:
		case other == rank:
			o.source = "the " + channel + " channel"
			o.versions = parseAll(c.GetValidVersions())
			o.initial = c.GetDefaultVersion()
		case other < rank:
			o.newer = append(o.newer, parseAll(c.GetValidVersions())...)
		}
	}
	slices.SortFunc(o.newer, Version.Compare)
	return o
}

func offerFor(config *containerpb.ServerConfig, cluster *containerpb.Cluster) offer {
	return offerOf(config, cluster.GetReleaseChannel().GetChannel().String())
}

func parseAll(texts []string) []Version {
	var versions []Version
	for _, text := range texts {
		if v, err := ParseVersion(text); err == nil {
			versions = append(versions, v)
		}
	}
	slices.SortFunc(versions, Version.Compare)
	return versions
}

func controlPlaneVersion(cluster *containerpb.Cluster) string {
	return cmp.Or(cluster.GetCurrentMasterVersion(), cluster.GetInitialClusterVersion())
}

func highestMatch(versions []Version, prefix Version) (Version, bool) {
	for _, v := range slices.Backward(versions) {
		if v.matches(prefix) {
			return v, true
		}
	}
	return Version{}, false
}

func lowestFrom(versions []Version, floor Version) (Version, bool) {
	i, _ := slices.BinarySearchFunc(versions, floor, Version.Compare)
	if i == len(versions) {
		return Version{}, false
	}
	return versions[i], true
}

// resolve picks the highest match of a prefix. For a withdrawn patch it picks the next one of the
// same minor, as a version is a floor.
func (o offer) resolve(wanted string) (Version, error) {
	switch {
	case wanted == "-":
		return ParseVersion(o.initial)
	case wanted == "latest" && len(o.versions) == 0:
		return Version{}, o.lacks(wanted)
	case wanted == "latest":
		return o.versions[len(o.versions)-1], nil
	}
	floor, err := ParseVersion(wanted)
	if err != nil {
		return Version{}, err
	}
	if v, ok := highestMatch(o.versions, floor); ok {
		return v, nil
	}
	// A cluster may run a faster channel's patch of a minor that its own channel has.
	if v, ok := highestMatch(o.newer, floor); ok && slices.ContainsFunc(o.versions, floor.sameMinor) {
		return v, nil
	}
	if v, ok := lowestFrom(o.versions, floor); ok && v.sameMinor(floor) {
		return v, nil
	}
	return Version{}, o.lacks(wanted)
}

func (o offer) lacks(wanted string) error {
	var newest []string
	for i, v := range o.versions {
		if i == len(o.versions)-1 || !v.sameMinor(o.versions[i+1]) {
			newest = append(newest, v.String())
		}
	}
	return fmt.Errorf("%s does not offer version %s here; the newest of each minor version are [%s]", o.source, wanted, strings.Join(newest, ", "))
}

// ResolveCreate returns the version with which to create a cluster. Channel is the enum's name, or
// empty. No wanted version gives none: naming one would also change GKE's choice of channel.
func ResolveCreate(config *containerpb.ServerConfig, channel, wanted string) (string, error) {
	if wanted == "" {
		return "", nil
	}
	v, err := offerOf(config, channel).resolve(wanted)
	if err != nil {
		return "", err
	}
	return v.String(), nil
}

// NextControlPlaneVersion returns the next upgrade on the way to the wanted version, at most one
// minor version up, or "" once it is met. A target that is not offered fails before the first step.
func NextControlPlaneVersion(config *containerpb.ServerConfig, observed *containerpb.Cluster, wanted string) (string, error) {
	if Satisfies(controlPlaneVersion(observed), wanted) {
		return "", nil
	}
	current, err := ParseVersion(controlPlaneVersion(observed))
	if err != nil {
		return "", fmt.Errorf("read the control plane's version: %w", err)
	}
	o := offerFor(config, observed)
	target, err := o.resolve(wanted)
	if err != nil || target.Compare(current) <= 0 {
		return "", err
	}
	next := Version{Major: current.Major, Minor: current.Minor + 1, given: 2}
	if target.sameMinor(current) || target.sameMinor(next) {
		return target.String(), nil
	}
	if step, ok := highestMatch(o.versions, next); ok {
		return step.String(), nil
	}
	return "", fmt.Errorf("the control plane moves one minor version at a time, but %w", o.lacks(next.String()))
}

// ResolvePoolVersion returns the version for a pool's new nodes: the control plane's if that
// matches, else the best one that the control plane allows at or above wanted.
func ResolvePoolVersion(config *containerpb.ServerConfig, observed *containerpb.Cluster, wanted string) (string, error) {
	plane, err := ParseVersion(controlPlaneVersion(observed))
	if err != nil {
		return "", fmt.Errorf("read the control plane's version: %w", err)
	}
	if wanted == "" || IsAlias(wanted) {
		return plane.String(), nil
	}
	floor, err := ParseVersion(wanted)
	if err != nil {
		return "", err
	}
	if plane.Compare(floor) < 0 {
		return "", fmt.Errorf("%w: raise the cluster's initialClusterVersion from %s to %s", ErrAboveControlPlane, plane, floor)
	}
	allowed := slices.DeleteFunc(parseAll(config.GetValidNodeVersions()), func(v Version) bool {
		return v.Compare(plane) > 0 || v.tooOldFor(plane)
	})
	allowed = append(allowed, plane)
	v, ok := highestMatch(allowed, floor)
	if !ok {
		v, _ = lowestFrom(allowed, floor) // the control plane's, at worst
	}
	return v.String(), nil
}

// ResolveRecreate returns the version for a cluster's replacement: the lowest still offered that is
// at or above both the live version and wanted. An alias, resolved once already, adds nothing.
func ResolveRecreate(config *containerpb.ServerConfig, observed *containerpb.Cluster, wanted string) (string, error) {
	least := controlPlaneVersion(observed)
	if !IsAlias(wanted) && !Satisfies(least, wanted) {
		least = wanted
	}
	floor, err := ParseVersion(least)
	if err != nil {
		return "", err
	}
	o := offerFor(config, observed)
	own, found := lowestFrom(o.versions, floor)
	// A faster channel's patch is better than a jump to the next minor version.
	if (!found || !own.sameMinor(floor)) && slices.ContainsFunc(o.versions, floor.sameMinor) {
		if patch, ok := lowestFrom(o.newer, floor); ok && patch.sameMinor(floor) {
			return patch.String(), nil
		}
	}
	if !found {
		return "", o.lacks(least + " or later")
	}
	return own.String(), nil
}
