package crd

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// GetForeign returns the JSON of an object whose kind is known only at run time.
func (s Server) GetForeign(ctx context.Context, kind schema.GroupKind, namespace, name string) ([]byte, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(s.Config, s.HTTP)
	if err != nil {
		return nil, err
	}
	api := server.RESTClient()
	var group metav1.APIGroup
	if err := api.Get().AbsPath("/apis", kind.Group).Do(ctx).Into(&group); err != nil {
		return nil, err
	}
	for _, version := range group.Versions {
		var served metav1.APIResourceList
		if err := api.Get().AbsPath("/apis", version.GroupVersion).Do(ctx).Into(&served); err != nil {
			return nil, err
		}
		for _, r := range served.APIResources {
			if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
				return api.Get().AbsPath("/apis", version.GroupVersion).Namespace(namespace).Resource(r.Name).Name(name).Do(ctx).Raw()
			}
		}
	}
	return nil, fmt.Errorf("the management cluster does not serve %s", kind)
}
