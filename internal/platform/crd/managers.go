package crd

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// deploymentTools are known by the start of their field managers' names. Those that restore come first.
var deploymentTools = []struct {
	prefix, name string
	restores     bool
}{
	{"kustomize-controller", "Flux", true},
	{"helm-controller", "Flux", true},
	{"argocd", "Argo CD", true},
	{"fleetagent", "Fleet", true},
	{"fleet-agent", "Fleet", true},
	{"helm", "Helm", false},
	{"terraform", "Terraform", false},
}

// CountOf describes a size field, with the deployment tool that owns it, if one does.
func CountOf(obj metav1.Object, path fieldpath.Path, inWords string) fleet.Count {
	for _, tool := range deploymentTools {
		for _, entry := range obj.GetManagedFields() {
			if strings.HasPrefix(strings.ToLower(entry.Manager), tool.prefix) && owns(entry, path) {
				return fleet.Count{Field: inWords, Manager: tool.name, Restores: tool.restores}
			}
		}
	}
	return fleet.Count{Field: inWords}
}

// WrittenAt returns a time no earlier than the last write of a field, or zero if the object does not tell.
// The server dates each manager's last change, to whichever of its fields, and rounds down to the second.
func WrittenAt(obj metav1.Object, field ...string) (at time.Time) {
	var path fieldpath.Path
	for _, name := range field {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	for _, entry := range obj.GetManagedFields() {
		if entry.Time != nil && owns(entry, path) {
			at = Later(at, entry.Time.Add(time.Second))
		}
	}
	return at
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// owns reports whether an entry has the field, or has as one value the list that it is in.
func owns(entry metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return false
	}
	for i, step := range path {
		children, hasChildren := set.Children.Get(step)
		if !hasChildren {
			return set.Members.Has(step) && (i == len(path)-1 || path[i+1].Key != nil)
		}
		set = children
	}
	return false
}
