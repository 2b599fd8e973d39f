package recordings

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEveryExchangeIsCompleteJSON(t *testing.T) {
	for _, file := range Files(t) {
		for i, e := range Load(t, file) {
			if !strings.HasPrefix(e.URL, "https://") || strings.Contains(e.URL, "${") || e.Status < 200 {
				t.Errorf("%s #%d: %s %s gave %d", file, i, e.Method, e.URL, e.Status)
			}
			for _, body := range [][]byte{e.Request, e.Response} {
				if len(body) > 0 && !json.Valid(body) || strings.Contains(string(body), "${") {
					t.Errorf("%s #%d: bad body %.100s", file, i, body)
				}
			}
		}
	}
}
