package apiserver

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxReplicas is the most pods that Kubernetes supports in a cluster.
const maxReplicas = 150_000

// Admit fills in an object's defaults, and checks what the controllers rely on.
func Admit(o Object) error {
	r := ResourceOf(o)
	o.GetObjectKind().SetGroupVersionKind(r.GroupVersionKind)
	validName := validation.NameIsDNSSubdomain
	switch {
	case r.Group == rbacv1.GroupName:
		validName = func(string, bool) []string { return nil }
	case r == Services || r == Namespaces:
		validName = validation.NameIsDNSLabel
	}
	problems := validation.ValidateObjectMetaAccessor(o, r.namespaced, validName, field.NewPath("metadata"))
	return invalid(o, append(problems, admitSpec(o, field.NewPath("spec"))...))
}

func invalid(o Object, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(ResourceOf(o).GroupKind(), o.GetName(), problems)
}

func admitSpec(o Object, spec *field.Path) field.ErrorList {
	switch o := o.(type) {
	case *corev1.Namespace:
		o.Status.Phase = cmp.Or(o.Status.Phase, corev1.NamespaceActive)
	case *corev1.PersistentVolumeClaim:
		o.Status.Phase = cmp.Or(o.Status.Phase, corev1.ClaimPending)
	case *corev1.Pod:
		o.Status.Phase = cmp.Or(o.Status.Phase, corev1.PodPending)
		return admitPod(&o.Spec, spec)
	case *corev1.Service:
		return admitService(&o.Spec, spec)
	case *appsv1.Deployment:
		return append(admitStrategy(&o.Spec.Strategy, spec.Child("strategy", "rollingUpdate")),
			admitSet(&o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template, spec)...)
	case *appsv1.ReplicaSet:
		return admitSet(&o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template, spec)
	case *appsv1.StatefulSet:
		o.Spec.PodManagementPolicy = cmp.Or(o.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
		o.Spec.UpdateStrategy.Type = cmp.Or(o.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType)
		return admitSet(&o.Spec.Replicas, o.Spec.Selector, &o.Spec.Template, spec)
	case *appsv1.DaemonSet:
		return admitSet(new(*int32), o.Spec.Selector, &o.Spec.Template, spec)
	case *batchv1.Job:
		o.Spec.Parallelism = cmp.Or(o.Spec.Parallelism, new(int32(1)))
		return admitPods(*o.Spec.Parallelism, spec.Child("parallelism"), &o.Spec.Template, spec)
	case *batchv1.CronJob:
		return admitPod(&o.Spec.JobTemplate.Spec.Template.Spec, spec.Child("jobTemplate", "spec", "template", "spec"))
	case *Database:
		return admitPods(o.Spec.Instances, spec.Child("instances"), &o.Spec.Template, spec)
	case *policyv1.PodDisruptionBudget:
		return admitBudget(o.Spec, spec)
	}
	return nil
}

func admitPod(pod *corev1.PodSpec, path *field.Path) field.ErrorList {
	if pod.TerminationGracePeriodSeconds == nil {
		pod.TerminationGracePeriodSeconds = new(int64(corev1.DefaultTerminationGracePeriodSeconds))
	}
	pod.RestartPolicy = cmp.Or(pod.RestartPolicy, corev1.RestartPolicyAlways)
	if len(pod.Containers) == 0 {
		return field.ErrorList{field.Required(path.Child("containers"), "")}
	}
	return nil
}

func admitService(service *corev1.ServiceSpec, path *field.Path) (problems field.ErrorList) {
	service.Type = cmp.Or(service.Type, corev1.ServiceTypeClusterIP)
	if service.Type == corev1.ServiceTypeLoadBalancer || service.Type == corev1.ServiceTypeNodePort {
		service.ExternalTrafficPolicy = cmp.Or(service.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	seen := map[string]bool{}
	for i, port := range service.Ports {
		if port.Protocol == "" {
			service.Ports[i].Protocol = corev1.ProtocolTCP
		}
		if port.TargetPort == (intstr.IntOrString{}) {
			service.Ports[i].TargetPort = intstr.FromInt32(port.Port)
		}
		at := path.Child("ports").Index(i)
		key := fmt.Sprint(port.Port, "/", service.Ports[i].Protocol)
		if port.Port < 1 || port.Port > 65535 {
			problems = append(problems, field.Invalid(at.Child("port"), port.Port, "must be between 1 and 65535, inclusive"))
		} else if seen[key] {
			problems = append(problems, field.Duplicate(at, key))
		}
		seen[key] = true
	}
	return problems
}

// admitPods checks a controller's template, and the number of pods that it asks for.
func admitPods(count int32, countPath *field.Path, template *corev1.PodTemplateSpec, spec *field.Path) field.ErrorList {
	problems := admitPod(&template.Spec, spec.Child("template", "spec"))
	problems = append(problems, metavalidation.ValidateLabels(template.Labels, spec.Child("template", "metadata", "labels"))...)
	if count < 0 || count > maxReplicas {
		problems = append(problems, field.Invalid(countPath, count, fmt.Sprintf("must be from 0 to %d", maxReplicas)))
	}
	return problems
}

func admitSet(replicas **int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, path *field.Path) field.ErrorList {
	*replicas = cmp.Or(*replicas, new(int32(1)))
	problems := admitPods(**replicas, path.Child("replicas"), template, path)
	labelsPath := path.Child("template", "metadata", "labels")
	if matcher, err := metav1.LabelSelectorAsSelector(selector); err != nil || matcher.Empty() || !matcher.Matches(labels.Set(template.Labels)) {
		problems = append(problems, field.Invalid(labelsPath, template.Labels, "`selector` does not match template `labels`"))
	}
	return problems
}

func admitStrategy(strategy *appsv1.DeploymentStrategy, path *field.Path) field.ErrorList {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return nil
	}
	quarter := intstr.FromString("25%")
	given := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	rolling := &appsv1.RollingUpdateDeployment{MaxSurge: cmp.Or(given.MaxSurge, &quarter), MaxUnavailable: cmp.Or(given.MaxUnavailable, &quarter)}
	strategy.Type = appsv1.RollingUpdateDeploymentStrategyType
	strategy.RollingUpdate = rolling
	return append(checkAmount(rolling.MaxSurge, path.Child("maxSurge")), checkAmount(rolling.MaxUnavailable, path.Child("maxUnavailable"))...)
}

func admitBudget(budget policyv1.PodDisruptionBudgetSpec, path *field.Path) field.ErrorList {
	problems := append(checkAmount(budget.MinAvailable, path.Child("minAvailable")), checkAmount(budget.MaxUnavailable, path.Child("maxUnavailable"))...)
	if budget.MinAvailable != nil && budget.MaxUnavailable != nil {
		problems = append(problems, field.Forbidden(path, "minAvailable and maxUnavailable cannot be both set"))
	}
	return append(problems, metavalidation.ValidateLabelSelector(budget.Selector, metavalidation.LabelSelectorValidationOptions{}, path.Child("selector"))...)
}

func checkAmount(amount *intstr.IntOrString, path *field.Path) field.ErrorList {
	if n, err := intstr.GetScaledValueFromIntOrPercent(amount, 100, true); amount != nil && (err != nil || n < 0) {
		return field.ErrorList{field.Invalid(path, amount.String(), "must be a whole number from 0 up, or a percentage such as '25%'")}
	}
	return nil
}

func checkImmutable(old, o Object) error {
	name := "selector"
	goName := "Selector"
	switch r := ResourceOf(o); {
	case r == Pods:
		name = "nodeName"
		goName = "NodeName"
	case r.Group != appsv1.GroupName:
		return nil
	}
	before := part(old, "Spec").FieldByName(goName).Interface()
	after := part(o, "Spec").FieldByName(goName).Interface()
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return invalid(o, field.ErrorList{field.Invalid(field.NewPath("spec", name), after, validation.FieldImmutableErrorMsg)})
}
