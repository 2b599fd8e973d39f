package iam

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/windlass/windlass/emulator/rest"
)

var (
	roleIDPattern     = regexp.MustCompile(`^[a-zA-Z0-9_.]{3,64}$`)
	permissionPattern = regexp.MustCompile(`^[\w./]+\.\w+\.\w+$`)
)

// Role is a project's custom role.
type Role struct {
	Name                string   `json:"name"`
	Title               string   `json:"title,omitempty"`
	Description         string   `json:"description,omitempty"`
	IncludedPermissions []string `json:"includedPermissions,omitempty"`
	Stage               string   `json:"stage,omitempty"`
	Etag                string   `json:"etag"`
	Deleted             bool     `json:"deleted,omitempty"`
}

// Role returns the custom role projects/P/roles/R, even a deleted one, and whether it exists.
func (a *API) Role(name string) (Role, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.roles[name] == nil {
		return Role{}, false
	}
	role := *a.roles[name]
	role.IncludedPermissions = slices.Clone(role.IncludedPermissions)
	return role, true
}

func (a *API) createRole(r *rest.Request) (any, error) {
	var request struct {
		RoleID string
		Role   Role
	}
	if err := r.Decode(&request); err != nil {
		return nil, err
	}
	role := request.Role
	role.Name = r.Resource + "/" + request.RoleID
	role.Deleted = false
	switch existing := a.roles[role.Name]; {
	case !roleIDPattern.MatchString(request.RoleID):
		return nil, rest.Invalid("The role id %s is invalid. It doesn't match pattern \"[a-zA-Z0-9_\\.]{3,64}\".", request.RoleID)
	case existing != nil && existing.Deleted:
		return nil, rest.FailedPrecondition("You can't create a role with role_id (%s) where there is an existing role with that role_id in a deleted state.", request.RoleID)
	case existing != nil:
		return nil, rest.Errorf(http.StatusConflict, "A role named %s in projects/%s already exists.", request.RoleID, r.Project)
	}
	return a.storeRole(role)
}

func (a *API) storeRole(role Role) (any, error) {
	for _, permission := range role.IncludedPermissions {
		if !permissionPattern.MatchString(permission) {
			return nil, rest.Invalid("Permission %s is not valid.", permission)
		}
	}
	role.IncludedPermissions = slices.Compact(slices.Sorted(slices.Values(role.IncludedPermissions)))
	if role.Stage == "ALPHA" { // the enum's zero
		role.Stage = ""
	}
	role.Etag = base64.StdEncoding.EncodeToString(a.newEtag())
	a.roles[role.Name] = &role
	return &role, nil
}

func (a *API) getRole(r *rest.Request) (any, error) {
	if role := a.roles[r.Resource]; role != nil {
		return role, nil
	}
	return nil, rest.NotFound("The role named %s was not found.", r.Resource)
}

// changeRole edits a copy of a role, under the etag that came in the query or in the body.
func (a *API) changeRole(edit func(role *Role, sent Role, r *rest.Request) error) func(*rest.Request) (any, error) {
	return func(r *rest.Request) (any, error) {
		var sent Role
		_, missing := a.getRole(r)
		if err := cmp.Or(missing, r.Decode(&sent)); err != nil {
			return nil, err
		}
		role := *a.roles[r.Resource]
		if etag := cmp.Or(sent.Etag, r.Query.Get("etag")); etag != "" && etag != role.Etag {
			return nil, errConcurrentChange()
		}
		if err := edit(&role, sent, r); err != nil {
			return nil, err
		}
		return a.storeRole(role)
	}
}

func patchRole(role *Role, sent Role, r *rest.Request) error {
	if role.Deleted {
		return rest.FailedPrecondition("You can't update role %s because it is in a deleted state.", role.Name)
	}
	for field := range strings.SplitSeq(cmp.Or(r.Query.Get("updateMask"), "title,description,includedPermissions,stage"), ",") {
		switch field {
		case "title":
			role.Title = sent.Title
		case "description":
			role.Description = sent.Description
		case "includedPermissions", "included_permissions":
			role.IncludedPermissions = sent.IncludedPermissions
		case "stage":
			role.Stage = sent.Stage
		default:
			return rest.Invalid("Invalid field %q in update_mask.", field)
		}
	}
	return nil
}

func deleteRole(role *Role, _ Role, _ *rest.Request) error {
	if role.Deleted {
		return rest.FailedPrecondition("You can't delete role %s because it is already deleted.", role.Name)
	}
	role.Deleted = true
	return nil
}

func undeleteRole(role *Role, _ Role, _ *rest.Request) error {
	if !role.Deleted {
		return rest.FailedPrecondition("A role that is not deleted cannot be undeleted.")
	}
	role.Deleted = false
	return nil
}
