package apiserver

import (
	"net/url"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

const nodeNameField = "spec.nodeName"

// filter is what a list or watch asks for.
type filter struct {
	resource  *Resource
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func parseFilter(r *Resource, namespace string, query url.Values) (filter, error) {
	byLabel, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return filter{}, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return filter{}, apierrors.NewBadRequest(err.Error())
	}
	known := selectableFields(r.blank())
	for _, requirement := range byField.Requirements() {
		if !known.Has(requirement.Field) {
			return filter{}, apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
	}
	return filter{r, namespace, byLabel, byField}, nil
}

func selectableFields(o Object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	switch o := o.(type) {
	case *corev1.Pod:
		set[nodeNameField] = o.Spec.NodeName
		set["status.phase"] = string(o.Status.Phase)
		set["status.podIP"] = o.Status.PodIP
	case *corev1.Node:
		set["spec.unschedulable"] = strconv.FormatBool(o.Spec.Unschedulable)
	case *corev1.Namespace:
		set["status.phase"] = string(o.Status.Phase)
	case *corev1.Service:
		set["spec.type"] = string(o.Spec.Type)
		set["spec.clusterIP"] = o.Spec.ClusterIP
	case *corev1.Event:
		about := o.InvolvedObject
		set["involvedObject.kind"] = about.Kind
		set["involvedObject.uid"] = string(about.UID)
		set["involvedObject.namespace"] = about.Namespace
		set["involvedObject.name"] = about.Name
		set["reason"] = o.Reason
		set["type"] = o.Type
	}
	return set
}

func (f filter) matches(o Object) bool {
	return o != nil && (f.namespace == "" || f.namespace == o.GetNamespace()) &&
		f.labels.Matches(labels.Set(o.GetLabels())) && (f.fields.Empty() || f.fields.Matches(selectableFields(o)))
}

// ExactLabels returns each "name=value" that an object must carry to match a selector.
func ExactLabels(selector labels.Selector) []string {
	var exact []string
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, ok := selector.RequiresExactMatch(requirement.Key()); ok {
			exact = append(exact, requirement.Key()+"="+value)
		}
	}
	return exact
}

func (s *Store) find(f filter) []Object {
	var found []Object
	objects := s.table(f.resource).objects
	keep := func(o Object) {
		if f.matches(o) {
			found = append(found, o)
		}
	}
	if keys, ok := s.narrowest(f); ok {
		for key := range keys {
			keep(objects[key])
		}
	} else {
		for _, o := range objects {
			keep(o)
		}
	}
	return sorted(found)
}

// narrowest returns the smallest index entry that holds every match, if there is one.
func (s *Store) narrowest(f filter) (keys map[Key]bool, ok bool) {
	if f.resource != Pods {
		return nil, false
	}
	entries := ExactLabels(f.labels)
	if node, exact := f.fields.RequiresExactMatch(nodeNameField); exact {
		entries = append(entries, node)
	}
	for _, entry := range entries {
		if !ok || len(s.podIndex[entry]) < len(keys) {
			keys = s.podIndex[entry]
			ok = true
		}
	}
	return keys, ok
}
