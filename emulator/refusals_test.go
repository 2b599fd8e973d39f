package emulator_test

import (
	"testing"

	"github.com/windlass/windlass/emulator"
)

func TestSettingsThatCannotGoTogetherAreRefused(t *testing.T) {
	const private = `"initialNodeCount": 1, "privateClusterConfig": {"enablePrivateEndpoint": true}`
	inCloud(t, emulator.Options{}, func(c *cloud) {
		for _, test := range []struct{ fields, words string }{
			{`"autopilot": {"enabled": true}, "nodePoolDefaults": {"nodeConfigDefaults": {"nodeKubeletConfig": {}}}`, "not allowed on GKE Autopilot"},
			{private, "should be enabled if private endpoint"},
			{private + `, "masterAuthorizedNetworksConfig": {"enabled": true, "gcpPublicCidrsAccessEnabled": true}`, "cannot be enabled if private endpoint"},
		} {
			c.refused(errOf(c.create(zone, `{"name": "prod", `+test.fields+`}`)), 400, test.words)
		}
		c.done(c.create(zone, `{"name": "prod", `+private+`, "masterAuthorizedNetworksConfig": {"enabled": true}}`))
	})
}
