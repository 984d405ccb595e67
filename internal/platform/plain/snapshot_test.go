package plain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

func TestANodesLabelsGiveItsPoolAndWhatToDoInstead(t *testing.T) {
	for labels, want := range map[string]string{
		"eks.amazonaws.com/nodegroup=web":        "EKS web [worker] aws autoscaling",
		"cloud.google.com/gke-nodepool=web":      "GKE web [worker] gcloud compute",
		"kubernetes.azure.com/agentpool=web":     "AKS web [worker] az aks",
		"karpenter.sh/nodepool=web":              "Karpenter web [worker] NodeClaims",
		"node-role.kubernetes.io/control-plane=": "Kubernetes control-plane [control-plane] kubeadm reset",
		"kubernetes.io/os=linux":                 "Kubernetes worker [worker] kubeadm reset",
		"node-role.kubernetes.io/etcd=true":      "k3s etcd [etcd] uninstall script",
	} {
		key, value, _ := strings.Cut(labels, "=")
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{key: value}}}
		if strings.HasPrefix(want, "k3s") {
			node.Status.NodeInfo.KubeletVersion = "v1.34.1+k3s1"
		}
		c := ClusterOf(fleet.Key{}, []*corev1.Node{node})
		advice, ok := strings.CutPrefix(want, fmt.Sprint(c.Platform, " ", c.Machines[0].Pool, " ", c.Pools[0].Roles, " "))
		if !ok || c.Pools[0].Change.Supported() || !strings.Contains(c.Change.Reason(), advice) {
			t.Errorf("%s: got %s with %+v, want %s", labels, c.Platform, c.Pools[0], want)
		}
	}
}

func TestAManagementClusterIsServedOnlyIfAskedFor(t *testing.T) {
	home := func(context.Context) (string, error) { return "nodeshed", nil }
	tenant := fleet.Query{Namespace: "tenant", Cluster: fleet.OwnCluster}
	managing := tenant
	managing.Management = true
	for name, c := range map[string]struct {
		scope   Scope
		queries []fleet.Query
		want    error
	}{
		"by no scope":              {Scope{}, []fleet.Query{{}}, fleet.ErrNotInstalled},
		"by default":               {Scope{Namespace: home}, []fleet.Query{{Management: true}}, fleet.ErrNotInstalled},
		"once its CRDs have gone":  {Scope{Namespace: home}, []fleet.Query{managing, {}}, fleet.ErrNotInstalled},
		"and never to its tenants": {Scope{Namespace: home, Always: true}, []fleet.Query{managing}, nil},
	} {
		p := &Platform{scope: c.scope, served: make(chan struct{})}
		for _, q := range c.queries {
			if clusters, err := p.Clusters(t.Context(), q); len(clusters) > 0 || !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, %v", name, clusters, err)
			}
		}
	}
}
