// Package recordings reads recorded Google Cloud traffic for tests. The addresses in it belong to
// deleted resources and must never be dialled.
package recordings

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/windlass/windlass/internal/testenv"
)

// The values that stand in the recordings' placeholders.
const (
	Project       = "example-project"
	ProjectNumber = "123456789"
	UniqueID      = "x1y2z3"
	Operation     = "operation-1711974896123-00000000-0000-4000-8000-000000000000"
)

// Exchange is one request and its answer. An absent body is empty.
type Exchange struct {
	Method   string
	URL      string
	Request  []byte
	Status   int
	Response []byte
}

var (
	placeholders = strings.NewReplacer(
		"${projectId}", Project, "${projectNumber}", ProjectNumber, "${uniqueId}", UniqueID,
		"${operationID}", Operation, "${kccVersion}", "1.0.0",
		"${publicEndpointIPV4}", "192.0.2.1", "${privateEndpointIPV4}", "192.0.2.2",
		`"000000000000000000000"`, `"1000"`,
	)
	// The other placeholders stand for a number in an ID field, and for a name everywhere else.
	numericID  = regexp.MustCompile(`("(?:id|targetId)": ")\$\{\w+ID\}"`)
	namedID    = regexp.MustCompile(`\$\{(\w+)ID\}`)
	statusLine = regexp.MustCompile(`(?m)^(\d{3}) [A-Z].*$`)
)

// Files returns the names of all recordings.
func Files(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "recordings"), "*.log"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no recordings found (error: %v)", err)
	}
	for i, path := range paths {
		paths[i] = filepath.Base(path)
	}
	return paths
}

// Load returns the exchanges of one recording in order, those of every API included.
func Load(t testing.TB, file string) []Exchange {
	t.Helper()
	data, err := os.ReadFile(testenv.Shared(t, filepath.Join("recordings", file)))
	if err != nil {
		t.Fatal(err)
	}
	parse := parseLog
	if strings.HasPrefix(string(data), "---\nversion:") {
		parse = parseCassette
	}
	exchanges, err := parse(string(data))
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return exchanges
}

func parseLog(text string) ([]Exchange, error) {
	text = placeholders.Replace(numericID.ReplaceAllString(text, `${1}1000"`))
	text = namedID.ReplaceAllStringFunc(text, func(placeholder string) string {
		return strings.ToLower(namedID.FindStringSubmatch(placeholder)[1]) + "-" + UniqueID
	})
	var exchanges []Exchange
	for block := range strings.SplitSeq(text, "\n---\n") {
		block = strings.TrimSpace(block)
		at := statusLine.FindStringSubmatchIndex(block)
		if at == nil {
			return nil, fmt.Errorf("exchange %d has no status line", len(exchanges))
		}
		status, _ := strconv.Atoi(block[at[2]:at[3]]) // three digits always parse
		first, _, _ := strings.Cut(block, "\n")
		method, url, _ := strings.Cut(first, " ")
		exchanges = append(exchanges, Exchange{method, url, body(block[:at[0]]), status, body(block[at[0]:])})
	}
	return exchanges, nil
}

// body returns what follows the headers of a message.
func body(message string) []byte {
	_, text, _ := strings.Cut(message, "\n\n")
	return []byte(strings.TrimSpace(text))
}

func parseCassette(text string) ([]Exchange, error) {
	var cassette struct {
		Interactions []struct {
			Request  struct{ Method, URL, Body string }
			Response struct {
				Code int
				Body string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(text), &cassette); err != nil {
		return nil, err
	}
	var exchanges []Exchange
	for _, i := range cassette.Interactions {
		// The recorder replaced the bodies of errors with these words.
		response := strings.TrimPrefix(i.Response.Body, "fake error message")
		exchanges = append(exchanges, Exchange{i.Request.Method, i.Request.URL, []byte(i.Request.Body), i.Response.Code, []byte(response)})
	}
	return exchanges, nil
}
