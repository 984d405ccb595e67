package rig

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StartStandalone starts a cluster of the kind Plain or Karpenter, with nothing of nodeshed's installed.
// In the Sandbox of the result, that cluster takes the management cluster's place.
func (s *Sandbox) StartStandalone(kind string) (Cluster, error) {
	name := Unique("own")
	if err := s.order("apply", fmt.Sprintf("clusters: [{name: %s, kind: %s}]", name, kind)); err != nil {
		return Cluster{}, err
	}
	file, err := clientcmd.LoadFromFile(s.Kubeconfig())
	if err != nil {
		return Cluster{}, err
	}
	view := &Sandbox{Dir: s.Dir, control: s.control, home: name, kubeconfig: filepath.Join(s.Dir, name+".kubeconfig")}
	file.CurrentContext = name
	if err := clientcmd.WriteToFile(*file, view.kubeconfig); err != nil {
		return Cluster{}, err
	}
	cfg, err := view.Config(name)
	if err == nil {
		view.Management, err = client.NewWithWatch(cfg, client.Options{Scheme: s.Management.Scheme()})
	}
	return Cluster{Sandbox: view, Name: name, Namespace: metav1.NamespaceDefault, Kind: kind, Server: name}, err
}

// Standalone reports whether the cluster is nodeshed's own, and has no management cluster.
func (c Cluster) Standalone() bool { return c.Kind == "Plain" || c.Karpenter() }

// Karpenter reports whether the cluster's machines are NodeClaims.
func (c Cluster) Karpenter() bool { return c.Kind == "Karpenter" }

// KnownAs is nodeshed's name for the cluster.
func (c Cluster) KnownAs() string {
	if c.Standalone() {
		return "in-cluster"
	}
	return c.Name
}

// InNewNamespace returns a standalone cluster for an operator of its own, which has that namespace.
func (c Cluster) InNewNamespace(t testing.TB) Cluster {
	t.Helper()
	c.Namespace = Unique("op")
	Check(t, c.Management.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}))
	return c
}

const poolHash = "karpenter.sh/nodepool-hash"

// karpenterState is Pool.state on Karpenter. A claim that never joins stays beside the one that it is to replace.
func (p *Pool) karpenterState(machines []Machine) (string, error) {
	top := p.Top()
	var living, joined int64
	var state strings.Builder
	for _, m := range machines {
		if m.Deleting && !m.held() {
			return "", fmt.Errorf("%s is still deleting", m.Name)
		}
		if fmt.Fprint(&state, m.Name, "=", m.Deleting, " "); !m.Deleting {
			living++
		}
		if !m.Deleting && m.Node != "" {
			joined++
		}
	}
	size, static, _ := unstructured.NestedInt64(top.Object, "spec", "replicas")
	// Karpenter does not count a claim that it is replacing.
	if counted := number(top, "status", "nodes"); (static && living != size && joined != size) || (counted != living && (!static || counted != size || joined != size)) {
		return "", fmt.Errorf("NodePool %s has %d machines of %d, and has counted %d", p.Name, living, size, counted)
	}
	return state.String(), nil
}
