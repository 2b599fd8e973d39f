package kube

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

var sleepCommand = regexp.MustCompile(`\bsleep (\d+(?:\.\d+)?)`)

func (c *Cluster) runPod(p *pod, n *node) {
	switch p.stage {
	case unstarted:
		if refusal := c.attachRefusal(p, n); refusal != "" {
			c.record(p.Pod, corev1.EventTypeWarning, "FailedAttachVolume", refusal)
			return
		}
		p.stage = starting
		p.next = c.timers.After(c.fleet.options.PodStartTime, func() {
			p.stage = running
			started := apiserver.Edit(p.Pod)
			started.Status.Phase = corev1.PodRunning
			started.Status.StartTime = new(apiserver.Now())
			started.Status.PodIP = c.fleet.nextPodIP()
			started.Status.PodIPs = []corev1.PodIP{{IP: started.Status.PodIP}}
			setCondition(started, corev1.PodInitialized, true, "", "")
			c.store.Put(started)
			c.finishInTime(p)
		})
	case running:
		probesPass, serves := c.fleet.faults.Load().podHealth(c.id.Name, p, n)
		p.proven = p.proven || serves
		c.syncEndpoints(p, n)
		p.setServing(serves)
		c.reportReadiness(p, probesPass)
		if probesPass {
			c.removeStartupTaint(p, n)
		}
	}
}

func (c *Cluster) reportReadiness(p *pod, probesPass bool) {
	next := apiserver.Edit(p.Pod)
	changed := setCondition(next, corev1.ContainersReady, probesPass, "", "")
	if changed {
		next.Status.ContainerStatuses = nil
		for _, container := range p.Spec.Containers {
			next.Status.ContainerStatuses = append(next.Status.ContainerStatuses, corev1.ContainerStatus{
				Name: container.Name, Image: container.Image, Ready: probesPass, Started: new(true),
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *p.Status.StartTime}},
			})
		}
	}
	if reason := c.gateOpens(p); reason != "" {
		changed = setCondition(next, negReadyGate, true, reason, "") || changed
	}
	reason := ""
	if !probesPass {
		reason = "ContainersNotReady"
	} else if slices.ContainsFunc(p.Spec.ReadinessGates, func(g corev1.PodReadinessGate) bool { return !hasCondition(next, g.ConditionType) }) {
		reason = "ReadinessGatesNotReady"
	}
	if setCondition(next, corev1.PodReady, reason == "", reason, "") || changed {
		c.store.Put(next)
	}
}

// terminate runs the pod's preStop hook. Its process exits as soon as that ends.
func (c *Cluster) terminate(p *pod) {
	if p.stage >= stopping {
		return
	}
	delay := time.Duration(0)
	if p.stage == running {
		delay = min(shutdownDelay(p.Pod), time.Duration(*p.DeletionGracePeriodSeconds)*time.Second)
	}
	p.stage = stopping
	p.leaveGroups()
	p.next.Stop()
	p.next = c.timers.After(delay, func() {
		p.kill()
		c.store.Discard(p.Pod, new(int64(0)))
	})
}

// shutdownDelay reads the sleep in a preStop hook, as an action or a command.
func shutdownDelay(p *corev1.Pod) (longest time.Duration) {
	for _, container := range p.Spec.Containers {
		if container.Lifecycle == nil || container.Lifecycle.PreStop == nil {
			continue
		}
		switch hook := container.Lifecycle.PreStop; {
		case hook.Sleep != nil:
			longest = max(longest, time.Duration(hook.Sleep.Seconds)*time.Second)
		case hook.Exec != nil:
			longest = max(longest, sleepIn(hook.Exec.Command))
		}
	}
	return longest
}

// sleepIn returns how long a command sleeps, which may be not at all.
func sleepIn(command []string) time.Duration {
	found := sleepCommand.FindStringSubmatch(strings.Join(command, " "))
	if found == nil {
		return 0
	}
	delay, _ := time.ParseDuration(found[1] + "s") // Only an overflow fails.
	return delay
}

func (p *pod) kill() {
	p.stage = gone
	p.next.Stop()
	p.gateCheck.Stop()
	p.setServing(false)
	p.leaveGroups()
}

func (p *pod) setServing(serving bool) {
	p.serving = serving
	for _, e := range p.endpoints {
		e.SetServing(serving)
	}
	for _, e := range p.left {
		e.SetServing(serving)
	}
}

func hasCondition(p *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

// setCondition sets a condition on an edited copy, and reports whether that changed it.
func setCondition(p *corev1.Pod, kind corev1.PodConditionType, holds bool, reason, message string) bool {
	wanted := corev1.PodCondition{Type: kind, Status: conditionStatus(holds), Reason: reason, Message: message, LastTransitionTime: apiserver.Now()}
	conditions := p.Status.Conditions
	i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	switch {
	case i < 0:
		p.Status.Conditions = append(slices.Clip(conditions), wanted)
	case conditions[i].Status == wanted.Status && conditions[i].Reason == reason && conditions[i].Message == message:
		return false
	default:
		p.Status.Conditions = slices.Clone(conditions)
		p.Status.Conditions[i] = wanted
	}
	return true
}
