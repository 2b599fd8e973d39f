package kube

import (
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// The values of Workload.AttachedBy.
const (
	byGateway = "gateway"
	byIngress = "ingress"
	byHand    = "hand"
)

const oldAutonegAnnotation = "anthos.cft.dev/autoneg"

// trafficObjects returns the Services and Ingresses through which the workload gets requests.
func (w Workload) trafficObjects() ([]object, error) {
	routed, err := w.negObjects()
	if err != nil {
		return nil, err
	}
	forwarded, err := w.forwardingObjects()
	return append(routed, forwarded...), err
}

func (w Workload) negObjects() ([]object, error) {
	if w.BackendService == "" {
		if w.AttachedBy != "" {
			return nil, errors.New(`attachedBy: there is nothing to attach to; set "backendService"`)
		}
		return nil, nil
	}
	s := w.autonegService()
	if w.AttachedBy != "" {
		delete(s.Annotations, autonegAnnotation)
	}
	switch w.AttachedBy {
	case "", byGateway:
	case byHand:
		s.Annotations[oldAutonegAnnotation] = encode(backendConfig{Name: w.BackendService, Rate: perEndpoint})
	case byIngress:
		s.Annotations[negAnnotation] = encode(negRequest{Ingress: true})
		return []object{ingressTo(s), s}, nil
	default:
		return nil, fmt.Errorf("attachedBy: %q is not gateway, ingress or hand", w.AttachedBy)
	}
	return []object{s}, nil
}

func (w Workload) forwardingObjects() ([]object, error) {
	s := &corev1.Service{ObjectMeta: w.meta(), Spec: corev1.ServiceSpec{Selector: w.meta().Labels, Ports: []corev1.ServicePort{{Port: 80}}}}
	s.Name += "-lb"
	switch w.Forwarded {
	case "":
		return nil, nil
	case "Cluster", "Local":
		s.Spec.Type = corev1.ServiceTypeLoadBalancer
		s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicy(w.Forwarded)
		return []object{s}, nil
	case "Ingress":
		s.Spec.Type = corev1.ServiceTypeNodePort
		return []object{s, ingressTo(s)}, nil
	}
	return nil, fmt.Errorf("forwarded: %q is not Cluster, Local or Ingress", w.Forwarded)
}

// ingressTo returns an Ingress of the Service's name, with a path for each of its ports.
func ingressTo(s *corev1.Service) *networkingv1.Ingress {
	var rule networkingv1.HTTPIngressRuleValue
	for _, port := range s.Spec.Ports {
		backend := &networkingv1.IngressServiceBackend{Name: s.Name, Port: networkingv1.ServiceBackendPort{Number: port.Port}}
		rule.Paths = append(rule.Paths, networkingv1.HTTPIngressPath{
			Path: "/" + port.Name, PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: backend},
		})
	}
	ingress := &networkingv1.Ingress{ObjectMeta: s.ObjectMeta}
	ingress.Annotations = nil
	ingress.Spec.Rules = []networkingv1.IngressRule{{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &rule}}}
	return ingress
}

// autonegService returns the Service as it is written for autoneg.
func (w Workload) autonegService() *corev1.Service {
	s := &corev1.Service{ObjectMeta: w.meta(), Spec: corev1.ServiceSpec{Selector: w.meta().Labels}}
	exposed := negRequest{ExposedPorts: map[string]exposedPort{}}
	request := autonegRequest{map[string][]backendConfig{}}
	if len(w.Ports) == 0 {
		w.Ports = []int32{80}
	}
	for _, port := range w.Ports {
		name := fmt.Sprint(port)
		config := backendConfig{Name: w.BackendService, Region: w.Region, Rate: perEndpoint}
		if len(w.Ports) > 1 {
			config.Name += "-" + name
		}
		if w.ConnectionMode {
			config.Rate = 0
			config.Connections = perEndpoint
		}
		exposed.ExposedPorts[name] = exposedPort{}
		request.BackendServices[name] = []backendConfig{config}
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: "port-" + name, Port: port})
	}
	s.Annotations = map[string]string{negAnnotation: encode(exposed), autonegAnnotation: encode(request)}
	if w.CapacitySync {
		s.Annotations[autonegSyncAnnotation] = encode(capacitySync{CapacityScaler: true})
	}
	maps.Copy(s.Annotations, w.ServiceAnnotations)
	return s
}
