package crd

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// Count returns how many objects have some labels, by the API server's own cache: a consistent
// list can wait 100 ms for etcd. It asks for a table, which is a fraction of the objects' size.
func (g *Group) Count(ctx context.Context, resource, namespace string, selector *metav1.LabelSelector) (int, error) {
	api, err := g.API(ctx)
	if err != nil {
		return 0, err
	}
	labels, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return 0, err
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(g.server.Config, g.server.HTTP)
	if err != nil {
		return 0, err
	}
	raw, err := server.RESTClient().Get().AbsPath("/apis", g.name, api.version).Namespace(namespace).Resource(resource).
		Param("labelSelector", labels.String()).Param("resourceVersion", "0").Param("includeObject", string(metav1.IncludeNone)).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Do(ctx).Raw()
	var table metav1.Table
	if err == nil {
		err = json.Unmarshal(raw, &table)
	}
	if err == nil && table.Kind != "Table" {
		err = fmt.Errorf("asked for a table of %s, and got a %s", resource, table.Kind)
	}
	return len(table.Rows), err
}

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
