package emulator_test

import (
	"strings"
	"testing"

	"cloud.google.com/go/iam/apiv1/iampb"
	resourcemanager "cloud.google.com/go/resourcemanager/apiv3"
	"cloud.google.com/go/resourcemanager/apiv3/resourcemanagerpb"
	iam "google.golang.org/api/iam/v1"

	"github.com/windlass/windlass/emulator"
)

const autonegEmail = "autoneg@p.iam.gserviceaccount.com"

func TestServiceAccounts(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		const name = "projects/p/serviceAccounts/" + autonegEmail
		accounts := must(iam.NewService(c.Context(), c.options()...)).Projects.ServiceAccounts
		create := accounts.Create("projects/p", &iam.CreateServiceAccountRequest{AccountId: "autoneg"})
		c.equal(must(create.Do()).Name, name)
		c.refused(errOf(create.Do()), 409, "already exists")

		policy := must(accounts.GetIamPolicy(name).OptionsRequestedPolicyVersion(3).Do())
		policy.Bindings = []*iam.Binding{{Role: "roles/iam.workloadIdentityUser", Members: []string{"serviceAccount:p.svc.id.goog[a/b]"}}}
		set := accounts.SetIamPolicy(name, &iam.SetIamPolicyRequest{Policy: policy})
		c.equal(must(set.Do()).Bindings, policy.Bindings)
		c.refused(errOf(set.Do()), 409, "ABORTED")

		must(accounts.Delete(name).Do())
		c.refused(errOf(accounts.Get(name).Do()), 404, "Unknown service account")
		must(create.Do())
		c.equal(len(c.IAM.Policy(autonegEmail).Bindings), 0)
	})
}

func TestDeletedRoleKeepsItsName(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		const name = "projects/p/roles/autonegRegional"
		roles := must(iam.NewService(c.Context(), c.options()...)).Projects.Roles
		create := roles.Create("projects/p", &iam.CreateRoleRequest{RoleId: "autonegRegional", Role: &iam.Role{Title: "autoneg"}})
		first := must(create.Do())
		c.refused(errOf(create.Do()), 409, "already exists")
		must(roles.Delete(name).Etag(first.Etag).Do())
		c.equal(must(roles.Get(name).Do()).Deleted, true)
		c.refused(errOf(create.Do()), 400, "deleted state")
		must(roles.Undelete(name, &iam.UndeleteRoleRequest{}).Do())
		c.refused(errOf(roles.Patch(name, first).Do()), 409, "ABORTED")
		patched := must(roles.Patch(name, &iam.Role{IncludedPermissions: []string{"compute.backendServices.get"}}).UpdateMask("includedPermissions").Do())
		c.equal([]any{patched.Title, len(patched.IncludedPermissions), patched.Deleted}, []any{"autoneg", 1, false})
	})
}

func TestProjectPolicy(t *testing.T) {
	inCloud(t, emulator.Options{}, func(c *cloud) {
		ctx := c.Context()
		projects := must(resourcemanager.NewProjectsRESTClient(ctx, c.options()...))
		byNumber := must(projects.GetProject(ctx, &resourcemanagerpb.GetProjectRequest{Name: "projects/p"})).Name
		c.equal(must(projects.GetProject(ctx, &resourcemanagerpb.GetProjectRequest{Name: byNumber})).ProjectId, "p")
		c.equal(strings.Contains(must(c.create(zone, withPool)).SelfLink, byNumber+"/"), true)

		get := func(version int32) *iampb.Policy {
			return must(projects.GetIamPolicy(ctx, &iampb.GetIamPolicyRequest{Resource: byNumber, Options: &iampb.GetPolicyOptions{RequestedPolicyVersion: version}}))
		}
		set := func(policy *iampb.Policy) error {
			return errOf(projects.SetIamPolicy(ctx, &iampb.SetIamPolicyRequest{Resource: "projects/p", Policy: policy}))
		}
		c.refused(set(parse[iampb.Policy](`{"bindings": [{"role": "roles/viewer", "members": ["serviceAccount:`+autonegEmail+`"]}]}`)), 400, "does not exist")
		policy := parse[iampb.Policy](`{"bindings": [{"role": "roles/viewer", "members": ["user:a@example.com"], "condition": {"expression": "true"}}]}`)
		c.refused(set(policy), 400, "must be at least 3")
		policy.Version, policy.Etag = 3, get(3).Etag
		c.equal(set(policy), nil)
		c.refused(set(policy), 409, "ABORTED")
		c.equal(get(3).Bindings, policy.Bindings)
		c.equal(strings.HasPrefix(get(1).Bindings[0].Role, "roles/viewer_withcond_"), true)
		c.refused(set(get(1)), 400, "cannot be less than the existing policy version")
	})
}
