package realkube

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/windlass/windlass/internal/testenv"
)

// authorizeWindlass grants the rights in deploy/permissions, and no others, to callers with no token.
// Windlass is one, as it looks up no credentials when it is given a cloud endpoint.
func (r *rig) authorizeWindlass() {
	read := func(name string, into any) {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", "permissions", name))
		r.check(err)
		r.check(yaml.Unmarshal(text, into))
	}
	var role rbacv1.ClusterRole
	var installer struct{ IncludedPermissions []string }
	read("kubernetes-rbac.yaml", &role)
	read("autoneg-installer-role.yaml", &installer)
	for _, permission := range installer.IncludedPermissions {
		if parts := strings.Split(permission, "."); parts[0] == "container" {
			verbs := []string{parts[2]}
			if parts[2] == "update" {
				// GKE's IAM has one permission for both.
				verbs = append(verbs, "patch")
			}
			role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{strings.ToLower(parts[1])}, Verbs: verbs})
		}
	}
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	r.write(http.MethodPost, rbac+"clusterroles", role)
	r.write(http.MethodPost, rbac+"clusterrolebindings", rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "system:anonymous"}},
	})
}
