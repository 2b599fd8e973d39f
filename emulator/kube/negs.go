package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windlass/windlass/emulator/compute"
	"github.com/windlass/windlass/emulator/internal/timers"
	"github.com/windlass/windlass/emulator/kube/apiserver"
)

const (
	negAnnotation       = "cloud.google.com/neg"
	negStatusAnnotation = "cloud.google.com/neg-status"
	// negDelay is how long the NEG controller takes to notice a Service or a zone.
	negDelay = 50 * time.Millisecond
)

type negRequest struct {
	// Ingress asks for the ports that GKE's Ingresses send to.
	Ingress      bool                   `json:"ingress,omitempty"`
	ExposedPorts map[string]exposedPort `json:"exposed_ports,omitempty"`
}

type exposedPort struct {
	Name string `json:"name,omitempty"`
}

type negStatus struct {
	Groups map[string]string `json:"network_endpoint_groups"`
	Zones  []string          `json:"zones"`
}

// service is a Service that asks for NEGs.
type service struct {
	*corev1.Service
	ports   map[string]*portGroups // by NEG name
	pending *timers.Timer
	// statusDue is set while neg-status is to be written at the next sync, and resync while it lags.
	statusDue bool
	resync    *timers.Timer
}

// portGroups are the NEGs of one Service port, which have one name.
type portGroups struct {
	name  string
	port  corev1.ServicePort
	zones map[string]*zonalGroup
}

// zonalGroup is one NEG. If that is deleted and made again, so is this.
type zonalGroup struct{ path string }

func encode(value any) string {
	encoded, _ := json.Marshal(value) // Only plain structs and maps come here.
	return string(encoded)
}

func (c *Cluster) serviceChanged(k key, stored *corev1.Service) {
	c.enqueue(task{kind: autonegTask, key: k})
	s := c.services.get(k)
	if s != nil {
		s.statusDue = true
	}
	if stored == nil || stored.Annotations[negAnnotation] == "" {
		if s != nil {
			reselect(c, c.services, k, nil, nil)
			c.syncGroupsSoon(s)
		}
		return
	}
	if s == nil {
		s = &service{ports: map[string]*portGroups{}}
	}
	if s.Service == nil || !maps.Equal(s.Spec.Selector, stored.Spec.Selector) {
		reselect(c, c.services, k, s, podSelector(stored))
	}
	s.Service = stored
	c.syncGroupsSoon(s)
}

func podSelector(s *corev1.Service) labels.Selector {
	if len(s.Spec.Selector) == 0 {
		return labels.Nothing()
	}
	return labels.SelectorFromSet(s.Spec.Selector)
}

func (c *Cluster) syncGroupsSoon(s *service) {
	if s.pending == nil {
		s.pending = c.timers.After(negDelay, func() {
			s.pending = nil
			if err := c.syncGroups(s); err != nil {
				c.record(s.Service, corev1.EventTypeWarning, "SyncNetworkEndpointGroupFailed", err.Error())
			}
		})
	}
}

// syncGroups is GKE's NEG controller, for one Service.
func (c *Cluster) syncGroups(s *service) error {
	k := apiserver.KeyOf(s.Service)
	wanted, err := c.wantedGroups(s)
	if err != nil {
		return err
	}
	for name, groups := range s.ports {
		if port, ok := wanted[name]; !ok || port != groups.port {
			delete(s.ports, name)
			c.retire(s, groups)
		}
	}
	status := negStatus{Groups: map[string]string{}, Zones: slices.Sorted(maps.Keys(c.negZones))}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if s.ports[name] == nil {
			s.ports[name] = &portGroups{name: name, port: wanted[name], zones: map[string]*zonalGroup{}}
		}
		err = cmp.Or(err, c.ensureGroups(s, s.ports[name]))
		status.Groups[strconv.Itoa(int(wanted[name].Port))] = name
	}
	c.writeNEGStatus(s, status)
	c.attachOwedGroups(k)
	c.followGroupsSoon(k)
	return err
}

// writeNEGStatus lags as GKE does: a change of zones alone shows only at
// the Service's next change, or at the controller's periodic resync.
func (c *Cluster) writeNEGStatus(s *service, status negStatus) {
	due := s.statusDue
	s.statusDue = false
	stored := apiserver.Get[*corev1.Service](c.store, apiserver.KeyOf(s.Service))
	if stored == nil || stored.UID != s.UID {
		return
	}
	written := stored.Annotations[negStatusAnnotation]
	next := apiserver.Edit(stored)
	next.Annotations = with(stored.Annotations, negStatusAnnotation, encode(status))
	if len(status.Groups) == 0 || len(status.Zones) == 0 && written == "" {
		delete(next.Annotations, negStatusAnnotation)
	}
	switch {
	case maps.Equal(next.Annotations, stored.Annotations):
	case due || written == "":
		c.store.Put(next)
	case s.resync == nil:
		s.resync = c.timers.After(c.fleet.options.NEGStatusPeriod, func() {
			s.resync = nil
			s.statusDue = true
			c.syncGroupsSoon(s)
		})
	}
}

