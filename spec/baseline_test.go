package spec

import (
	"encoding/json"
	"testing"
)

func TestCauses(t *testing.T) {
	want := pool(`config: {machineType: a, labels: {team: shop}}`)
	base := Advance(nil, want, livePool(`config: {machineType: a, labels: {team: shop}}`))
	moved := livePool(`config: {machineType: b, labels: {team: shop, theirs: x}}`)

	expect(t, Compare(want, moved, base), "config.machineType drifted rotate")
	expect(t, Compare(want, moved, Advance(base, want, moved)), "config.machineType drifted rotate")
	expect(t, Compare(pool(`config: {machineType: A, labels: {team: shop}}`), moved, base), "config.machineType drifted rotate")

	edited := pool(`config: {machineType: c, labels: {team: shop}}`)
	expect(t, Compare(edited, moved, Advance(base, edited, moved)), "config.machineType edited rotate")

	held := Settle(base, edited, moved, []string{"config.machineType"})
	expect(t, Compare(edited, moved, Advance(held, edited, moved)), "config.machineType unsettled rotate")
	expect(t, Compare(edited, livePool(`config: {machineType: d, labels: {team: shop}}`), held), "config.machineType drifted rotate")

	expect(t, Compare(pool(``), moved, base), `config.labels["team"] removal update`, "config.machineType released rotate")
	base = Advance(base, pool(``), moved)
	expect(t, Compare(pool(``), moved, base), `config.labels["team"] removal update`)
	// A removal that GKE does not make is not tried again.
	expect(t, Compare(pool(``), moved, Settle(base, pool(``), moved, []string{"config.labels"})))
}

func TestClaimOutlivesALostReply(t *testing.T) {
	first := pool(`config: {machineType: a}`)
	base := Advance(nil, first, livePool(`config: {machineType: a}`))
	second := pool(`config: {machineType: b, labels: {new: x}}`)
	claimed := Claim(base, second, nil)
	if len(base) != 1 || claimed.Equal(base) {
		t.Fatalf("Claim made %v of %v", claimed, base)
	}
	expect(t, Compare(second, livePool(`config: {machineType: a}`), claimed), `config.labels["new"] edited update`, "config.machineType edited rotate")
	expect(t, Compare(first, livePool(`config: {machineType: b, labels: {new: x}}`), claimed),
		`config.labels["new"] removal update`, "config.machineType edited rotate")
}

func TestLatestResolvesOnce(t *testing.T) {
	want, live := pool(`version: latest`), livePool(`version: 1.33.1-gke.1`)
	expect(t, Compare(want, live, Advance(nil, want, live)), "version edited rotate")
	expect(t, Compare(want, live, Advance(Settle(nil, want, live, nil), want, live)))
}

func TestStepsGoOnOnlyWhileTheyMove(t *testing.T) {
	want, paths := cluster(`initialClusterVersion: "1.35"`), []string{"initialClusterVersion"}
	var base Baseline
	for _, step := range [][2]string{{"1.33.1", "edited"}, {"1.34.1", "edited"}, {"1.34.1", "unsettled"}} {
		live := liveCluster(`currentMasterVersion: ` + step[0])
		base = Advance(Settle(Claim(base, want, paths), want, live, paths), want, live)
		expect(t, Compare(want, live, base), "initialClusterVersion "+step[1]+" update")
	}
}

func TestDroppedLists(t *testing.T) {
	const networks = `locations: [a], masterAuthorizedNetworksConfig: {enabled: true, cidrBlocks: [{cidrBlock: 10.0.0.0/8}]}`
	live := liveCluster(networks)
	base := Advance(nil, cluster(networks), live)
	expect(t, Compare(cluster(`masterAuthorizedNetworksConfig: {enabled: true}`), live, base),
		"locations released update", oldNetworks+"cidrBlocks removal update")
	expect(t, Compare(cluster(`locations: [a]`), live, base), oldNetworks+"cidrBlocks released update", oldNetworks+"enabled released update")

	const metadata = `config: {metadata: {disable-legacy-endpoints: "true"}}`
	expect(t, Compare(pool(``), livePool(metadata), Advance(nil, pool(metadata), livePool(metadata))),
		`config.metadata["disable-legacy-endpoints"] released rotate`)
}

// Baselines are stored, so this text may never change.
func TestStoredBaseline(t *testing.T) {
	const stored = `{"config.accelerators":{"a":"[{\"acceleratorCount\":1,\"acceleratorType\":\"t4\"}]"},` +
		`"config.consolidationDelay":{"a":"\"60s\""},"config.diskSizeGb":{"a":"50","h":"100"},` +
		`"config.labels[\"a.b/c\"]":{"a":"\"d\""},"config.taints[\"k:NO_EXECUTE\"]":{"a":"\"v\""}}`
	const shared = `accelerators: [{acceleratorType: t4, acceleratorCount: 1}], consolidationDelay: 60s,
		labels: {a.b/c: d}, taints: [{key: k, value: v, effect: NO_EXECUTE}]`
	want, live := pool(`config: {diskSizeGb: 50, `+shared+`}`), livePool(`config: {diskSizeGb: 100, `+shared+`}`)
	if text, err := json.Marshal(Settle(nil, want, live, nil)); err != nil || string(text) != stored {
		t.Errorf("stored as %s (%v)", text, err)
	}
	base := Baseline{"from.a.later.release": {Applied: "1"}}
	if err := json.Unmarshal([]byte(stored), &base); err != nil {
		t.Fatal(err)
	}
	expect(t, Compare(want, live, base), "config.diskSizeGb unsettled rotate")
}
