package apiserver

import (
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// serverVersion is that of the API types served, whatever version GKE gives the cluster.
type serverVersion struct {
	metav1.TypeMeta `json:",inline"`
	version.Info    `json:",inline"`
}

func serveDiscovery(w http.ResponseWriter, path string, groupVersion schema.GroupVersion) {
	var reply typedValue
	switch strings.Trim(path, "/") {
	case "healthz", "livez", "readyz":
		_, _ = io.WriteString(w, "ok") // The caller may have gone.
		return
	case "version":
		reply = &serverVersion{Info: version.Info{Major: "1", Minor: "37", GitVersion: "v1.37.0-gke.0", Platform: "linux/amd64"}}
	case "api":
		reply = &metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}
	case "apis":
		reply = groupList()
	default:
		list := resourceList(groupVersion)
		if len(list.APIResources) == 0 {
			writeError(w, asJSON, notFound())
			return
		}
		reply = list
	}
	asJSON.write(w, http.StatusOK, reply)
}

func groupList() *metav1.APIGroupList {
	list := &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
	for _, r := range resources {
		if r.Group != "" && !slices.ContainsFunc(list.Groups, func(g metav1.APIGroup) bool { return g.Name == r.Group }) {
			only := metav1.GroupVersionForDiscovery{GroupVersion: r.GroupVersion().String(), Version: r.Version}
			list.Groups = append(list.Groups, metav1.APIGroup{Name: r.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only})
		}
	}
	return list
}

func resourceList(groupVersion schema.GroupVersion) *metav1.APIResourceList {
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: groupVersion.String()}
	edits := []string{"get", "patch", "update"}
	for _, r := range resources {
		if r.GroupVersion() != groupVersion {
			continue
		}
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: r.plural, SingularName: strings.ToLower(r.Kind), Kind: r.Kind, Namespaced: r.namespaced,
			ShortNames: strings.Fields(r.short), Verbs: append([]string{"create", "delete", "list", "watch"}, edits...),
		})
		for _, sub := range []metav1.APIResource{
			{Name: "status", Kind: r.Kind, Verbs: edits},
			{Name: "scale", Group: "autoscaling", Version: "v1", Kind: "Scale", Verbs: edits},
			{Name: "eviction", Group: "policy", Version: "v1", Kind: "Eviction", Verbs: []string{"create"}},
		} {
			if r.has(sub.Name) {
				sub.Name = r.plural + "/" + sub.Name
				sub.Namespaced = r.namespaced
				list.APIResources = append(list.APIResources, sub)
			}
		}
	}
	return list
}
