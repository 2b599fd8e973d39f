package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

func isJSON(text []byte) bool {
	for parser := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := parser.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// eachJSONValue turns a series of valid JSON values into YAML's trees, which keep lines and order.
func eachJSONValue(text []byte, visit func(*yaml.Node)) error {
	parser := json.NewDecoder(bytes.NewReader(text))
	parser.UseNumber()
	var open []*yaml.Node
	var start int64
	var inList bool
	for line, offset := 1, int64(0); ; offset = parser.InputOffset() {
		token, err := parser.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(open) == 0 {
			start = offset
		} else if parser.InputOffset()-start > maxDocumentSize {
			return errLargeValue
		}
		line += bytes.Count(text[offset:parser.InputOffset()], []byte("\n"))
		if len(open) == 0 && (token == json.Delim('[') && !inList || token == json.Delim(']')) {
			// The items of a list of declarations are taken one by one, so its length costs no memory.
			inList = !inList
			continue
		}
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token {
		case json.Delim('{'):
			node.Kind = yaml.MappingNode
			open = append(open, node)
			continue
		case json.Delim('['):
			node.Kind = yaml.SequenceNode
			open = append(open, node)
			continue
		case json.Delim('}'), json.Delim(']'):
			node = open[len(open)-1]
			open = open[:len(open)-1]
		case nil:
			node.Value = "null"
		default:
			node.Value = fmt.Sprint(token)
			if _, ok := token.(string); ok {
				node.Tag = "!!str"
			}
		}
		if len(open) == 0 {
			visit(node)
		} else {
			parent := open[len(open)-1]
			parent.Content = append(parent.Content, node)
		}
	}
}
