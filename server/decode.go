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
	wordBreak  = regexp.MustCompile(`_[a-z]`)
)

// cures holds what to do about a decoder's error, by some of its words.
var cures = []struct {
	words *regexp.Regexp
	cure  string
}{
	{regexp.MustCompile(`google\.protobuf\.Duration|time: .* duration`), `give seconds, such as "300s"`},
	{regexp.MustCompile(`strconv\.ParseBool`), "give true or false"},
	{regexp.MustCompile(`strconv\.ParseInt`), "give a whole number within the field's range"},
	{regexp.MustCompile(`is not a valid value|invalid value for enum field`), "give one of the names in /openapi.json, in capitals"},
	{regexp.MustCompile(`unknown field "(validateOnly|requestId|updateMask|allowMissing|(cluster|nodePool|rollout)Id)"`), "if this call takes it, give it in the URL's query"},
	{regexp.MustCompile(`unknown field "(cluster|nodePool|rollout|fleet)"`), "put its fields in the body itself, with nothing around them"},
	{regexp.MustCompile(`string field value: null$`), "to remove one key, leave it out of the body and name it in updateMask, as in labels.KEY"},
	{regexp.MustCompile(`string field \w+: (-?[0-9]|true$|false$)`), "put it in quotes"},
	{regexp.MustCompile(`unexpected token \[$`), "this is not a list; /openapi.json gives its type"},
	{regexp.MustCompile(`^invalid character|^unexpected (EOF|data)`), "the body must be one JSON object"},
}

// decodeError makes a decoder's error name the field at fault.
func decodeError(err error, body []byte) error {
	message := status.Convert(err).Message()
	for _, c := range cures {
		if c.words.MatchString(message) {
			message += "; " + c.cure
			break
		}
	}
	if match := faultPlace.FindStringSubmatch(message); match != nil {
		line, _ := strconv.Atoi(match[1])
		column, _ := strconv.Atoi(match[2])
		body = bytes.TrimSpace(body)
		return edit.Invalid(pathAt(body, offsetOf(body, line, column)), "%s", message[len(match[0]):])
	}
	if match := faultField.FindStringSubmatch(message); match != nil {
		field := wordBreak.ReplaceAllStringFunc(match[1], func(letters string) string { return strings.ToUpper(letters[1:]) })
		return edit.Invalid(field, "%s", message)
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
