// Command openapi finishes the generated OpenAPI document, in place.
//
// The generator names path parameters after request fields (name, name_1, cluster.name_2), and so
// lists some paths twice, which OpenAPI forbids. This names each after its collection.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
)

type object = map[string]any

var parameter = regexp.MustCompile(`(\w+)s/\{([^}]+)\}`)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: openapi FILE")
	}
	if err := finish(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func finish(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var document object
	if err := json.Unmarshal(data, &document); err != nil {
		return err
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
	if data, err = json.MarshalIndent(document, "", " "); err != nil {
		return err
	}
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

// rename names an operation's path parameters, and the second binding of a method, which is for clusters.
func rename(template string, operation object) {
	id := strings.TrimPrefix(operation["operationId"].(string), "FleetService_")
	operation["operationId"] = strings.Replace(id, "_1", "OnCluster", 1)
	parameters, _ := operation["parameters"].([]any)
	for _, match := range parameter.FindAllStringSubmatch(template, -1) {
		for _, entry := range parameters {
			if p := entry.(object); p["in"] == "path" && p["name"] == match[2] {
				p["name"], p["description"] = match[1], "The "+match[1]+"'s ID."
			}
		}
	}
}
