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
				compared := 0
				fingerprint := ""
				for exchange := range strings.SplitSeq(log, "\n---\n") {
					words := strings.Fields(exchange)
					if strings.Contains(words[1], "/operations/") {
						time.Sleep(time.Second) // The recordings keep only the poll that found it done.
						continue
					}
					if !strings.Contains(words[1], "/compute/") {
						continue
					}
					at := statusLine.FindStringSubmatchIndex(exchange)
					if words[0] == "DELETE" && exchange[at[2]:at[3]] == "200" {
						time.Sleep(time.Second) // The recorded client retried until earlier deletes had ended.
					}
					body := strings.ReplaceAll(jsonIn(exchange[:at[0]]), "abcdef0123A=", fingerprint)
					reply := httptest.NewRecorder()
					api.ServeHTTP(reply, httptest.NewRequest(words[0], words[1], strings.NewReader(body)))

					var got, want map[string]any
					check(t, json.Unmarshal(projectNumber.ReplaceAll(reply.Body.Bytes(), []byte("PROJECT:1")), &got))
					check(t, json.Unmarshal([]byte(jsonIn(exchange[at[1]:])), &want))
					fingerprint, _ = got["fingerprint"].(string)
					diff := cmp.Diff(want, got, ignoreVarying(want))
					if code := exchange[at[2]:at[3]]; strconv.Itoa(reply.Code) != code || diff != "" {
						t.Errorf("%s %s: got %d, want %s\n%s", words[0], words[1], reply.Code, code, diff)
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

// ignoreVarying leaves out what the recordings replace by stand-ins, and a URL map's quota usage.
func ignoreVarying(want map[string]any) cmp.Option {
	return cmpopts.IgnoreMapEntries(func(key string, _ any) bool {
		switch key {
		case "id", "targetId", "fingerprint", "creationTimestamp", "insertTime", "startTime":
			return true
		case "name", "selfLink":
			return want["kind"] == "compute#operation"
		}
		return key == "status" && want["kind"] == "compute#urlMap"
	})
}
