package compute_test

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/internal/testenv"
)

var (
	statusLine    = regexp.MustCompile(`(?m)^(\d{3}) [A-Z].*$`)
	projectNumber = regexp.MustCompile(`PROJECT:\d+`)
	placeholders  = strings.NewReplacer("${projectId}", "rec", "${projectNumber}", "1", "${healthCheckID}", "check",
		"${backendServiceID}", "service", "${backendBucketID}", "bucket", "${urlMapID}", "map", "/compute/beta/", "/compute/v1/")
)

func jsonIn(text string) string {
	if i := strings.Index("\n"+text, "\n{"); i >= 0 {
		return text[i:]
	}
	return ""
}

func TestRecordingsReplay(t *testing.T) {
	for _, name := range []string{"backend-service-global-in-use.log", "backend-service-regional-in-use.log"} {
		log := placeholders.Replace(string(must(os.ReadFile(testenv.Shared(t, "recordings/"+name)))))
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, api *compute.API) {
				r := replay{t: t, api: api}
				compared := 0
				for exchange := range strings.SplitSeq(log, "\n---\n") {
					if url := strings.Fields(exchange)[1]; !strings.Contains(url, "/compute/") || strings.Contains(url, "/operations/") {
						continue
					}
					// The recordings leave out waiting, so an answer may be due only once operations have ended.
					if r.difference(exchange) != "" {
						time.Sleep(time.Second)
						if diff := r.difference(exchange); diff != "" {
							t.Errorf("%s\n%s", strings.Fields(exchange)[:2], diff)
						}
					}
					compared++
				}
				if compared < 20 {
					t.Errorf("only %d exchanges were compared", compared)
				}
			})
		})
	}
}

type replay struct {
	t           *testing.T
	api         *compute.API
	fingerprint string
}

// difference sends a recorded request, and compares the answer with the recorded one.
func (r *replay) difference(exchange string) string {
	words, at := strings.Fields(exchange), statusLine.FindStringSubmatchIndex(exchange)
	body := strings.ReplaceAll(jsonIn(exchange[:at[0]]), "abcdef0123A=", r.fingerprint)
	reply := httptest.NewRecorder()
	r.api.ServeHTTP(reply, httptest.NewRequest(words[0], words[1], strings.NewReader(body)))

	var got, want map[string]any
	check(r.t, json.Unmarshal(projectNumber.ReplaceAll(reply.Body.Bytes(), []byte("PROJECT:1")), &got))
	check(r.t, json.Unmarshal([]byte(jsonIn(exchange[at[1]:])), &want))
	if fingerprint, ok := got["fingerprint"].(string); ok {
		r.fingerprint = fingerprint
	}
	return cmp.Diff(exchange[at[2]:at[3]], strconv.Itoa(reply.Code)) + cmp.Diff(want, got, ignoreVarying(want))
}

// ignoreVarying leaves out what the recordings replace by stand-ins, and what the emulator's minimal
// URL maps lack: quota usage, and zero values filled in.
func ignoreVarying(want map[string]any) cmp.Option {
	return cmpopts.IgnoreMapEntries(func(key string, value any) bool {
		switch key {
		case "id", "targetId", "fingerprint", "creationTimestamp", "insertTime", "startTime":
			return true
		case "name", "selfLink":
			return want["kind"] == "compute#operation"
		}
		return want["kind"] == "compute#urlMap" && (key == "status" || value == "" || value == 0.0)
	})
}
