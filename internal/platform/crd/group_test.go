package crd

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

func TestAClusterScopedKindIsListedWhateverTheNamespace(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/apis/example.com/v1" {
			fmt.Fprint(w, `{"resources":[{"name":"nodes"}]}`)
		} else {
			fmt.Fprintf(w, `{"apiVersion":"example.com/v1","kind":"NodeList","items":[{"metadata":{"name":%q}}]}`, r.URL.Path)
		}
	}))
	defer server.Close()
	for scoped, want := range map[bool]string{true: "/apis/example.com/v1/nodes", false: "/apis/example.com/v1/namespaces/fleet/nodes"} {
		group := NewGroup(Server{Config: &rest.Config{Host: server.URL}, HTTP: server.Client()}, "example.com", []string{"v1"},
			Kind{Resource: "nodes", Object: &corev1.Node{}, List: &corev1.NodeList{}, ClusterScoped: scoped})
		// A list without a filter is streamed.
		for _, opts := range [][]client.ListOption{nil, {client.HasLabels{"pool"}}} {
			var list corev1.NodeList
			if err := group.List(t.Context(), fleet.Query{Namespace: "fleet"}, &list, opts...); err != nil || list.Items[0].Name != want {
				t.Errorf("with %v it listed %v and got %v, want %s", opts, list.Items, err, want)
			}
		}
	}
}
