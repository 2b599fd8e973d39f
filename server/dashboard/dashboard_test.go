package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func serve(method, path, etag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(response, request)
	return response
}

func TestFiles(t *testing.T) {
	for path, kind := range map[string]string{"/": "text/html", "/main.js": "text/javascript", "/style.css": "text/css", "/icon.svg": "image/svg+xml"} {
		response := serve(http.MethodGet, path, "")
		header := response.Header()
		if response.Code != http.StatusOK || !strings.HasPrefix(header.Get("Content-Type"), kind) || header.Get("Content-Security-Policy") != policy {
			t.Errorf("%s gave %d with %v", path, response.Code, header)
		}
		if code := serve(http.MethodGet, path, header.Get("ETag")).Code; code != http.StatusNotModified {
			t.Errorf("%s gave %d for its own etag", path, code)
		}
	}
	if code := serve(http.MethodGet, "/clusters", "").Code; code != http.StatusNotFound {
		t.Errorf("an unknown path gave %d", code)
	}
	if code := serve(http.MethodPost, "/", "").Code; code != http.StatusMethodNotAllowed {
		t.Errorf("a POST gave %d", code)
	}
}
