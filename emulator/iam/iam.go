// Package iam emulates service accounts, custom roles and IAM policies, and Resource Manager's view
// of a project. It stores them and enforces none of them.
package iam

import (
	"encoding/binary"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/iam/apiv1/iampb"
	"google.golang.org/protobuf/proto"

	"github.com/windlass/windlass/emulator/rest"
)

var accountIDPattern = regexp.MustCompile(`^[a-z][-a-z0-9]{4,28}[a-z0-9]$`)

// API is the emulated IAM and Resource Manager. Any project exists on first use.
type API struct {
	mu       sync.Mutex
	serial   uint64
	accounts map[string]*account      // by email
	roles    map[string]*Role         // by name
	policies map[string]*iampb.Policy // by project ID or account email
}

type account struct {
	Name           string `json:"name"`
	ProjectID      string `json:"projectId"`
	UniqueID       uint64 `json:"uniqueId,string"`
	Email          string `json:"email"`
	DisplayName    string `json:"displayName,omitempty"`
	Description    string `json:"description,omitempty"`
	Etag           []byte `json:"etag"`
	OAuth2ClientID uint64 `json:"oauth2ClientId,string"`
}

// New returns an API with no accounts, roles or bindings.
func New() *API {
	return &API{accounts: map[string]*account{}, roles: map[string]*Role{}, policies: map[string]*iampb.Policy{}}
}

// Routes returns the methods of IAM v1 and of Resource Manager v3.
func (a *API) Routes() (iam, resourceManager rest.Routes) {
	const accounts, roles, project = "v1/projects/*/serviceAccounts", "v1/projects/*/roles", "v3/projects/*"
	route := func(name string, handle func(*rest.Request) (any, error)) rest.Route {
		return rest.Route{Name: name, Write: !strings.Contains(name, ".get"), Handle: func(r *rest.Request) (any, error) {
			a.mu.Lock()
			defer a.mu.Unlock()
			return handle(r) // what it returns is a copy, or is never edited
		}}
	}
	return rest.Routes{
			"POST " + accounts:                     route("serviceAccounts.create", a.createAccount),
			"GET " + accounts + "/*":               route("serviceAccounts.get", a.onAccount(getAccount)),
			"DELETE " + accounts + "/*":            route("serviceAccounts.delete", a.onAccount(a.deleteAccount)),
			"POST " + accounts + "/*:getIamPolicy": route("serviceAccounts.getIamPolicy", a.onAccountPolicy(a.getPolicy)),
			"POST " + accounts + "/*:setIamPolicy": route("serviceAccounts.setIamPolicy", a.onAccountPolicy(a.setPolicy)),
			"POST " + roles:                        route("roles.create", a.createRole),
			"GET " + roles + "/*":                  route("roles.get", a.getRole),
			"PATCH " + roles + "/*":                route("roles.patch", a.changeRole(patchRole)),
			"DELETE " + roles + "/*":               route("roles.delete", a.changeRole(deleteRole)),
			"POST " + roles + "/*:undelete":        route("roles.undelete", a.changeRole(undeleteRole)),
		}, rest.Routes{
			"GET " + project:                    route("projects.get", getProject),
			"POST " + project + ":getIamPolicy": route("projects.getIamPolicy", onProjectPolicy(a.getPolicy)),
			"POST " + project + ":setIamPolicy": route("projects.setIamPolicy", onProjectPolicy(a.setPolicy)),
		}
}

// Policy returns a copy of the policy of a project, given by ID, or of a service account, given by email.
func (a *API) Policy(owner string) *iampb.Policy {
	a.mu.Lock()
	defer a.mu.Unlock()
	return proto.CloneOf(a.policy(owner))
}

// HasAccount reports whether a service account exists.
func (a *API) HasAccount(email string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.accounts[email] != nil
}

func (a *API) newEtag() []byte {
	a.serial++
	return binary.BigEndian.AppendUint64(nil, 7<<56+a.serial)
}

func getProject(r *rest.Request) (any, error) {
	return map[string]string{
		"name": "projects/" + rest.ProjectNumber(r.Project), "projectId": r.Project, "displayName": r.Project, "state": "ACTIVE",
	}, nil
}

func (a *API) createAccount(r *rest.Request) (any, error) {
	var request struct {
		AccountID      string
		ServiceAccount struct{ DisplayName, Description string }
	}
	if err := r.Decode(&request); err != nil {
		return nil, err
	}
	if !accountIDPattern.MatchString(request.AccountID) {
		return nil, rest.Invalid("The account ID %q must be 6 to 30 characters long and match [a-z]([-a-z0-9]*[a-z0-9]).", request.AccountID)
	}
	email := request.AccountID + "@" + r.Project + ".iam.gserviceaccount.com"
	if a.accounts[email] != nil {
		return nil, rest.Errorf(http.StatusConflict, "Service account %s already exists within project projects/%s.", request.AccountID, r.Project)
	}
	etag := a.newEtag()
	id := 1e19 + a.serial
	a.accounts[email] = &account{
		Name: r.Resource + "/" + email, ProjectID: r.Project, UniqueID: id, OAuth2ClientID: id, Email: email, Etag: etag,
		DisplayName: request.ServiceAccount.DisplayName, Description: request.ServiceAccount.Description,
	}
	return a.accounts[email], nil
}

func (a *API) onAccount(handle func(*account, *rest.Request) (any, error)) func(*rest.Request) (any, error) {
	return func(r *rest.Request) (any, error) {
		found := a.accounts[r.ID("serviceAccounts")]
		switch {
		case found == nil && r.Project == "-":
			// With the wildcard, IAM does not tell a missing account from a forbidden one.
			return nil, rest.Errorf(http.StatusForbidden, "Permission 'iam.serviceAccounts.get' denied on resource (or it may not exist).")
		case found == nil || r.Project != "-" && r.Project != found.ProjectID:
			return nil, rest.NotFound("Unknown service account")
		}
		return handle(found, r)
	}
}

func getAccount(found *account, _ *rest.Request) (any, error) { return found, nil }

// deleteAccount leaves the account's bindings behind under a name that a successor does not inherit.
func (a *API) deleteAccount(found *account, _ *rest.Request) (any, error) {
	delete(a.accounts, found.Email)
	delete(a.policies, found.Email)
	member := "serviceAccount:" + found.Email
	for owner, policy := range a.policies {
		policy = proto.CloneOf(policy)
		for _, binding := range policy.Bindings {
			if at := slices.Index(binding.Members, member); at >= 0 {
				binding.Members[at] = deletedMember(member, found.UniqueID)
				policy.Etag = a.newEtag()
				a.policies[owner] = policy
			}
		}
	}
	return struct{}{}, nil
}
