package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PoolLabel is on the machines and nodes of each pool.
const PoolLabel = "sandbox.nodeshed.io/pool"

// The kinds that tests read and change. In a Gardener or Karpenter cluster, the first three stand for that platform's.
var (
	MachineKind      = schema.FromAPIVersionAndKind("cluster.x-k8s.io/v1beta2", "Machine")
	SetKind          = MachineKind.GroupVersion().WithKind("MachineSet")
	DeploymentKind   = MachineKind.GroupVersion().WithKind("MachineDeployment")
	ClusterKind      = MachineKind.GroupVersion().WithKind("Cluster")
	RancherKind      = schema.FromAPIVersionAndKind("provisioning.cattle.io/v1", "Cluster")
	ControlPlaneKind = schema.FromAPIVersionAndKind("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane")
)

var serial atomic.Int32

// Unique returns a name that is no part of any other.
func Unique(prefix string) string { return fmt.Sprintf("%s%03dx", prefix, serial.Add(1)) }

// Cluster is a workload cluster of the fleet.
type Cluster struct {
	*Sandbox
	Name, Namespace, Kind string
	// Server is the cluster that started its API server.
	Server string
	// Via is the kubeconfig that nodeshed's command line gets, if not the sandbox's own.
	Via string
}

// Apply adds to the cluster, or starts it. Each line is a field of the fleet file.
func (c Cluster) Apply(t testing.TB, fields ...string) {
	t.Helper()
	Check(t, c.TryApply(fields...))
}

// TryApply is Apply outside a test.
func (c Cluster) TryApply(fields ...string) error {
	if c.Server != c.Name {
		fields = append(fields, "sharesAPIServerWith: "+c.Server)
	}
	if c.Standalone() {
		c.Namespace = metav1.NamespaceDefault
	}
	return c.order("apply", fmt.Sprintf("clusters: [{name: %s, namespace: %s, kind: %s, %s}]", c.Name, c.Namespace, cmp.Or(c.Kind, "ClusterAPI"), strings.Join(fields, ", ")))
}

// Start launches the command line, narrowed to the cluster.
func (c Cluster) Start(args ...string) *Running {
	narrowing := []string{"--cluster", c.Name}
	if c.Standalone() {
		narrowing = []string{"-n", c.Namespace}
	}
	return c.Launch(cmp.Or(c.Via, c.Kubeconfig()), "", "nodeshed", append(args, narrowing...)...)
}

// Run runs the command line, narrowed to the cluster.
func (c Cluster) Run(args ...string) Result { return c.Start(args...).Result() }

// Object reads one of the cluster's objects in the management cluster.
func (c Cluster) Object(t testing.TB, kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(c.own(kind))
	Check(t, c.Management.Get(context.Background(), client.ObjectKey{Namespace: c.Namespace, Name: name}, u))
	return u
}

// Patch sends a merge patch, or a JSON patch if it is a list.
func (c Cluster) Patch(t testing.TB, kind schema.GroupVersionKind, name, patch string, opts ...client.PatchOption) {
	t.Helper()
	kindOfPatch := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		kindOfPatch = types.JSONPatchType
	}
	Check(t, c.Management.Patch(context.Background(), c.Object(t, kind, name), client.RawPatch(kindOfPatch, []byte(patch)), opts...))
}

// Annotate sets an annotation, or with a nil value removes it.
func (c Cluster) Annotate(t testing.TB, kind schema.GroupVersionKind, name, key string, value any) {
	t.Helper()
	c.Patch(t, kind, name, string(Must(json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}}))(t)))
}

// Pool is one test's pool.
type Pool struct {
	Cluster
	T    testing.TB
	Name string
	API  kubernetes.Interface
	// M are its machines when the test last took stock, in order of name, which is the order in which a set picks victims.
	// MCM has no such order, so NewPool tells it to spare all but the first.
	M []Machine

	fields  string
	replica int
	stock   stock
	top     metav1.OwnerReference
}

// Machine is a Machine of either platform. Node is empty until it has joined.
type Machine struct {
	Name, Node, Set string
	UID             types.UID
	Deleting        bool
	Labels          map[string]string
	Annotations     map[string]string
	Finalizers      []string
}

