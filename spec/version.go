package spec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Version is a GKE version such as 1.35.1-gke.1396002, or a prefix of one such as 1.35.
type Version struct {
	Major, Minor, Patch, Build int
	// given is how many of the four numbers were written.
	given int
}

// ParseVersion reads 1.X, 1.X.Y or 1.X.Y-gke.N, with or without a leading v.
func ParseVersion(text string) (Version, error) {
	core, build, full := strings.Cut(strings.TrimPrefix(text, "v"), "-gke.")
	parts := strings.SplitN(core, ".", 4)
	valid := len(parts) == 3 || len(parts) == 2 && !full
	if full {
		parts = append(parts, build)
	}
	var numbers [4]int
	for i := 0; valid && i < len(parts); i++ {
		n, err := strconv.ParseUint(parts[i], 10, 31)
		numbers[i] = int(n)
		valid = err == nil
	}
	if !valid {
		return Version{}, fmt.Errorf("%.40q is not a version: write 1.X, 1.X.Y or 1.X.Y-gke.N", text)
	}
	return Version{numbers[0], numbers[1], numbers[2], numbers[3], len(parts)}, nil
}

func (v Version) String() string {
	switch v.given {
	case 2:
		return v.minor()
	case 3:
		return fmt.Sprintf("%s.%d", v.minor(), v.Patch)
	}
	return fmt.Sprintf("%s.%d-gke.%d", v.minor(), v.Patch, v.Build)
}

func (v Version) minor() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Compare orders versions by their numbers. A prefix counts as the lowest version that it matches.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor),
		cmp.Compare(v.Patch, other.Patch), cmp.Compare(v.Build, other.Build))
}

func (v Version) sameMinor(other Version) bool {
	return v.Major == other.Major && v.Minor == other.Minor
}

func (v Version) matches(prefix Version) bool {
	return v.sameMinor(prefix) && (prefix.given < 3 || v.Patch == prefix.Patch) && (prefix.given < 4 || v.Build == prefix.Build)
}

// IsAlias reports whether a version is "latest" or "-", which only a server config can resolve.
func IsAlias(version string) bool { return version == "latest" || version == "-" }

// Satisfies reports whether a running version is at or above a floor. An empty floor is always
// met; an alias never is.
func Satisfies(actual, floor string) bool {
	if floor == "" {
		return true
	}
	have, errHave := ParseVersion(actual)
	least, errLeast := ParseVersion(floor)
	return errHave == nil && errLeast == nil && have.Compare(least) >= 0
}

// maxSkew is how many minor versions nodes may be behind their control plane.
const maxSkew = 2

// TooOldFor reports whether a pool is further behind a control plane than GKE allows.
func TooOldFor(poolVersion, controlPlaneVersion string) bool {
	pool, errPool := ParseVersion(poolVersion)
	plane, errPlane := ParseVersion(controlPlaneVersion)
	return errPool == nil && errPlane == nil && pool.tooOldFor(plane)
}

func (v Version) tooOldFor(plane Version) bool {
	return v.Major < plane.Major || v.Major == plane.Major && plane.Minor-v.Minor > maxSkew
}
