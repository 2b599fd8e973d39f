package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Replicas that must keep apart are named only where every order of eviction strands one, since a false
// finding would stall a move that works. So each count here errs towards more room.

// domainNouns are the topology keys that preflight can foresee.
var domainNouns = map[string]string{
	corev1.LabelHostname: "node", corev1.LabelTopologyZone: "zone", corev1.LabelFailureDomainBetaZone: "zone", "topology.gke.io/zone": "zone",
}

func antiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func hardSpreads(pod *corev1.Pod) []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != corev1.DoNotSchedule
	})
}

func spreadKeys(pod *corev1.Pod) (keys []string) {
	for _, constraint := range hardSpreads(pod) {
		keys = append(keys, constraint.TopologyKey)
	}
	return keys
}

// keepingApart returns one pod of each controller whose replicas must keep apart, and can be foreseen.
func (c *preflight) keepingApart(pods []*corev1.Pod) (picked []*corev1.Pod) {
	seen := map[types.UID]bool{}
	for _, pod := range pods {
		// Other controllers' pods may end, and so make room.
		if c.workloads.of[pod].replicas == nil || len(antiAffinity(pod))+len(hardSpreads(pod)) == 0 || seen[controllerOf(pod)] {
			continue
		}
		seen[controllerOf(pod)] = true
		usualScheduler := slices.Contains([]string{"", corev1.DefaultSchedulerName, "gke.io/optimize-utilization-scheduler"}, pod.Spec.SchedulerName)
		if usualScheduler && !c.provisioned(pod) && !slices.Contains(selectedKeys(pod), corev1.LabelHostname) &&
			!tolerates(pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
			picked = append(picked, pod)
		}
	}
	return picked
}

func controllerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// selfSelection returns the pods that a rule of pod's counts, if pod is among them.
func selfSelection(pod *corev1.Pod, given *metav1.LabelSelector, sameLabels []string) (selection[string], bool) {
	if given == nil {
		return selection[string]{}, false
	}
	whole := given.DeepCopy()
	for _, key := range sameLabels {
		if value, has := pod.Labels[key]; has {
			whole.MatchLabels = with(whole.MatchLabels, key, value)
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(whole)
	if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
		return selection[string]{}, false
	}
	for _, expression := range whole.MatchExpressions {
		if expression.Operator == metav1.LabelSelectorOpIn && len(expression.Values) == 1 {
			whole.MatchLabels = with(whole.MatchLabels, expression.Key, expression.Values[0])
		}
	}
	return selection[string]{pod.Namespace, selector, whole.MatchLabels, pod.Namespace + "/" + selector.String()}, true
}

func placed(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil }

// separation names the controllers of the given pods, where a rule would leave a replica with no place.
func (c *preflight) separation(pods []*corev1.Pod) {
	selected := c.countSelected(pods)
	for _, pod := range pods {
		for _, term := range antiAffinity(pod) {
			everywhere := term.NamespaceSelector != nil && len(term.NamespaceSelector.MatchLabels)+len(term.NamespaceSelector.MatchExpressions) == 0
			here := everywhere || slices.Contains(term.Namespaces, pod.Namespace) || len(term.Namespaces) == 0 && term.NamespaceSelector == nil
			if s, self := selfSelection(pod, term.LabelSelector, term.MatchLabelKeys); self && here && len(term.MismatchLabelKeys) == 0 {
				if t := c.topology(pod, term.TopologyKey, s.selector); t != nil {
					c.repulsion(t, s)
				}
			}
		}
		for _, constraint := range hardSpreads(pod) {
			// The scheduler counts no pods for an empty selector.
			if s, self := selfSelection(pod, constraint.LabelSelector, constraint.MatchLabelKeys); self && !s.selector.Empty() {
				// Other controllers' pods could keep an old node from counting as empty.
				if t := c.topology(pod, constraint.TopologyKey, s.selector); t != nil && len(t.replicas) == selected[s.value] {
					c.skew(t, constraint)
				}
			}
		}
	}
}

// countSelected counts the pods that each of some pods' spread constraints selects.
func (c *preflight) countSelected(pods []*corev1.Pod) map[string]int {
	distinct, counts := map[string]selection[string]{}, map[string]int{}
	for _, pod := range pods {
		for _, constraint := range hardSpreads(pod) {
			if s, self := selfSelection(pod, constraint.LabelSelector, constraint.MatchLabelKeys); self {
				distinct[s.value] = s
			}
		}
	}
	index := newSelectorIndex(slices.Collect(maps.Values(distinct)))
	for name := range c.workloads.nodes {
		for _, pod := range slices.Concat(c.workloads.onNode[name], c.workloads.resident[name]) {
			if placed(pod) {
				for _, key := range index.selecting(pod) {
					counts[key]++
				}
			}
		}
	}
	return counts
}

// topology is the domains, which are nodes or zones, that one controller's replicas could move to.
type topology struct {
	pod       *corev1.Pod
	replicas  []*corev1.Pod
	key, noun string
	admitting map[*site]bool
	// zones are true where a node is sure to be, and false where an autoscaler could add one.
	zones map[string]bool
	// sure is the number of domains, and most what autoscalers could make it.
	sure, most int
}

// topology returns nil for a key that cannot be foreseen, and for a pod that fits nowhere in any case.
func (c *preflight) topology(pod *corev1.Pod, key string, selector labels.Selector) *topology {
	t := &topology{pod: pod, key: key, noun: domainNouns[key], admitting: map[*site]bool{}, zones: map[string]bool{}}
	grown := map[string]bool{}
	for _, s := range c.sites {
		if s.state != siteOpen && s.state != siteGrowth || s.nodes == 0 || !c.admits(pod, s.berth) {
			continue
		}
		t.admitting[s], t.zones[s.zone] = true, t.zones[s.zone] || s.state == siteOpen
		if s.state == siteOpen {
			t.sure += s.nodes
		}
		if !s.poolWide || !grown[s.pool] {
			t.most, grown[s.pool] = t.most+s.nodes, grown[s.pool] || s.poolWide
		}
	}
	if t.noun == "" || t.most == 0 {
		return nil
	}
	if t.byZone() {
		t.sure, t.most = 0, len(t.zones)
		for _, sure := range t.zones {
			if sure {
				t.sure++
			}
		}
	}
	for _, replica := range c.workloads.of[pod].pods {
		if placed(replica) && c.siteOf[replica.Spec.NodeName] != nil && controllerOf(replica) == controllerOf(pod) && selector.Matches(labels.Set(replica.Labels)) {
			t.replicas = append(t.replicas, replica)
		}
	}
	return t
}

func (t *topology) byZone() bool { return t.noun == "zone" }

// domainOf returns the domain of a pod on a site, and whether replicas can move there.
func (t *topology) domainOf(pod *corev1.Pod, s *site) (domain string, usable bool) {
	if !t.byZone() {
		return pod.Spec.NodeName, t.admitting[s]
	}
	_, usable = t.zones[s.zone]
	return s.zone, usable
}

// places is how many more pods fit, with a limit for each domain and some held already.
func (t *topology) places(limit int, held map[string]int) int {
	places := t.most * limit
	for _, pods := range held {
		places -= min(pods, limit)
	}
	return places
}

func (c *preflight) moreDomains(t *topology) string {
	switch {
	case t.byZone():
		return "keep more zones"
	case c.batched && !c.fixedSize():
		return "raise the pool's least size, as no autoscaler grows it between batches"
	}
	return "raise nodeCount or the autoscaler's maximum"
}

// repulsion checks replicas of which each domain takes one.
func (c *preflight) repulsion(t *topology, s selection[string]) {
	owner, moving, held := c.workloads.of[t.pod], 0, map[string]int{}
	for _, replica := range t.replicas {
		site := c.siteOf[replica.Spec.NodeName]
		if domain, usable := t.domainOf(replica, site); site.state == siteLeaving {
			moving++
		} else if usable {
			held[domain]++
		}
	}
	_, ofOneRevision := s.required[appsv1.DefaultDeploymentUniqueLabelKey]
	_, ownZoneStays := t.domainOf(t.pod, c.siteOf[t.pod.Spec.NodeName])
	switch {
	case moving > t.places(1, held):
		c.found(t.pod, "ANTI_AFFINITY", fmt.Sprintf("the %s of %s repel each other by %s, and only %s could take one; %s, lower the replicas, or make the anti-affinity preferred",
			count(len(t.replicas), "pod"), owner, t.key, count(t.most, t.noun), c.moreDomains(t)))
	case t.most == 1 && ownZoneStays && !ofOneRevision && c.workloads.surges(owner, t.pod):
		c.found(t.pod, "ANTI_AFFINITY", fmt.Sprintf("%s starts its new pod before the old one goes, but they repel each other by %s, and there is one zone; "+
			"make the anti-affinity preferred, or its strategy Recreate", owner, t.key))
	}
}

// weighs reports whether the scheduler counts a site's nodes as domains of a constraint. Unless told to
// honour taints it counts cordoned nodes too.
func weighs(pod *corev1.Pod, constraint corev1.TopologySpreadConstraint, s *site) bool {
	if slices.ContainsFunc(spreadKeys(pod), func(key string) bool { return key != corev1.LabelHostname && s.node.Labels[key] == "" }) {
		return false
	}
	if policy := constraint.NodeAffinityPolicy; policy == nil || *policy == corev1.NodeInclusionPolicyHonor {
		if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(s.node); !matches {
			return false
		}
	}
	policy := constraint.NodeTaintsPolicy
	return policy == nil || *policy == corev1.NodeInclusionPolicyIgnore || s.state != siteLeaving && untolerated(pod, s.node) == nil
}

// census is what the scheduler sees of a constraint's domains, beyond those that replicas can move to.
type census struct {
	weighed map[*site]bool
	// unusable counts those domains, and emptied the ones among them that the drain leaves with no replica.
	unusable, emptied int
	emptiedZones      map[string]bool
}

func (c *preflight) census(t *topology, constraint corev1.TopologySpreadConstraint) census {
	found, unusableZones := census{weighed: map[*site]bool{}, emptiedZones: map[string]bool{}}, map[string]bool{}
	for _, s := range c.sites {
		found.weighed[s] = weighs(t.pod, constraint, s)
		if _, usable := t.domainOf(t.pod, s); usable || !found.weighed[s] {
			continue
		}
		found.unusable, unusableZones[s.zone] = found.unusable+s.nodes, true
		if s.state == siteLeaving {
			found.emptied, found.emptiedZones[s.zone] = found.emptied+s.nodes, true
		}
	}
	if t.byZone() {
		for _, replica := range t.replicas {
			if s := c.siteOf[replica.Spec.NodeName]; s.state != siteLeaving {
				delete(found.emptiedZones, s.zone)
			}
		}
		found.unusable, found.emptied = len(unusableZones), len(found.emptiedZones)
	}
	return found
}

// skew checks a spread constraint. A domain takes a pod only while it has fewer than maxSkew above the
// emptiest one, and the emptiest counts as zero once one has been drained, or if there are under minDomains.
func (c *preflight) skew(t *topology, constraint corev1.TopologySpreadConstraint) {
	seen, maxSkew := c.census(t, constraint), int(constraint.MaxSkew)
	minDomains := int(*cmp.Or(constraint.MinDomains, new(int32(1))))
	tooFew := t.most+seen.unusable < minDomains
	if !tooFew && seen.emptied == 0 {
		return
	}
	// Pods in a zone that stays count as held there, since they need not move before a dropped zone's do.
	moving, held := 0, map[string]int{}
	for _, replica := range t.replicas {
		s := c.siteOf[replica.Spec.NodeName]
		if domain, usable := t.domainOf(replica, s); usable && seen.weighed[s] {
			held[domain]++
		} else if s.state == siteLeaving && (tooFew || seen.emptiedZones[s.zone]) {
			moving++
		}
	}
	// While every domain still has pods, all but the last to be filled can get ahead of maxSkew, by as much
	// as the emptiest has. With a maxSkew of 1, that leaves the last pod no place, unless a domain is added.
	ahead, domains := 0, t.sure+seen.emptied
	if c.batched {
		domains = 2
	}
	if !tooFew && (maxSkew > 1 || t.most > t.sure) {
		ahead = max(0, len(t.replicas)-maxSkew) / domains
	}
	if moving == 0 || moving <= t.places(maxSkew+ahead, held)-ahead {
		return
	}
	why := "the scheduler would count the emptied nodes too; set nodeTaintsPolicy: Honor"
	if tooFew {
		why = fmt.Sprintf("only %s would remain, under its minDomains of %d; %s, lower minDomains", count(t.most, t.noun), minDomains, c.moreDomains(t))
	} else if t.byZone() {
		why = fmt.Sprintf("the scheduler would count the emptied nodes in %s too; set nodeTaintsPolicy: Honor", some(slices.Collect(maps.Keys(seen.emptiedZones))))
	}
	c.found(t.pod, "SPREAD_CONSTRAINT", fmt.Sprintf("not all %s of %s could keep to its maxSkew of %d by %s, as %s, or set whenUnsatisfiable: ScheduleAnyway",
		count(len(t.replicas), "pod"), c.workloads.of[t.pod], maxSkew, t.key, why))
}
