package spec

import (
	"errors"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
)

var serverConfig = parse(`defaultClusterVersion: 1.34.2-gke.5,
	validMasterVersions: [1.36.0-gke.1, 1.35.9-gke.1, 1.35.1-gke.1, 1.34.10-gke.1, 1.34.2-gke.5, 1.33.8-gke.1],
	validNodeVersions: [1.35.1-gke.1, 1.34.10-gke.1, 1.34.2-gke.5, 1.33.8-gke.1, 1.33.2-gke.1, 1.31.1-gke.1],
	channels: [{channel: RAPID, defaultVersion: 1.35.9-gke.1, validVersions: [1.36.0-gke.1, 1.35.9-gke.1]},
		{channel: REGULAR, defaultVersion: 1.34.2-gke.5, validVersions: [1.35.1-gke.1, 1.34.10-gke.1, 1.34.2-gke.5, 1.33.8-gke.1]}]`,
	&containerpb.ServerConfig{})

func TestResolving(t *testing.T) {
	type resolver func(*containerpb.ServerConfig, *containerpb.Cluster, string) (string, error)
	resolvers := map[string]resolver{
		"create": func(c *containerpb.ServerConfig, _ *containerpb.Cluster, wanted string) (string, error) {
			return ResolveCreate(c, "REGULAR", wanted)
		},
		"next": NextControlPlaneVersion, "pool": ResolvePoolVersion, "recreate": ResolveRecreate,
	}
	for _, c := range []struct{ resolver, current, wanted, result, fault string }{
		{"create", "", "", "", ""},
		{"create", "", "-", "1.34.2-gke.5", ""},
		{"create", "", "latest", "1.35.1-gke.1", ""},
		{"create", "", "v1.34", "1.34.10-gke.1", ""},
		{"create", "", "1.34.1-gke.7", "1.34.2-gke.5", ""},
		{"create", "", "1.35.9", "1.35.9-gke.1", ""},
		{"create", "", "1.36", "", "REGULAR channel does not offer version 1.36"},
		{"create", "", "1.3", "", "1.33.8-gke.1, 1.34.10-gke.1, 1.35.1-gke.1"},
		{"next", "1.33.1-gke.1", "1.35", "1.34.10-gke.1", ""},
		{"next", "1.34.10-gke.1", "1.35", "1.35.1-gke.1", ""},
		{"next", "1.34.10-gke.1", "1.34.2", "", ""},
		{"next", "1.34.10-gke.1", "-", "", ""},
		{"next", "1.35.9-gke.1", "latest", "", ""},
		{"next", "1.33.1-gke.1", "1.37", "", "does not offer"},
		{"next", "1.31.1-gke.1", "1.34", "", "one minor version at a time"},
		{"pool", "1.34.3-gke.1", "latest", "1.34.3-gke.1", ""},
		{"pool", "1.34.3-gke.1", "1.34", "1.34.3-gke.1", ""},
		{"pool", "1.34.3-gke.1", "1.33", "1.33.8-gke.1", ""},
		{"pool", "1.34.3-gke.1", "1.31", "1.33.2-gke.1", ""},
		{"pool", "1.34.3-gke.1", "1.34.10", "", ErrAboveControlPlane.Error()},
		{"recreate", "1.34.1-gke.1", "1.33", "1.34.2-gke.5", ""},
		{"recreate", "1.34.2-gke.5", "latest", "1.34.2-gke.5", ""},
		{"recreate", "1.33.1-gke.1", "1.35", "1.35.1-gke.1", ""},
		{"recreate", "1.35.2-gke.1", "", "1.35.9-gke.1", ""},
		{"recreate", "1.36.0-gke.1", "", "", "or later"},
	} {
		live := liveCluster(`releaseChannel: {channel: REGULAR}, currentMasterVersion: "` + c.current + `"`)
		got, err := resolvers[c.resolver](serverConfig, live, c.wanted)
		if got != c.result || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
		if errors.Is(err, ErrAboveControlPlane) != (c.fault == ErrAboveControlPlane.Error()) {
			t.Errorf("%+v: wrong kind of error: %v", c, err)
		}
	}
}

func TestSkew(t *testing.T) {
	if TooOldFor("1.32.9-gke.1", "1.34.0-gke.1") || !TooOldFor("1.31.9-gke.1", "1.34.0-gke.1") {
		t.Error("nodes may be two minor versions behind, and no more")
	}
}

func FuzzVersions(f *testing.F) {
	for _, seed := range []string{"1.33", "v1.33.4", "1.34.2-gke.5", "1.33-gke.1", "1.2.3.4", "1.+3", "latest", "1.99999999999"} {
		f.Add(seed, "1.34.1-gke.1")
	}
	f.Fuzz(func(t *testing.T, wanted, current string) {
		a, errA := ParseVersion(wanted)
		b, errB := ParseVersion(current)
		if again, err := ParseVersion(a.String()); errA == nil && (err != nil || again != a) {
			t.Errorf("%q reads back as %v, %v", wanted, again, err)
		}
		if a.Compare(b) != -b.Compare(a) {
			t.Errorf("%v and %v have no order", a, b)
		}
		live := &containerpb.Cluster{CurrentMasterVersion: current}
		if text, _ := NextControlPlaneVersion(serverConfig, live, wanted); text != "" {
			if next, _ := ParseVersion(text); errB != nil || next.Compare(b) <= 0 || next.Minor > b.Minor+1 {
				t.Errorf("from %q towards %q the next step is %q", current, wanted, text)
			}
		}
		if text, err := ResolvePoolVersion(serverConfig, live, wanted); err == nil &&
			(!Satisfies(current, text) || TooOldFor(text, current) || errA == nil && !Satisfies(text, wanted)) {
			t.Errorf("under %q, a pool that wants %q gets %q", current, wanted, text)
		}
	})
}