// NewPool adds a pool with a name of its own. Each of fields is a field of the fleet file.
func (c Cluster) NewPool(t testing.TB, replicas int, fields ...string) *Pool {
	t.Helper()
	p := &Pool{Cluster: c, T: t, Name: Unique("p"), API: c.Clients(t, c.Server)}
	p.replica, p.fields = replicas, strings.Join(fields, ", ")
	if c.Kind == "Rancher" && !strings.Contains(p.fields, "drainBeforeDelete") {
		p.fields = strings.Join(append(fields, "drainBeforeDelete: true"), ", ")
	}
	p.Change()
	// The sandbox does not wait for machines that never join.
	Eventually(t, "the machines of "+p.Name, func() error { return Unless(len(p.Machines()) == replicas, "some are missing") })
	for i, m := range p.Machines() {
		if c.Gardener() && i > 0 {
			p.Annotate(t, MachineKind, m.Name, Priority, "4")
		}
	}
	p.TakeStock()
	return p
}

// Pool returns a pool that the fleet has.
func (c Cluster) Pool(t testing.TB, name string) *Pool {
	t.Helper()
	p := &Pool{Cluster: c, T: t, Name: name, API: c.Clients(t, c.Server)}
	p.TakeStock()
	return p
}

// Change applies the pool again with more fields. A changed VM starts a rollout.
func (p *Pool) Change(fields ...string) {
	p.T.Helper()
	all := slices.DeleteFunc(append([]string{"name: " + p.Name, fmt.Sprint("replicas: ", p.replica), p.fields}, fields...), func(f string) bool { return f == "" })
	p.Apply(p.T, "pools: [{"+strings.Join(all, ", ")+"}]")
}

