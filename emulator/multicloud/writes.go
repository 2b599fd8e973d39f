package multicloud

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

var (
	idPattern    = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
	fleetPattern = regexp.MustCompile(`^projects/[0-9]+$`)
)

func parentOf(name string) string { return path.Dir(path.Dir(name)) }

func (a *API) create(kind, name string, request object) (proto.Message, error) {
	resource := object{request.get(bodyField(kind)).Message()}
	switch id := request.text(bodyField(kind) + "Id"); {
	case !idPattern.MatchString(id) || !resource.IsValid():
		return nil, invalid("a resource and its ID, of up to 63 lowercase letters, digits and hyphens, are required")
	case a.exists(name):
		return nil, status.Errorf(codes.AlreadyExists, "resource %q already exists", name)
	case strings.HasSuffix(kind, "NodePool") && !a.exists(parentOf(name)):
		return nil, notFound(parentOf(name))
	}
	resource.set("name", name)
	if err := cmp.Or(a.check(kind, resource, ""), a.idle(resource), a.signIn(resource)); err != nil {
		return nil, err
	}
	for path, value := range defaults[kind] {
		if !resource.has(path) {
			resource.set(path, value)
		}
	}
	resource.set("uid", uuid.NewString())
	resource.set("createTime", timestamppb.Now().ProtoReflect())
	if resource.has("fleet") {
		resource.set("fleet.membership", resource.text("fleet.project")+"/locations/global/memberships/"+path.Base(name))
		resource.set("endpoint", path.Base(name)+".multicloud.invalid")
	}
	return a.start("create", "PROVISIONING", resource, request, func() error {
		if kind == "AzureClient" {
			resource.set("pemCertificate", certificate())
		}
		return nil
	}), nil
}

func certificate() string {
	public, private, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0)}
	der, _ := x509.CreateCertificate(rand.Reader, template, template, public, private) // nor does signing this
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func (a *API) update(kind string, resource, request object) (proto.Message, error) {
	body := object{request.get(bodyField(kind)).Message()}
	mask := request.get("updateMask.paths").List()
	if mask.Len() == 0 {
		return nil, invalid("update_mask must not be empty")
	}
	next := resource.clone()
	for i := range mask.Len() {
		path := mask.Get(i).String()
		if !slices.Contains(updatable[kind], path) {
			return nil, invalid("update_mask: field %q cannot be updated", path)
		}
		next.copyFrom(body, path)
	}
	if err := cmp.Or(checkEtag(resource, body), a.idle(resource), a.check(kind, next, versionOf(resource))); err != nil {
		return nil, err
	}
	return a.start("update", "RECONCILING", resource, request, func() error {
		err := a.signIn(next)
		if err == nil {
			proto.Reset(resource.Interface())
			proto.Merge(resource.Interface(), next.Interface())
		}
		return err
	}), nil
}

func (a *API) delete(resource, request object) (proto.Message, error) {
	name := resource.text("name")
	if err := cmp.Or(checkEtag(resource, request), a.idle(resource)); err != nil {
		return nil, err
	}
	for otherName, other := range a.resources {
		if parentOf(otherName) == name {
			return nil, notNow("cluster %q still has node pools", name)
		}
		if other.text("azureClient") == name {
			return nil, notNow("client %q is in use by cluster %q", name, otherName)
		}
	}
	return a.start("delete", "STOPPING", resource, request, func() error {
		delete(a.resources, name)
		return nil
	}), nil
}

func checkEtag(resource, given object) error {
	if etag := given.text("etag"); etag != "" && etag != resource.text("etag") {
		return status.Errorf(codes.Aborted, "the etag %q is not the current one", etag)
	}
	return nil
}

// idle refuses a write while the resource, its cluster or one of its pools is changing. How the real
// API words this is unknown, so it has the code that tells a caller least.
func (a *API) idle(resource object) error {
	name := resource.text("name")
	for otherName, other := range a.resources {
		if (otherName == name || otherName == parentOf(name) || parentOf(otherName) == name) && other.get("reconciling").Bool() {
			return notNow("resource %q has an operation in progress", otherName)
		}
	}
	return nil
}

// signIn fails if a cluster's client is gone, or Azure does not know its certificate.
func (a *API) signIn(cluster object) error {
	name := cluster.text("azureClient")
	switch client, found := a.resources[name]; {
	case name == "":
	case !found || client.get("reconciling").Bool():
		return notNow("client %q does not exist, or is not ready", name)
	case slices.Contains(a.unregistered, client.text("applicationId")):
		return notNow("failed to authenticate to Azure: the certificate of client %q is not registered with application %s", name, client.text("applicationId"))
	}
	return nil
}

// check judges a resource as it would be. Running is its version before an update.
func (a *API) check(kind string, resource object, running string) error {
	for path := range strings.FieldsSeq(required[kind]) {
		if !resource.has(path) {
			return invalid("%s is required", path)
		}
	}
	name := resource.text("name")
	client := resource.text("azureClient")
	switch region := cmp.Or(resource.text("awsRegion"), resource.text("azureRegion")); {
	case kind == "AzureClient":
		return nil
	case region == "":
		least := resource.get("autoscaling.minNodeCount").Int()
		most := resource.get("autoscaling.maxNodeCount").Int()
		if least < 1 || least > most || most > 50 {
			return invalid("autoscaling needs 1 <= min_node_count <= max_node_count <= 50")
		}
	case !slices.Contains(regions[cloudOf(kind)], region):
		return invalid("region %q is not supported from this location", region)
	case !fleetPattern.MatchString(resource.text("fleet.project")):
		return invalid("fleet.project must be of the form projects/<project-number>")
	case len(resource.text("description")) > 255:
		return invalid("description holds at most 255 bytes")
	case kind == "AzureCluster" && (client != "") == resource.has("azureServicesAuthentication"):
		return invalid("exactly one of azure_client and azure_services_authentication is required")
	case client != "" && path.Dir(client) != parentOf(name)+"/azureClients":
		return invalid("azure_client must be of the form %s/azureClients/<client-id>", parentOf(name))
	}
	return a.checkVersion(resource, running)
}

func versionOf(resource object) string {
	return cmp.Or(resource.text("version"), resource.text("controlPlane.version"))
}

func (a *API) checkVersion(resource object, running string) error {
	name := resource.text("name")
	version := versionOf(resource)
	at := versionIndex(version)
	from := versionIndex(running)
	switch {
	case version == running:
		return nil
	case at < 0 || running == "" && !versions[at].enabled:
		return invalid("version %q is not supported", version)
	case at < from || from >= 0 && resource.has("controlPlane") && versions[at].minor > versions[from].minor+1:
		return invalid("cannot go from version %s to %s", running, version)
	}
	for otherName, other := range a.resources {
		plane := versionIndex(versionOf(other))
		pool := at
		if parentOf(otherName) == name {
			plane, pool = pool, plane
		} else if otherName != parentOf(name) {
			continue
		}
		if pool > plane || versions[plane].minor-versions[pool].minor > 2 {
			return invalid("node pools may be up to two minor versions behind the control plane, and never ahead of it")
		}
	}
	return nil
}
