// Package dashboard serves the web pages that show the fleet. They hold no data: the browser reads
// the API with its user's token.
package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// policy lets the pages load only their own files, and makes the browser refuse to turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the dashboard at the root path.
func Handler() http.Handler {
	mux := http.NewServeMux()
	names, _ := fs.Glob(static, "static/*") // the pattern is valid, and embedded files can be read
	for _, name := range names {
		content, _ := static.ReadFile(name)
		route := strings.Replace(path.Base(name), "index.html", "{$}", 1)
		mux.Handle("GET /"+route, file(name, string(content)))
	}
	return mux
}

func file(name, content string) http.HandlerFunc {
	etag := fmt.Sprintf(`"%.12x"`, sha256.Sum256([]byte(content)))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Referrer-Policy", "no-referrer")
		// The browser asks each time, so an upgrade never leaves it with a mix of old and new modules.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", etag)
		http.ServeContent(w, r, name, time.Time{}, strings.NewReader(content))
	}
}