// wantedGroups returns the ports that a Service exposes, by NEG name.
func (c *Cluster) wantedGroups(s *service) (map[string]corev1.ServicePort, error) {
	if c.services.get(apiserver.KeyOf(s.Service)) != s {
		return nil, nil
	}
	var request negRequest
	if err := json.Unmarshal([]byte(s.Annotations[negAnnotation]), &request); err != nil {
		return nil, fmt.Errorf("NEG annotation is invalid: %w", err)
	}
	ports := map[string]exposedPort{}
	if request.Ingress {
		for _, port := range c.ingressPorts(s.Service) {
			ports[strconv.Itoa(int(port))] = exposedPort{}
		}
	}
	maps.Copy(ports, request.ExposedPorts)
	wanted := map[string]corev1.ServicePort{}
	for number, exposed := range ports {
		i := slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return strconv.Itoa(int(p.Port)) == number })
		if i < 0 {
			return nil, fmt.Errorf("port %s specified in %q doesn't exist in the service", number, negAnnotation)
		}
		wanted[cmp.Or(exposed.Name, c.groupName(s, number))] = corev1.ServicePort{Port: s.Spec.Ports[i].Port, TargetPort: s.Spec.Ports[i].TargetPort}
	}
	return wanted, nil
}

// uid is how GKE's NEG controller knows its cluster.
func (c *Cluster) uid() string {
	if system := c.store.Lookup(apiserver.Namespaces, key{Name: metav1.NamespaceSystem}); system != nil {
		return string(system.GetUID())
	}
	return ""
}

func (c *Cluster) groupName(s *service, port string) string {
	const room = 38 // what is left of 63 characters for the three parts
	parts := []string{s.Namespace, s.Name, port}
	hash := sha256.Sum256([]byte(c.uid() + ";" + strings.Join(parts, ";")))
	if total := len(s.Namespace) + len(s.Name) + len(port); total > room {
		for i, part := range parts {
			parts[i] = part[:len(part)*room/total]
		}
	}
	return fmt.Sprintf("k8s1-%.8s-%s-%x", c.uid(), strings.Join(parts, "-"), hash[:4])
}

func (c *Cluster) ensureGroups(s *service, groups *portGroups) (failure error) {
	description := encode(map[string]string{"cluster-uid": c.uid(), "namespace": s.Namespace,
		"service-name": s.Name, "port": strconv.Itoa(int(groups.port.Port))})
	grew := false
	for _, zone := range slices.Sorted(maps.Keys(c.negZones)) {
		path := compute.GroupPath(c.id.Project, zone, groups.name)
		created, err := c.compute.EnsureGroup(path, description)
		if err != nil {
			failure = err
		} else if created || groups.zones[zone] == nil {
			groups.zones[zone] = &zonalGroup{path}
			grew = true
		}
	}
	if grew {
		c.enqueueSelected(s)
	}
	if failure != nil {
		c.timers.After(c.fleet.options.CollectionPeriod, func() { c.syncGroupsSoon(s) })
	}
	c.publishGroups(s, groups, "")
	return failure
}

func (c *Cluster) enqueueSelected(s *service) {
	for _, p := range c.selected(s.Namespace, c.services.entries[apiserver.KeyOf(s.Service)].selector) {
		c.enqueuePod(p)
	}
}

// publishGroups writes a port's ServiceNetworkEndpointGroup. An empty state follows the nodes.
func (c *Cluster) publishGroups(s *service, groups *portGroups, state string) {
	var status apiserver.ServiceNEGStatus
	for _, zone := range slices.Sorted(maps.Keys(groups.zones)) {
		path := groups.zones[zone].path
		byNodes := "INACTIVE"
		if c.negZones[zone] > 0 {
			byNodes = "ACTIVE"
		}
		status.NetworkEndpointGroups = append(status.NetworkEndpointGroups, apiserver.NEGReference{
			ID: fmt.Sprint(c.compute.Group(path).GetId()), SelfLink: compute.Link(path),
			NetworkEndpointType: "GCE_VM_IP_PORT", State: cmp.Or(state, byNodes)})
	}
	if stored := apiserver.Get[*apiserver.ServiceNetworkEndpointGroup](c.store, key{Namespace: s.Namespace, Name: groups.name}); stored != nil {
		next := apiserver.Edit(stored)
		putStatus(c, next, &next.Status, status)
		return
	}
	c.create(&apiserver.ServiceNetworkEndpointGroup{Status: status, ObjectMeta: metav1.ObjectMeta{
		Namespace: s.Namespace, Name: groups.name, Labels: map[string]string{
			"networking.gke.io/managed-by":   "neg-controller",
			"networking.gke.io/service-name": s.Name,
			"networking.gke.io/service-port": strconv.Itoa(int(groups.port.Port)),
		}}})
}

// retire empties NEGs that are no longer wanted, and collects each once it is on no backend service.
func (c *Cluster) retire(s *service, groups *portGroups) {
	c.enqueueSelected(s)
	c.publishGroups(s, groups, "TO_BE_DELETED")
	var collect func()
	collect = func() {
		if again := c.services.get(apiserver.KeyOf(s.Service)); again != nil && again.ports[groups.name] != nil {
			return
		}
		maps.DeleteFunc(groups.zones, func(_ string, g *zonalGroup) bool { return c.compute.CollectGroup(g.path) })
		if len(groups.zones) > 0 {
			c.timers.After(c.fleet.options.CollectionPeriod, collect)
		} else if record := c.store.Lookup(apiserver.ServiceNEGs, key{Namespace: s.Namespace, Name: groups.name}); record != nil {
			c.store.Discard(record, nil)
		}
	}
	c.timers.After(c.fleet.options.CollectionPeriod, collect)
}
