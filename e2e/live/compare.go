package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/windlass/windlass/emulator"
)

// compareWithEmulator sends GKE's writes to a new emulator, in order, and returns where it answers otherwise.
func (r *recorder) compareWithEmulator() []string {
	r.mu.Lock()
	steps := slices.Clone(r.steps)
	r.mu.Unlock()
	cloud := emulator.New(emulator.Options{})
	defer cloud.Close()
	var differences []string
	seen := map[string]bool{}
	for _, s := range steps {
		if s.write != nil {
			if status, answer := replay(cloud, s); status != s.write.Status {
				theirs, _ := json.Marshal(s.write.Response) // it was decoded from JSON
				differences = append(differences, fmt.Sprintf("%s %s: GKE answered %d %.300s, and the emulator %d %.300s", s.write.Method, s.name, s.write.Status, theirs, status, answer))
			}
			continue
		}
		theirs := leaves(s.cluster)
		ours := leaves(cloud.GKE.Cluster(s.name))
		all := maps.Clone(ours)
		maps.Copy(all, theirs)
		for _, field := range slices.Sorted(maps.Keys(all)) {
			if theirs[field] != ours[field] && !seen[field] {
				seen[field] = true
				differences = append(differences, fmt.Sprintf("after %q, %s is %q in GKE, and %q in the emulator", s.journey, field, theirs[field], ours[field]))
			}
		}
	}
	return differences
}

// replay leaves out what only the cloud that was written to can know, and waits for the write to end.
func replay(cloud *emulator.Emulator, s step) (status int, answer string) {
	target, _, _ := strings.Cut(s.name, ":")
	eachField(s.write.Request, func(holder object, name string) {
		switch name {
		case "etag", "version", "initialClusterVersion", "resourceVersion":
			delete(holder, name)
		case "labelFingerprint":
			holder[name] = cloud.GKE.Cluster(target).GetLabelFingerprint()
		}
	})
	body, _ := json.Marshal(s.write.Request) // it was decoded from JSON
	if s.write.Request == nil {
		body = nil
	}
	send := func(method, name string, body []byte) *httptest.ResponseRecorder {
		recorded := httptest.NewRecorder()
		cloud.ServeHTTP(recorded, httptest.NewRequest(method, "/v1/"+name, bytes.NewReader(body)))
		return recorded
	}
	first := send(s.write.Method, s.name, body)
	var operation struct{ Name, Status string }
	location := path.Join(strings.Split(s.name, "/")[:4]...)
	for latest := first; latest.Code == http.StatusOK && json.Unmarshal(latest.Body.Bytes(), &operation) == nil && operation.Status != "DONE"; {
		time.Sleep(time.Millisecond)
		latest = send(http.MethodGet, location+"/operations/"+operation.Name, nil)
	}
	return first.Code, first.Body.String()
}

// ownValue matches the fields whose values are each cloud's own. Only their presence is compared.
var ownValue = regexp.MustCompile(`(?i)(^|\.)(id|etag|\w*(fingerprint|version|time|endpoint|certificate|cidr|cidrBlock|utilization|rangeName|link|urls)|podRange|image|currentNodeCount|status)$`)

// leaves returns a cluster's values by their paths. A list of plain values is one value, in any order.
func leaves(cluster *containerpb.Cluster) map[string]string {
	fields := map[string]string{}
	var walk func(at string, value any)
	walk = func(at string, value any) {
		switch value := value.(type) {
		case object:
			for name, member := range value {
				walk(strings.TrimPrefix(at+"."+name, "."), member)
			}
		case []any:
			var plain []string
			for i, item := range value {
				if text, ok := item.(string); ok {
					plain = append(plain, text)
				} else {
					walk(fmt.Sprintf("%s[%d]", at, i), item)
				}
			}
			if len(plain) > 0 {
				walk(at, strings.Join(slices.Sorted(slices.Values(plain)), " "))
			}
		default:
			fields[at] = fmt.Sprint(value)
			if _, isSwitch := value.(bool); !isSwitch && ownValue.MatchString(at) {
				fields[at] = "set"
			}
		}
	}
	if cluster != nil {
		walk("", withoutSecrets([]byte(protojson.Format(cluster))))
	}
	return fields
}
