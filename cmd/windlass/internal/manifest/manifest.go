// Package manifest reads and writes the YAML and JSON files in which people declare clusters and
// pools. The API's descriptors say what type each value has, so YAML never gets to guess.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	// maxFileSize bounds a file, and also what its aliases expand to.
	maxFileSize = 64 << 20
	maxErrors   = 20
)

// Resource is a *windlassv1.Cluster, a *windlassv1.NodePool, or of a provider's own kind.
type Resource interface {
	proto.Message
	GetName() string
	GetEtag() string
	GetCreateTime() *timestamppb.Timestamp
	GetUpdateTime() *timestamppb.Timestamp
	GetReconciling() bool
}

// Document is one declaration. Pools written inside a cluster become documents of their own.
type Document struct {
	Resource
	// Position is the file and line where it starts.
	Position string
}

// Load reads files, folders with all that is below them, and standard input for "-". It returns
// nothing if any of them has an error.
func Load(paths []string, stdin io.Reader) ([]Document, error) {
	files, err := findFiles(paths)
	if err != nil {
		return nil, err
	}
	var documents []Document
	var problems []error
	for i, file := range files {
		read, err := loadFile(file, stdin)
		documents = append(documents, read...)
		if err != nil {
			problems = append(problems, err)
		}
		if left := len(files) - i - 1; len(problems) == maxErrors && left > 0 {
			problems = append(problems, fmt.Errorf("more errors may follow, as %d of the files were not read: mend those above first", left))
			break
		}
	}
	if err := errors.Join(append(problems, checkUnique(documents))...); err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("no cluster or pool is declared in %s", strings.Join(paths, ", "))
	}
	return documents, nil
}

func findFiles(paths []string) (files []string, err error) {
	seen := map[string]bool{}
	add := func(path string) {
		path = filepath.Clean(path)
		if !seen[path] {
			seen[path] = true
			files = append(files, path)
		}
	}
	for _, root := range paths {
		if info, err := os.Stat(root); root == "-" || err != nil || !info.IsDir() {
			add(root)
			continue
		}
		err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case path != "." && strings.HasPrefix(entry.Name(), "."):
				if entry.IsDir() {
					return fs.SkipDir
				}
			case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
				add(filepath.Join(root, path))
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", root, err)
		}
	}
	return files, nil
}

func loadFile(path string, stdin io.Reader) ([]Document, error) {
	if path == "-" {
		return Read("stdin", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Read(path, file)
}

func checkUnique(documents []Document) error {
	var problems []error
	first := make(map[string]string, len(documents))
	for _, d := range documents {
		if position, ok := first[d.GetName()]; !ok {
			first[d.GetName()] = d.Position
		} else {
			problems = append(problems, fmt.Errorf("%s: %s is already declared at %s: keep one", d.Position, d.GetName(), position))
		}
		if len(problems) > maxErrors {
			problems[maxErrors] = errors.New("more resources are declared twice: mend those above first")
			break
		}
	}
	return errors.Join(problems...)
}

// Read reads one file's declarations. The name is for messages.
func Read(name string, r io.Reader) ([]Document, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(text) > maxFileSize:
		return nil, fmt.Errorf("%s: larger than %d MiB: split it", name, maxFileSize>>20)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s: not UTF-8 text: save it as UTF-8", name)
	}
	d := &decoder{file: name, fileBudget: maxFileSize}
	// YAML allows a byte order mark before each document, as cat leaves them, and the parser does not.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	if err := eachDocument(text, d.document); err != nil {
		d.problems = append(d.problems, fmt.Errorf("%s: %s%s", name, strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(text)))
	}
	if len(d.problems) > 0 {
		return nil, errors.Join(d.problems...)
	}
	return d.documents, nil
}

// pastedText holds what often breaks a pasted manifest, and which the parser's messages do not name.
var pastedText = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^\s*?//`), "is a // comment: start comments with #"},
	{regexp.MustCompile(`\x{a0}`), "holds a no-break space: use a plain one"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab: use spaces"},
}

func likelyCause(text []byte) string {
	for _, p := range pastedText {
		if at := p.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf(" (line %d %s)", 1+bytes.Count(text[:at[1]], []byte("\n")), p.cause)
		}
	}
	return ""
}

// eachDocument parses JSON as JSON, since YAML takes neither a series of objects nor every escape.
func eachDocument(text []byte, visit func(*yaml.Node)) error {
	if isJSON(text) {
		return eachJSONValue(text, visit)
	}
	return eachYAMLDocument(bytes.NewReader(text), visit)
}
