package server

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/status"

	"github.com/windlass/windlass/edit"
)

var (
	// protojson says where a fault is, and the query parser says in which field.
	faultPlace = regexp.MustCompile(`^proto:.(?:syntax error )?\(line (\d+):(\d+)\): `)
	faultField = regexp.MustCompile(`^(?:parsing|duplicate) field "([^"]*)"`)
)

// decodeError makes a decoder's error name the field at fault.
func decodeError(err error, body []byte) error {
	message := status.Convert(err).Message()
	if strings.Contains(message, "google.protobuf.Duration") {
		message += `; give seconds, such as "300s"`
	}
	if match := faultPlace.FindStringSubmatch(message); match != nil {
		line, _ := strconv.Atoi(match[1])
		column, _ := strconv.Atoi(match[2])
		body = bytes.TrimSpace(body)
		return edit.Invalid(pathAt(body, offsetOf(body, line, column)), "%s", message[len(match[0]):])
	}
	if match := faultField.FindStringSubmatch(message); match != nil {
		return edit.Invalid(match[1], "%s", message)
	}
	return edit.Invalid("", "the request cannot be read: %s", message)
}

// offsetOf finds a line, and a column in runes, both counted from 1.
func offsetOf(text []byte, line, column int) (offset int) {
	for range line - 1 {
		offset += bytes.IndexByte(text[offset:], '\n') + 1
	}
	for range column - 1 {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return offset
}

// pathAt returns the path of the key or value at an offset in a JSON text.
func pathAt(text []byte, offset int) string {
	type level struct {
		object bool
		// tokens counts the keys and values so far, and step names the last.
		tokens int
		step   string
	}
	open := []level{{}}
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.InputOffset() <= int64(offset); {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		last := &open[len(open)-1]
		if key, _ := token.(string); !last.object {
			last.step = "[" + strconv.Itoa(last.tokens) + "]"
		} else if last.tokens%2 == 0 {
			last.step = "." + key
		}
		last.tokens++
		if _, opens := token.(json.Delim); opens {
			open = append(open, level{object: token == json.Delim('{')})
		}
	}
	var path strings.Builder
	for _, l := range open[1:] {
		path.WriteString(l.step)
	}
	return strings.TrimPrefix(path.String(), ".")
}
