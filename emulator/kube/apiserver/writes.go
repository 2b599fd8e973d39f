package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Now is the present time, to the second, as the API keeps it.
func Now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// Create checks, defaults and stores a new object, which it takes over. Its status is kept.
func (s *Store) Create(o Object) error { return s.create(o, false) }

func (s *Store) create(o Object, dryRun bool) error {
	r := ResourceOf(o)
	s.serial++
	id := uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%d", s.seed, s.serial))
	if o.GetName() == "" && o.GetGenerateName() != "" {
		o.SetName(o.GetGenerateName() + nameSuffix(s.serial))
	}
	if err := cmp.Or(s.CheckNamespace(r, KeyOf(o)), Admit(o)); err != nil {
		return err
	}
	if s.Lookup(r, KeyOf(o)) != nil {
		return apierrors.NewAlreadyExists(r.GroupResource(), o.GetName())
	}
	o.SetUID(types.UID(id.String()))
	o.SetCreationTimestamp(Now())
	o.SetDeletionTimestamp(nil)
	o.SetGeneration(1)
	if err := s.hooks.Creating(o); err != nil {
		return err
	}
	if !dryRun {
		s.write(nil, o)
	}
	return nil
}

// nameSuffix gives five letters that look random, and differ for 14 million serials in a row.
func nameSuffix(serial uint64) string {
	const alphabet, stride = "bcdfghjklmnpqrstvwxz2456789", 8_868_133
	var suffix [5]byte
	n := serial * stride
	for i := range suffix {
		suffix[i] = alphabet[n%uint64(len(alphabet))]
		n = n / uint64(len(alphabet))
	}
	return string(suffix[:])
}

// CheckNamespace refuses new content for a namespace that is missing or being deleted.
func (s *Store) CheckNamespace(r *Resource, key Key) error {
	if !r.namespaced {
		return nil
	}
	namespace := s.Lookup(Namespaces, Key{Name: key.Namespace})
	if namespace == nil {
		return apierrors.NewNotFound(Namespaces.GroupResource(), key.Namespace)
	}
	if namespace.GetDeletionTimestamp() == nil {
		return nil
	}
	err := apierrors.NewForbidden(r.GroupResource(), key.Name,
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", key.Namespace))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause,
		Message: fmt.Sprintf("namespace %s is being terminated", key.Namespace), Field: "metadata.namespace"}}
	return err
}

// Update checks and stores a new version of an object, which it takes over. Its status is ignored.
func (s *Store) Update(o Object) error { return s.update(o, false, false) }

func (s *Store) update(o Object, statusOnly, dryRun bool) error {
	r := ResourceOf(o)
	old := s.Lookup(r, KeyOf(o))
	if old == nil {
		return apierrors.NewNotFound(r.GroupResource(), o.GetName())
	}
	if version := o.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(r.GroupResource(), o.GetName(),
			errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	}
	if err := checkPreconditions(old, &metav1.Preconditions{UID: new(cmp.Or(o.GetUID(), old.GetUID()))}); err != nil {
		return err
	}
	inherit(o, old, statusOnly)
	if err := cmp.Or(Admit(o), checkImmutable(old, o)); err != nil {
		return err
	}
	if spec := part(o, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), part(old, "Spec").Interface()) {
		o.SetGeneration(old.GetGeneration() + 1)
	}
	switch grace := o.GetDeletionGracePeriodSeconds(); {
	case dryRun || equality.Semantic.DeepEqual(o, old):
	case grace != nil && *grace == 0 && len(o.GetFinalizers()) == 0 && r != Namespaces:
		s.remove(old)
	default:
		s.write(old, o)
		if !equality.Semantic.DeepEqual(old.GetOwnerReferences(), o.GetOwnerReferences()) {
			s.collect(o)
		}
	}
	return nil
}

// inherit copies from old what an update may not change.
func inherit(o, old Object, statusOnly bool) {
	kept := "Status"
	if statusOnly {
		kept = "Spec"
	}
	if target := part(o, kept); target.IsValid() {
		target.Set(part(old.DeepCopyObject().(Object), kept))
	}
	o.SetUID(old.GetUID())
	o.SetResourceVersion(old.GetResourceVersion())
	o.SetGeneration(old.GetGeneration())
	o.SetCreationTimestamp(old.GetCreationTimestamp())
	o.SetDeletionTimestamp(old.GetDeletionTimestamp())
	o.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
}

func checkPreconditions(o Object, wanted *metav1.Preconditions) error {
	var err error
	switch {
	case wanted == nil:
		return nil
	case wanted.UID != nil && *wanted.UID != o.GetUID():
		err = fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated", *wanted.UID, o.GetUID())
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != o.GetResourceVersion():
		err = fmt.Errorf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified", *wanted.ResourceVersion, o.GetResourceVersion())
	default:
		return nil
	}
	return apierrors.NewConflict(schema.GroupResource{Group: ResourceOf(o).Group, Resource: ResourceOf(o).Kind}, o.GetName(), err)
}

// Delete removes an object, or marks it while a grace period, a finalizer or its contents hold it.
func (s *Store) Delete(r *Resource, key Key, options metav1.DeleteOptions) error {
	o := s.Lookup(r, key)
	if o == nil {
		return apierrors.NewNotFound(r.GroupResource(), key.Name)
	}
	if err := checkPreconditions(o, options.Preconditions); err != nil || len(options.DryRun) > 0 {
		return err
	}
	if policy := options.PropagationPolicy; policy != nil && *policy == metav1.DeletePropagationOrphan {
		s.orphan(o.GetUID())
	}
	s.Discard(o, options.GracePeriodSeconds)
	return nil
}

// Discard deletes an object if it is still stored. A nil grace period means the object's own.
func (s *Store) Discard(o Object, gracePeriod *int64) {
	r := ResourceOf(o)
	o = s.Lookup(r, KeyOf(o))
	if o == nil {
		return
	}
	grace := int64(0)
	if pod, ok := o.(*corev1.Pod); ok && pod.Spec.NodeName != "" && !Finished(pod) {
		grace = max(0, *cmp.Or(gracePeriod, pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds))
	}
	if grace == 0 && len(o.GetFinalizers()) == 0 && (r != Namespaces || s.population[o.GetName()] == 0) {
		s.remove(o)
		return
	}
	if earlier := o.GetDeletionGracePeriodSeconds(); earlier != nil && *earlier <= grace {
		return
	}
	marked := Edit(o)
	marked.SetDeletionTimestamp(new(metav1.NewTime(Now().Add(time.Duration(grace) * time.Second))))
	marked.SetDeletionGracePeriodSeconds(&grace)
	namespace, isNamespace := marked.(*corev1.Namespace)
	if isNamespace {
		namespace.Status.Phase = corev1.NamespaceTerminating
	}
	s.write(o, marked)
	if isNamespace {
		s.empty(namespace.Name)
	}
}

// Finished reports whether a pod has run to its end.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (s *Store) empty(namespace string) {
	for _, r := range resources {
		for _, o := range s.find(filter{r, namespace, labels.Everything(), fields.Everything()}) {
			s.Discard(o, nil)
		}
	}
}

func (s *Store) remove(o Object) {
	s.write(o, nil)
	for _, dependent := range s.dependentsOf(o.GetUID()) {
		s.collect(dependent)
	}
	if namespace := s.Lookup(Namespaces, Key{Name: o.GetNamespace()}); namespace != nil && namespace.GetDeletionTimestamp() != nil {
		s.Discard(namespace, nil)
	}
}
