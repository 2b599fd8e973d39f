package server

import (
	"strings"
	"testing"
)

func TestMistakesOverRESTChangeNothingAndNameTheCure(t *testing.T) {
	f := setup(t)
	f.create()
	before := f.stored()
	const other = `"name": "` + parent + `/clusters/b"`
	for _, c := range [][5]string{
		{"PATCH", cluster, `{` + other + `, "labels": {"a": "b"}}`, "name", "make them agree"},
		{"POST", cluster + ":rotate", `{` + other + `}`, "name", "make them agree"},
		{"GET", cluster + ":rotate", "", "name", "need POST"},
		{"POST", cluster + ":rotate?validateOnly", "", "validateOnly", "true or false"},
		{"PATCH", cluster, `{"validateOnly": true}`, "validateOnly", "URL's query"},
		{"PATCH", cluster, `{"cluster": {}}`, "cluster", "nothing around"},
		{"POST", cluster + ":replace", `{"cluster": {}}`, "cluster", "nothing around"},
		{"PATCH", cluster, `{"labels": {"env": null}}`, "labels.env", "updateMask"},
		{"PATCH", pool, `{"maxSurge": 1}`, "maxSurge", "in quotes"},
		{"PATCH", pool, `{"strategy": "in_place"}`, "strategy", "capitals"},
		{"PATCH", cluster, `{"nodePools": [{"name": "web"}]}`, "nodePools", "not a list"},
		{"PATCH", cluster, `labels: {}`, "", "one JSON object"},
		{"GET", parent + "/clusters?pageSize=all", "", "pageSize", "whole number"},
		{"GET", cluster + "?view=basic", "", "view", "capitals"},
		{"POST", parent + "/operations/o:wait?timeout=5", "", "timeout", "seconds"},
	} {
		r := f.send("root", c[0], c[1], c[2])
		if f.expect(r, "code", "3", "details.0.metadata.field", c[3]); !strings.Contains(r.at("message"), c[4]) {
			t.Errorf("%v: %s", c, r.at("message"))
		}
	}
	f.expect(f.send("root", "PATCH", pool, `{"nodeCount": 9}`, "If-Match", "stale"), "details.0.metadata.field", "etag")
	if f.stored() != before {
		t.Error("a refused request changed something")
	}
	f.expect(f.must("GET", "projects/p/auditEntries", ""), "auditEntries.8.method", "Rotate", "auditEntries.8.resource", cluster)
	f.must("PATCH", cluster, "\ufeff"+`{"name": "`+cluster+`", "labels": {"a": "b"}}`)
}
