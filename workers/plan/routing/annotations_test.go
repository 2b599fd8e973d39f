package routing

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass/windlass/workers/plan/pass"
)

const twoNEGs = `{"network_endpoint_groups": {"80": "neg-80", "443": "neg-443"}, "zones": ["us-east1-b"]}`

func annotatedService(annotation, status string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{AutonegAnnotation: annotation, pass.NEGStatusAnnotation: status}},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}, {Port: 80}}},
	}
}

func describeRoutes(found []*Route) string {
	var lines []string
	for _, b := range found {
		if b.Fault != "" {
			return "fault: " + b.Fault
		}
		lines = append(lines, fmt.Sprint(b.NEG, " ", strings.TrimPrefix(b.BackendService, "projects/p/"), " ", b.Template.GetBalancingMode(), " ",
			b.Template.GetMaxRatePerEndpoint()+float32(b.Template.GetMaxConnectionsPerEndpoint()), " ", b.Template.GetCapacityScaler()))
	}
	return strings.Join(lines, "; ")
}

var annotationForms = map[string]string{
	`{}`:                       ``,
	`{"80": []}`:               ``,
	`{"80": [{"name": "be"}]}`: `neg-80 global/backendServices/be  0 1`,
	`{"80": [{"max_rate_per_endpoint": "2.5", "max_connections_per_endpoint": 7}]}`:                       `neg-80 global/backendServices/web-80 RATE 2.5 1`,
	`{"443": [{"region": "us-east1", "max_rate_per_endpoint": "", "max_connections_per_endpoint": 7}]}`:   `neg-443 regions/us-east1/backendServices/web-443 CONNECTION 7 1`,
	`{"80": [{"custom_metrics": [{"name": "m", "max_utilization": "0.5"}], "max_rate_per_endpoint": 1}]}`: `neg-80 global/backendServices/web-80 CUSTOM_METRICS 0 1`,
	`{"80": [{"initial_capacity": 0}]}`:                                        `neg-80 global/backendServices/web-80  0 0`,
	`{"80": [{"initial_capacity": 0, "capacity_scaler": "10"}]}`:               `neg-80 global/backendServices/web-80  0 0.1`,
	`{"80": [{"initial_capacity": 20}, {"initial_capacity": 30}], "81": [{}]}`: `neg-80 global/backendServices/web-80  0 0.3`,
	`{"443": [{"name": "b"}], "80": [{"name": "b"}, {"name": "a"}]}`:           `neg-80 global/backendServices/a  0 1; neg-80 global/backendServices/b  0 1; neg-443 global/backendServices/b  0 1`,
}

func TestEveryFormOfTheAnnotation(t *testing.T) {
	for ports, want := range annotationForms {
		if got := describeRoutes(parseRoutes("p", annotatedService(`{"backend_services": `+ports+`}`, twoNEGs))); got != want {
			t.Errorf("%s\n got %s\nwant %s", ports, got, want)
		}
	}
}

func TestAnUnusableAnnotationNamesItsFault(t *testing.T) {
	var many []string
	for i := range mostRoutes + 1 {
		many = append(many, fmt.Sprintf(`{"name": "b%d"}`, i))
	}
	for ports, want := range map[string]string{
		`{"80": {"name": "be"}}`:                                 "cannot unmarshal object",
		`{"http": [{}]}`:                                         "port numbers",
		`{"80": [{"name": "../be"}]}`:                            "not the name of a backend service",
		`{"80": [{"region": "US East"}]}`:                        "not the name of a backend service",
		`{"80": [{"max_rate_per_endpoint": "NaN"}]}`:             "not a number",
		`{"80": [{"initial_capacity": 9}]}`:                      "from 10 to 100",
		`{"80": [{"capacity_scaler": 101}]}`:                     "from 10 to 100",
		`{"80": [{"custom_metrics": [{"max_utilization": 2}]}]}`: "from 0 to 1",
		`{"80": [` + strings.Join(many, ",") + `]}`:              "more than 100 entries",
	} {
		got := describeRoutes(parseRoutes("p", annotatedService(`{"backend_services": `+ports+`}`, twoNEGs)))
		if !strings.HasPrefix(got, "fault: Service shop/web") || !strings.Contains(got, want) {
			t.Errorf("%.80s gave %q, want %q", ports, got, want)
		}
	}
}

func TestAServiceThatIsBeingDeletedStatesNothing(t *testing.T) {
	service := annotatedService(`{"backend_services": {"80": [{}]}}`, twoNEGs)
	service.DeletionTimestamp = &metav1.Time{}
	if found := parseRoutes("p", service); found != nil {
		t.Errorf("got %s", describeRoutes(found))
	}
}

func TestDefaultNamesFitCompute(t *testing.T) {
	for length := 1; length <= 63; length++ {
		for _, port := range []string{"8", "80", "443", "8080", "65535"} {
			name, whole := defaultName(strings.Repeat("a", length), port), length+1+len(port)
			if len(name) != min(whole, 63) {
				t.Errorf("%d letters and port %s gave %q", length, port, name)
			}
		}
	}
}

func FuzzAnnotations(f *testing.F) {
	for ports := range annotationForms {
		f.Add(`{"backend_services": `+ports+`}`, twoNEGs)
	}
	safe := regexp.MustCompile(`^projects/p/(global|regions/[-a-z0-9]+|zones/[-a-z0-9]+)/(backendServices|networkEndpointGroups)/[-a-z0-9]{1,63}$`)
	f.Fuzz(func(t *testing.T, annotation, status string) {
		found := parseRoutes("p", annotatedService(annotation, status))
		for i, b := range found {
			if b.Fault != "" {
				if len(found) != 1 {
					t.Fatal("a fault came with routes")
				}
				return
			}
			if scaler := b.Template.GetCapacityScaler(); !safe.MatchString(b.BackendService) || scaler != 0 && (scaler < 0.1 || scaler > 1) || i > 0 && compareRoutes(found[i-1], b) >= 0 {
				t.Fatalf("got %s", describeRoutes(found))
			}
			for _, zone := range b.Zones {
				if !safe.MatchString(b.Group(zone)) {
					t.Fatalf("got the NEG %q", b.Group(zone))
				}
			}
		}
	})
}
