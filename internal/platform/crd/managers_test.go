package crd

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestCountOf(t *testing.T) {
	const replicas = `{"f:spec":{"f:replicas":{}}}`
	plain, listed := fieldpath.MakePathOrDie("spec", "replicas"), fieldpath.MakePathOrDie("spec", "pools", fieldpath.KeyByFields("name", "web"), "quantity")
	for name, c := range map[string]struct {
		managers []string
		fields   string
		path     fieldpath.Path
		want     string
		restores bool
	}{
		"Flux":                       {[]string{"kustomize-controller"}, replicas, plain, "Flux", true},
		"Flux's Helm is not Helm":    {[]string{"helm-controller"}, replicas, plain, "Flux", true},
		"Argo CD":                    {[]string{"argocd-controller"}, replicas, plain, "Argo CD", true},
		"Fleet":                      {[]string{"fleetagent"}, replicas, plain, "Fleet", true},
		"Helm":                       {[]string{"helm"}, replicas, plain, "Helm", false},
		"Terraform":                  {[]string{"Terraform"}, replicas, plain, "Terraform", false},
		"Terraform's provider":       {[]string{"terraform-provider-rancher2_v5.1.0"}, replicas, plain, "Terraform", false},
		"a person":                   {[]string{"kubectl-edit"}, replicas, plain, "", false},
		"the one that restores wins": {[]string{"helm", "argocd-controller"}, replicas, plain, "Argo CD", true},
		"another field":              {[]string{"argocd-controller"}, `{"f:spec":{".":{},"f:paused":{}}}`, plain, "", false},
		"only the parent":            {[]string{"argocd-controller"}, `{"f:spec":{}}`, plain, "", false},
		"an atomic list":             {[]string{"fleetagent"}, `{"f:spec":{"f:pools":{}}}`, listed, "Fleet", true},
		"a keyed list":               {[]string{"fleetagent"}, `{"f:spec":{"f:pools":{"k:{\"name\":\"web\"}":{".":{},"f:quantity":{}}}}}`, listed, "Fleet", true},
		"another entry":              {[]string{"fleetagent"}, `{"f:spec":{"f:pools":{".":{},"k:{\"name\":\"db\"}":{"f:quantity":{}}}}}`, listed, "", false},
		"the entry without its size": {[]string{"fleetagent"}, `{"f:spec":{"f:pools":{"k:{\"name\":\"web\"}":{".":{},"f:name":{}}}}}`, listed, "", false},
		"unreadable fields":          {[]string{"fleetagent"}, `{`, plain, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			var object metav1.ObjectMeta
			for _, manager := range c.managers {
				object.ManagedFields = append(object.ManagedFields, build.Managed(manager, c.fields))
			}
			if got, want := CountOf(&object, c.path, "the size"), (fleet.Count{Field: "the size", Manager: c.want, Restores: c.restores}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
