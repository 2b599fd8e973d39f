// Command openapi finishes the first generated OpenAPI document, in place, and moves the others into it.
//
// The generator names path parameters after request fields (name, name_1, cluster.name_2), and so
// lists some paths twice, which OpenAPI forbids. This names each after its collection.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"regexp"
	"strings"
)

type object = map[string]any

var parameter = regexp.MustCompile(`(\w+)s/\{([^}]+)\}`)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: openapi FILE...")
	}
	if err := finish(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func read(file string) (document object, err error) {
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	return document, err
}

func schemas(document object) object { return document["components"].(object)["schemas"].(object) }

func finish(file string, others []string) error {
	document, err := read(file)
	if err != nil {
		return err
	}
	for _, other := range others {
		more, err := read(other)
		if err := cmp.Or(err, os.Remove(other)); err != nil {
			return err
		}
		maps.Copy(document["paths"].(object), more["paths"].(object))
		maps.Copy(schemas(document), schemas(more))
		document["tags"] = append(document["tags"].([]any), more["tags"].([]any)...)
	}
	paths := map[string]object{}
	for template, methods := range document["paths"].(object) {
		path := parameter.ReplaceAllString(template, "${1}s/{$1}")
		if paths[path] == nil {
			paths[path] = object{}
		}
		for method, operation := range methods.(object) {
			if paths[path][method] != nil {
				return fmt.Errorf("%s %s is bound twice", method, path)
			}
			rename(template, operation.(object))
			paths[path][method] = operation
		}
	}
	document["paths"] = paths
	document["info"] = object{"title": "Windlass", "version": "v1"}
	document["components"].(object)["securitySchemes"] = object{"bearer": object{"type": "http", "scheme": "bearer"}}
	document["security"] = []object{{"bearer": []string{}}}
	data, err := json.MarshalIndent(document, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

// rename names an operation's path parameters, and the second binding of a method, which is for clusters.
func rename(template string, operation object) {
	_, id, _ := strings.Cut(operation["operationId"].(string), "Service_")
	operation["operationId"] = strings.Replace(id, "_1", "OnCluster", 1)
	parameters, _ := operation["parameters"].([]any)
	for _, match := range parameter.FindAllStringSubmatch(template, -1) {
		for _, entry := range parameters {
			if p := entry.(object); p["in"] == "path" && p["name"] == match[2] {
				p["name"] = match[1]
				p["description"] = "The " + match[1] + "'s ID."
			}
		}
	}
}