func (p *Pool) list(kind schema.GroupVersionKind) []unstructured.Unstructured {
	p.T.Helper()
	if p.Kind == "Plain" {
		return nil
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(p.own(kind))
	labels := client.MatchingLabels{PoolLabel: p.Name}
	if !p.Gardener() && !p.Karpenter() {
		labels["cluster.x-k8s.io/cluster-name"] = p.Cluster.Name
	}
	Check(p.T, p.Management.List(context.Background(), list, client.InNamespace(p.Namespace), labels))
	return list.Items
}

// Machines lists the pool's machines now.
func (p *Pool) Machines() []Machine {
	p.T.Helper()
	var machines []Machine
	if p.Kind == "Plain" {
		for _, node := range p.nodes() {
			machines = append(machines, Machine{Name: node.Name, Node: node.Name, UID: node.UID})
		}
		return machines
	}
	for _, u := range p.list(MachineKind) {
		m := Machine{Name: u.GetName(), Node: p.nodeOf(&u), UID: u.GetUID(), Deleting: u.GetDeletionTimestamp() != nil,
			Labels: u.GetLabels(), Annotations: u.GetAnnotations(), Finalizers: u.GetFinalizers()}
		if owner := metav1.GetControllerOf(&u); owner != nil {
			m.Set = owner.Name
		}
		if p.Karpenter() {
			m.Set = m.Annotations[poolHash]
		}
		machines = append(machines, m)
	}
	return machines
}

// Await waits for a machine that matches, and returns it.
func (p *Pool) Await(what string, matches func(Machine) bool) (found Machine) {
	p.T.Helper()
	Eventually(p.T, what, func() error {
		machines := p.Machines()
		i := slices.IndexFunc(machines, matches)
		if i >= 0 {
			found = machines[i]
		}
		return Unless(i >= 0, "the pool has %+v", machines)
	})
	return found
}

// Sets names the pool's MachineSets. On Karpenter, the hash of its template stands for one.
func (p *Pool) Sets() (names []string) {
	p.T.Helper()
	if p.Karpenter() {
		return []string{p.Top().GetAnnotations()[poolHash]}
	}
	for _, set := range p.list(SetKind) {
		names = append(names, set.GetName())
	}
	return names
}

// In returns the pool for a subtest.
func (p Pool) In(t testing.TB) *Pool {
	p.T = t
	return &p
}

// IsNew reports whether a machine has come since the test last took stock.
func (p *Pool) IsNew(m Machine) bool {
	return !slices.ContainsFunc(p.M, func(old Machine) bool { return old.UID == m.UID })
}

// Top returns the pool's MachineDeployment, or else its bare set or control plane. It is nil if there is none.
func (p *Pool) Top() *unstructured.Unstructured {
	p.T.Helper()
	if p.Kind == "Plain" {
		return nil
	}
	if p.Gardener() || p.Karpenter() {
		p.top = metav1.OwnerReference{APIVersion: p.own(DeploymentKind).GroupVersion().String(), Kind: p.own(DeploymentKind).Kind, Name: p.Name}
	} else if p.top.Name == "" {
		p.top = metav1.OwnerReference{APIVersion: ControlPlaneKind.GroupVersion().String(), Kind: ControlPlaneKind.Kind, Name: p.Name}
		if sets := p.list(SetKind); len(sets) > 0 {
			p.top = *cmp.Or(metav1.GetControllerOf(&sets[0]), metav1.NewControllerRef(&sets[0], SetKind))
		} else if machines := p.list(MachineKind); len(machines) > 0 {
			p.top = *cmp.Or(metav1.GetControllerOf(&machines[0]), &p.top)
		}
	}
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(schema.FromAPIVersionAndKind(p.top.APIVersion, p.top.Kind))
	err := p.Management.Get(context.Background(), client.ObjectKey{Namespace: p.Namespace, Name: p.top.Name}, u)
	if apierrors.IsNotFound(err) {
		return nil
	}
	Check(p.T, err)
	return u
}

// owner returns the object that owns the pool's size, a JSON pointer to the size, and its value: -1 if the pool is gone.
func (p *Pool) owner() (*unstructured.Unstructured, string, int64) {
	p.T.Helper()
	var u *unstructured.Unstructured
	var list, field string
	var top *unstructured.Unstructured
	if p.Kind != "Rancher" {
		top = p.Top()
	}
	switch {
	case p.Kind == "Rancher":
		u, list, field = p.Object(p.T, RancherKind, p.Cluster.Name), "spec/rkeConfig/machinePools", "quantity"
	case p.Kind == "Topology" && (top == nil || top.GetKind() != ControlPlaneKind.Kind):
		u, list, field = p.Object(p.T, ClusterKind, p.Cluster.Name), "spec/topology/workers/machineDeployments", "replicas"
	case top == nil:
		return nil, "", -1
	case p.Kind == "Topology":
		u = p.Object(p.T, ClusterKind, p.Cluster.Name)
		return u, "/spec/topology/controlPlane/replicas", number(u, "spec", "topology", "controlPlane", "replicas")
	default:
		return top, "/spec/replicas", number(top, "spec", "replicas")
	}
	entries, _, _ := unstructured.NestedSlice(u.Object, strings.Split(list, "/")...)
	for i, e := range entries {
		if entry := e.(map[string]any); entry["name"] == p.Name {
			size, _ := entry[field].(int64)
			return u, fmt.Sprintf("/%s/%d/%s", list, i, field), size
		}
	}
	return u, "", -1
}

func number(u *unstructured.Unstructured, path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(u.Object, path...)
	return n
}

// Size is the pool's size at its owner, or -1 if the pool is gone.
func (p *Pool) Size() int {
	_, _, size := p.owner()
	return int(size)
}

// Resize changes the size at its owner, as a user or another tool would.
func (p *Pool) Resize(by int, opts ...client.PatchOption) {
	p.T.Helper()
	Eventually(p.T, "the size to be written", func() error {
		u, pointer, size := p.owner()
		patch := fmt.Sprintf(`[{"op":"add","path":%q,"value":%d},{"op":"add","path":"/metadata/resourceVersion","value":%q}]`, pointer, size+int64(by), u.GetResourceVersion())
		return p.Management.Patch(context.Background(), u, client.RawPatch(types.JSONPatchType, []byte(patch)), opts...)
	})
}

// DeleteMachine deletes a Machine, as kubectl would.
func (p *Pool) DeleteMachine(m Machine) {
	p.T.Helper()
	Check(p.T, p.Management.Delete(context.Background(), p.Object(p.T, MachineKind, m.Name)))
}

// Node reads a machine's Node.
func (p *Pool) Node(m Machine) *corev1.Node {
	p.T.Helper()
	return Must(p.API.CoreV1().Nodes().Get(context.Background(), m.Node, metav1.GetOptions{}))(p.T)
}

// PatchNode sends a merge patch to a machine's Node.
func (p *Pool) PatchNode(m Machine, patch string) {
	p.T.Helper()
	Must(p.API.CoreV1().Nodes().Patch(context.Background(), m.Node, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))(p.T)
}
