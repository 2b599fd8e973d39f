package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
)

// Set writes one field of a message from PATH=VALUE. The value is read as it would be in a manifest.
func Set(message proto.Message, assignment string) error {
	path, text, _ := strings.Cut(assignment, "=")
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
		return fmt.Errorf("--set %.80q: write PATH=VALUE, with the value in YAML", assignment)
	}
	node := document.Content[0]
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		node = &yaml.Node{Kind: yaml.MappingNode, Line: 1, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Line: 1, Value: key}, node}}
	}
	field := message.ProtoReflect().New()
	d := &decoder{file: "--set", fileBudget: maxFileSize, resourceBudget: maxResourceSize, root: field.Descriptor()}
	d.fields(d.entries(node, "", foldName, 0), field, "")
	proto.Merge(message, field.Interface())
	return errors.Join(d.problems...)
}
