package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func (s *Server) read(c call) (Object, error) {
	o := s.Store.Lookup(c.resource, c.key)
	if o == nil {
		return nil, apierrors.NewNotFound(c.resource.GroupResource(), c.key.Name)
	}
	return c.view(o), nil
}

// view returns an object as the call's subresource shows it.
func (c call) view(o Object) Object {
	if c.subresource != "scale" {
		return o
	}
	spec := part(o, "Spec")
	return &autoscalingv1.Scale{
		TypeMeta: metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "Scale"},
		ObjectMeta: metav1.ObjectMeta{Name: o.GetName(), Namespace: o.GetNamespace(), UID: o.GetUID(),
			ResourceVersion: o.GetResourceVersion(), CreationTimestamp: o.GetCreationTimestamp()},
		Spec: autoscalingv1.ScaleSpec{Replicas: int32(spec.FieldByName("Replicas").Elem().Int())},
		Status: autoscalingv1.ScaleStatus{
			Replicas: int32(part(o, "Status").FieldByName("Replicas").Int()),
			Selector: metav1.FormatLabelSelector(spec.FieldByName("Selector").Interface().(*metav1.LabelSelector)),
		},
	}
}

// decodeAt reads a body that must agree with the call's path.
func (c call) decodeAt(body []byte, into Object) error {
	if err := decode(body, into); err != nil {
		return err
	}
	if c.key.Name != "" && into.GetName() != c.key.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", into.GetName(), c.key.Name))
	}
	if c.resource.namespaced && cmp.Or(into.GetNamespace(), c.key.Namespace) != c.key.Namespace {
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	into.SetNamespace(c.key.Namespace)
	return nil
}

func (s *Server) create(c call, body []byte) (Object, error) {
	o := c.resource.blank()
	if err := c.decodeAt(body, o); err != nil {
		return nil, err
	}
	if status := part(o, "Status"); status.IsValid() && c.resource != Nodes { // A node registers with its status.
		status.SetZero()
	}
	return o, s.Store.create(o, c.dryRun())
}

func (s *Server) replace(c call, body []byte) (Object, error) {
	o := c.resource.blank()
	if c.subresource == "scale" {
		var scale autoscalingv1.Scale
		_, missing := s.read(c)
		if err := cmp.Or(missing, c.decodeAt(body, &scale)); err != nil {
			return nil, err
		}
		o = Edit(s.Store.Lookup(c.resource, c.key))
		o.SetResourceVersion(scale.ResourceVersion)
		o.SetUID(scale.UID)
		part(o, "Spec").FieldByName("Replicas").Set(reflect.ValueOf(&scale.Spec.Replicas))
	} else if err := c.decodeAt(body, o); err != nil {
		return nil, err
	}
	if err := s.Store.update(o, c.subresource == "status", c.dryRun()); err != nil {
		return nil, err
	}
	return c.view(o), nil
}

func (s *Server) patch(c call) (Object, int, error) {
	patchType := types.PatchType(c.mediaType)
	patch := c.body
	current, err := s.read(c)
	if patchType == types.ApplyYAMLPatchType {
		// Server-side apply is create or merge: no field has an owner, so none conflicts or is pruned.
		patchType = types.StrategicMergePatchType
		if c.query.Get("fieldManager") == "" {
			return nil, 0, apierrors.NewBadRequest("fieldManager is required for apply patch")
		}
		var unreadable error
		patch, unreadable = yaml.ToJSON(patch)
		if unreadable != nil {
			return nil, 0, apierrors.NewBadRequest(unreadable.Error())
		}
		if err != nil && c.subresource == "" {
			created, err := s.create(c, patch)
			return created, http.StatusCreated, err
		}
	}
	if err != nil {
		return nil, 0, err
	}
	patched, err := applyPatch(patchType, current, patch)
	if err != nil {
		return nil, 0, err
	}
	if err := checkPatchedUID(c.resource, current, patched); err != nil {
		return nil, 0, err
	}
	updated, err := s.replace(c, patched)
	return updated, http.StatusOK, err
}

// checkPatchedUID refuses a patch that was meant for an earlier object of the same name. Unlike an
// update, which gets a conflict, it is refused as invalid.
func checkPatchedUID(r *Resource, current Object, patched []byte) error {
	var result metav1.PartialObjectMetadata
	if err := decode(patched, &result); err != nil {
		return err
	}
	if result.UID == "" || result.UID == current.GetUID() {
		return nil
	}
	problem := field.Invalid(field.NewPath("metadata", "uid"), result.UID, validation.FieldImmutableErrorMsg)
	return apierrors.NewInvalid(r.GroupKind(), current.GetName(), field.ErrorList{problem})
}

func applyPatch(patchType types.PatchType, current Object, patch []byte) ([]byte, error) {
	document, err := json.Marshal(current)
	if err != nil {
		return nil, err
	}
	switch patchType {
	case types.MergePatchType:
		document, err = jsonpatch.MergePatch(document, patch)
	case types.StrategicMergePatchType:
		document, err = strategicpatch.StrategicMergePatch(document, patch, current)
	case types.JSONPatchType:
		var steps jsonpatch.Patch
		steps, err = jsonpatch.DecodePatch(patch)
		if err != nil {
			break
		}
		document, err = steps.Apply(document)
		if err != nil {
			return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
		}
	default:
		return nil, unsupportedMediaType(string(patchType))
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return document, nil
}

func (s *Server) delete(c call) (typedValue, error) {
	options := metav1.DeleteOptions{DryRun: c.query["dryRun"]}
	if grace, err := strconv.ParseInt(c.query.Get("gracePeriodSeconds"), 10, 64); err == nil {
		options.GracePeriodSeconds = &grace
	}
	if len(c.body) > 0 {
		if err := decode(c.body, &options); err != nil {
			return nil, err
		}
	}
	if err := s.Store.Delete(c.resource, c.key, options); err != nil {
		return nil, err
	}
	if remaining := s.Store.Lookup(c.resource, c.key); remaining != nil {
		return remaining, nil
	}
	return success(http.StatusOK), nil
}
