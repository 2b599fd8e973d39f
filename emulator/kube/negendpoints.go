package kube

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/windlass/windlass/emulator/compute"
)

const (
	negReadyGate corev1.PodConditionType = "cloud.google.com/load-balancer-neg-ready"
	// gateTimeout is how long the gate waits for health checks before it opens regardless.
	gateTimeout = 10 * time.Minute
	gatePoll    = compute.HealthDelay + 5*time.Millisecond
)

func hasGate(p *corev1.Pod) bool {
	return slices.Contains(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: negReadyGate})
}

func (c *Cluster) injectReadinessGate(p *corev1.Pod) {
	if !hasGate(p) && len(c.services.matching(p)) > 0 {
		p.Spec.ReadinessGates = append(slices.Clip(p.Spec.ReadinessGates), corev1.PodReadinessGate{ConditionType: negReadyGate})
	}
}

// syncEndpoints puts a running pod into the groups that should send to it, and takes it out of others.
func (c *Cluster) syncEndpoints(p *pod, n *node) {
	wanted := p.wantedEndpoints(n)
	for group, port := range wanted {
		if p.endpoints[group] != nil {
			continue
		}
		if p.endpoints == nil {
			p.endpoints = map[*zonalGroup]*compute.Endpoint{}
		}
		p.endpoints[group] = c.compute.AddEndpoint(group.path, compute.EndpointSpec{IP: p.Status.PodIP, Port: port,
			Instance: fmt.Sprintf("projects/%s/zones/%s/instances/%s", c.id.Project, n.zone(), n.Name)})
	}
	for group, e := range p.endpoints {
		if _, stays := wanted[group]; !stays {
			e.Remove()
			delete(p.endpoints, group)
			p.left = append(p.left, e)
		}
	}
}

// wantedEndpoints returns the pod's port in each of its groups. It is in its zone's NEGs whether
// ready or not, and behind a balancer with the Local policy only while it and its node are fit.
func (p *pod) wantedEndpoints(n *node) map[*zonalGroup]int32 {
	wanted := map[*zonalGroup]int32{}
	for _, s := range p.services {
		for _, groups := range s.ports {
			group := groups.zones[n.zone()]
			port := targetPort(p.Pod, groups.port.TargetPort)
			if group != nil && port != 0 {
				wanted[group] = port
			}
		}
	}
	for _, f := range p.forwarders {
		if f.local && p.healthy() && n.countsForBalancers() {
			wanted[f.group] = 0
		}
	}
	return wanted
}

func targetPort(p *corev1.Pod, target intstr.IntOrString) int32 {
	for _, container := range p.Spec.Containers {
		for _, port := range container.Ports {
			if target.Type == intstr.String && port.Name == target.StrVal {
				return port.ContainerPort
			}
		}
	}
	return target.IntVal
}

func (p *pod) leaveGroups() {
	for _, e := range p.endpoints {
		e.Remove()
	}
}

// gateOpens returns why a running pod's readiness gate opens now, or arranges to look again.
func (c *Cluster) gateOpens(p *pod) (reason string) {
	p.gateCheck.Stop()
	if !hasGate(p.Pod) || hasCondition(p.Pod, negReadyGate) {
		return ""
	}
	if len(p.services) == 0 {
		return "LoadBalancerNegReady"
	}
	for _, e := range p.endpoints {
		checked, passing := e.Health()
		if passing {
			return "LoadBalancerNegReady"
		}
		if !checked {
			reason = "LoadBalancerNegWithoutHealthCheck"
		}
	}
	wait := time.Until(p.CreationTimestamp.Add(gateTimeout))
	switch {
	case reason != "":
		return reason
	case wait <= 0:
		return "LoadBalancerNegTimeout"
	case p.serving && len(p.endpoints) > 0:
		wait = gatePoll
	}
	p.gateCheck = c.timers.After(wait, func() { c.enqueuePod(p) })
	return ""
}
