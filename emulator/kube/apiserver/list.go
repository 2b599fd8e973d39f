package apiserver

import (
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxPagedLists is how many unfinished lists are kept. A token for an older one has expired.
const maxPagedLists = 64

// pagedList is the snapshot that the pages of one list come from.
type pagedList struct {
	id       int
	resource *Resource
	version  uint64
	items    []Object
}

func (s *Server) list(c call) (*objectList, error) {
	snapshot, offset, err := s.snapshot(c)
	if err != nil {
		return nil, err
	}
	page := &objectList{Items: snapshot.items[offset:]}
	page.SetGroupVersionKind(c.resource.GroupVersion().WithKind(c.resource.Kind + "List"))
	page.Metadata.ResourceVersion = strconv.FormatUint(snapshot.version, 10)
	s.pages = slices.DeleteFunc(s.pages, func(p pagedList) bool { return p.id == snapshot.id })
	if limit, _ := strconv.Atoi(c.query.Get("limit")); limit > 0 && limit < len(page.Items) {
		page.Items = page.Items[:limit]
		page.Metadata.Continue = fmt.Sprintf("%d-%d", snapshot.id, offset+limit)
		s.pages = append(slices.Delete(s.pages, 0, max(0, len(s.pages)+1-maxPagedLists)), snapshot)
	}
	if page.Items == nil {
		page.Items = []Object{}
	}
	return page, nil
}

func (s *Server) snapshot(c call) (snapshot pagedList, offset int, err error) {
	token := c.query.Get("continue")
	if token == "" {
		f, err := parseFilter(c.resource, c.key.Namespace, c.query)
		if err != nil {
			return snapshot, 0, err
		}
		if _, err := s.Store.requestedVersion(c.query.Get("resourceVersion")); err != nil {
			return snapshot, 0, err
		}
		s.pageSerial++
		return pagedList{s.pageSerial, c.resource, s.Store.version, s.Store.find(f)}, 0, nil
	}
	var id int
	if _, err := fmt.Sscanf(token, "%d-%d", &id, &offset); err != nil || offset < 0 {
		return snapshot, 0, apierrors.NewBadRequest("continue key is not valid")
	}
	for _, p := range s.pages {
		if p.id == id && p.resource == c.resource && offset <= len(p.items) {
			return p, offset, nil
		}
	}
	return snapshot, 0, apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result. You can start a new list without the continue parameter.")
}
