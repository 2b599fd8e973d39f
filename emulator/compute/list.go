package compute

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const largestPage = 500

var comparison = regexp.MustCompile(`^\(?\s*(\w+)\s*(=|!=| eq | ne )\s*["']?([^"'\s]*?)["']?\s*\)?$`)

func (a *API) list(k *kind, at address, query url.Values) (proto.Message, error) {
	matches, err := parseFilter(k, query.Get("filter"))
	if err != nil {
		return nil, err
	}
	aggregated := at.scope == "aggregated"
	all := a.byProject[projectKind{at.project, at.collection}]
	paths := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(path string) bool {
		return !aggregated && all[path].at.scope != at.scope || !matches(all[path].value)
	})
	paths, token, err := page(paths, query)
	if err != nil {
		return nil, err
	}
	reply := blank(k.list)
	if aggregated {
		reply = blank(k.aggregated)
	}
	setKind(reply)
	if token != "" {
		set(reply, "nextPageToken", token)
	}
	for _, path := range paths {
		items := reply.ProtoReflect().Mutable(field(reply, "items"))
		if aggregated {
			scoped := items.Map().Mutable(protoreflect.ValueOf(all[path].at.scope).MapKey()).Message()
			items = scoped.Mutable(field(scoped.Interface(), at.collection))
		}
		items.List().Append(protoreflect.ValueOf(a.view(all[path]).ProtoReflect()))
	}
	return reply, nil
}

// page returns the keys that a request asks for, in order, and the token of the next page.
func page(keys []string, query url.Values) (onPage []string, next string, err error) {
	size, err := strconv.Atoi(cmp.Or(query.Get("maxResults"), "0"))
	if err != nil || size < 0 {
		return nil, "", invalidField("maxResults", query.Get("maxResults"), "Must be from 0 to 500.")
	}
	size = min(cmp.Or(size, largestPage), largestPage)
	first, err := base64.RawURLEncoding.DecodeString(query.Get("pageToken"))
	if err != nil {
		return nil, "", invalidField("pageToken", query.Get("pageToken"), "Supply the nextPageToken of an earlier call.")
	}
	slices.Sort(keys)
	start, _ := slices.BinarySearch(keys, string(first))
	keys = keys[start:]
	if len(keys) > size {
		return keys[:size], base64.RawURLEncoding.EncodeToString([]byte(keys[size])), nil
	}
	return keys, "", nil
}

// parseFilter takes one comparison of a top-level field, and refuses what it would get wrong.
func parseFilter(k *kind, filter string) (func(proto.Message) bool, error) {
	if filter == "" {
		return func(proto.Message) bool { return true }, nil
	}
	parts := comparison.FindStringSubmatch(filter)
	if parts == nil || field(k.item, parts[1]) == nil {
		return nil, invalidField("filter", filter, "The emulator takes one comparison of a top-level field, by =, !=, eq or ne.")
	}
	name := parts[1]
	operator := parts[2]
	pattern := parts[3]
	if operator == "=" || operator == "!=" {
		pattern = regexp.QuoteMeta(pattern)
	}
	wanted, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, invalidField("filter", filter, "Invalid list filter expression.")
	}
	return func(m proto.Message) bool {
		return wanted.MatchString(text(m, name)) == (operator == "=" || operator == " eq ")
	}, nil
}
