package main

import (
	"fmt"
	"regexp"
	"strings"
)

type operation struct {
	OperationID, Summary, Description string
	Parameters                        []struct {
		Name, In string
		Required bool
		Schema   *schema
	}
	RequestBody *body
	Responses   map[string]*body
}

type body struct {
	Content map[string]struct{ Schema *schema }
}

func (b *body) schema() *schema {
	if b != nil {
		for _, content := range b.Content {
			return content.Schema
		}
	}
	return nil
}

const methodsHeader = `
from collections.abc import Iterator
from typing import Any, Literal, cast

from . import models
from ._transport import Transport


class Methods(Transport):
    """One method for each of the API's."""
`

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func snake(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(strings.ReplaceAll(name, ".", "_"), "${1}_$2"))
}

// methods take a resource's whole name, so a method's routes for pools and for clusters become one.
func methods(api document) string {
	byName := map[string]string{}
	for _, route := range sortedKeys(api.Paths) {
		for verb, op := range api.Paths[route] {
			name := snake(strings.TrimSuffix(op.OperationID, "OnCluster"))
			byName[name] = op.python(name, strings.ToUpper(verb), strings.TrimPrefix(route, "/v1/"))
		}
	}
	text := methodsHeader
	for _, name := range sortedKeys(byName) {
		text += byName[name]
	}
	return text
}

func (op operation) python(name, verb, route string) string {
	signature := []string{"self"}
	target := fmt.Sprintf("%q", route)
	if end := strings.LastIndex(route, "}") + 1; end > 0 {
		argument := "name"
		rest := route[end:]
		if strings.HasPrefix(rest, "/") {
			argument = "parent"
		}
		signature = append(signature, argument+": str")
		target = fmt.Sprintf(`f"{self._escape(%s)}%s"`, argument, rest)
	}
	keywords, query, content := op.arguments()
	if s := op.RequestBody.schema(); s != nil && s.Ref != "" {
		signature = append(signature, "body: "+s.python("models."))
		content = "body"
	}
	if len(keywords) > 0 {
		signature = append(append(signature, "*"), keywords...)
	}
	result := op.Responses["200"].schema().python("models.")
	send := "_call"
	if strings.HasSuffix(route, ":watch") {
		result = "Iterator[models.Event]"
		send = "_stream"
	}
	summary := strings.Join(strings.Fields(op.Summary+" "+op.Description), " ")
	return fmt.Sprintf("\n    def %s(%s) -> %s:\n        %q\n        return cast(%q, self.%s(%q, %s, {%s}, %s))\n",
		name, strings.Join(signature, ", "), result, summary, result, send, verb, target, strings.Join(query, ", "), content)
}

// arguments makes keyword arguments of the query's parameters, and of the fields of a body that is no model.
func (op operation) arguments() (keywords, query []string, content string) {
	add := func(field string, s *schema, required bool) string {
		keyword := snake(field) + ": " + s.python("models.")
		if !required {
			keyword += " | None = None"
		}
		keywords = append(keywords, keyword)
		return fmt.Sprintf("%q: %s", field, snake(field))
	}
	for _, p := range op.Parameters {
		if p.In == "query" {
			query = append(query, add(p.Name, p.Schema, p.Required))
		}
	}
	s := op.RequestBody.schema()
	if s == nil {
		return keywords, query, "None"
	}
	var fields []string
	for _, field := range sortedKeys(s.Properties) {
		fields = append(fields, add(field, s.Properties[field], false))
	}
	return keywords, query, "self._given({" + strings.Join(fields, ", ") + "})"
}
