package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

// model names the real cluster, and its pool and workload, from which the others are copied.
const model = "model"

// copier fills a sandbox with copies of what its controllers have built. They would take hours over thousands.
type copier struct {
	rig.Cluster
	b *testing.B
	// These are the originals.
	owner, deployment, set, machine *unstructured.Unstructured
}

func newCopier(b *testing.B) *copier {
	c := &copier{b: b, Cluster: ownSandbox(b, model,
		"pools: [{name: model, replicas: 1}], workloads: [{name: model, pool: model, replicas: 2, maxUnavailable: 1}]")}
	pool := c.Pool(b, model)
	pool.AwaitRest()
	c.owner, c.deployment = c.Object(b, rig.ClusterKind, model), pool.Top()
	c.set, c.machine = c.Object(b, rig.SetKind, pool.M[0].Set), c.Object(b, rig.MachineKind, pool.M[0].Name)

	c.suspendControllers()
	c.Kubectl("", "delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all").Want(b, 0)
	// Without the subresource, one request writes an object with its status.
	for _, original := range []*unstructured.Unstructured{c.owner, c.deployment, c.set, c.machine} {
		name := strings.ToLower(original.GetKind()) + "s.cluster.x-k8s.io"
		versions := c.Kubectl("", "get", "crd", name, "-o", "jsonpath={.spec.versions[*].name}").Want(b, 0).Stdout
		at := slices.Index(strings.Fields(versions), rig.MachineKind.Version)
		c.Kubectl("", "patch", "crd", name, "--type=json", fmt.Sprintf(`-p=[{"op":"remove","path":"/spec/versions/%d/subresources/status"}]`, at)).Want(b, 0)
		rig.Eventually(b, name+" to take a status", func() error {
			trial := copyOf(original, "trial", "trial", nil)
			rig.Check(b, c.Management.Create(b.Context(), trial, client.DryRunAll))
			return rig.Unless(trial.Object["status"] != nil, "it is dropped")
		})
	}
	return c
}

// suspendControllers stops those of the sandbox's own children that would act on the copies.
func (c *copier) suspendControllers() {
	for _, file := range rig.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", c.Process().Pid)))(c.b) {
		for child := range strings.FieldsSeq(string(rig.Must(os.ReadFile(file))(c.b))) {
			if !strings.Contains(string(rig.Must(os.ReadFile("/proc/"+child+"/cmdline"))(c.b)), "kube-apiserver") {
				pid := rig.Must(strconv.Atoi(child))(c.b)
				rig.Check(c.b, syscall.Kill(pid, syscall.SIGSTOP))
				c.b.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
			}
		}
	}
}

func renew(o metav1.Object, name string, owner metav1.Object) {
	o.SetName(name)
	o.SetUID("")
	o.SetResourceVersion("")
	if owners := o.GetOwnerReferences(); owner != nil {
		owners[0].Name, owners[0].UID = owner.GetName(), owner.GetUID()
		o.SetOwnerReferences(owners[:1])
	}
}

func copyOf(original *unstructured.Unstructured, cluster, name string, owner metav1.Object) *unstructured.Unstructured {
	u := original.DeepCopy()
	renew(u, name, owner)
	if labels := u.GetLabels(); u.GetKind() != rig.ClusterKind.Kind {
		labels["cluster.x-k8s.io/cluster-name"] = cluster
		u.SetLabels(labels)
		set(u, cluster, "spec", "clusterName")
	}
	return u
}

func set[V string | int64](u *unstructured.Unstructured, value V, path ...string) {
	_ = unstructured.SetNestedField(u.Object, value, path...) // the originals have every parent
}

func (c *copier) create(u *unstructured.Unstructured) {
	c.b.Helper()
	rig.Check(c.b, c.Management.Create(c.b.Context(), u))
}

func nodeName(cluster string, n int) string { return fmt.Sprintf("%s-node-%04d", cluster, n) }

func providerID(node string) string { return "sandbox://" + node }

// poolSize is that of every copied pool.
const poolSize = 25

// addCluster adds a cluster that shares the model's API server, or gives it the machines from..to.
func (c *copier) addCluster(name string, from, to int) {
	if from == 0 {
		c.create(copyOf(c.owner, name, name, nil))
		var secret corev1.Secret
		rig.Check(c.b, c.Management.Get(c.b.Context(), client.ObjectKey{Namespace: c.Namespace, Name: model + "-kubeconfig"}, &secret))
		renew(&secret, name+"-kubeconfig", nil)
		rig.Check(c.b, c.Management.Create(c.b.Context(), &secret))
	}
	owner := c.Object(c.b, rig.ClusterKind, name)
	for ; from < to; from += poolSize {
		pool := owner
		for _, original := range []*unstructured.Unstructured{c.deployment, c.set} {
			pool = copyOf(original, name, fmt.Sprintf("%s-pool-%d", name, from/poolSize), pool)
			set(pool, int64(poolSize), "spec", "replicas")
			set(pool, int64(poolSize), "status", "replicas")
			c.create(pool)
		}
		inParallel(c.b, from, from+poolSize, func(n int) error {
			machine := copyOf(c.machine, name, fmt.Sprintf("%s-%04d", pool.GetName(), n), pool)
			set(machine, nodeName(name, n), "status", "nodeRef", "name")
			set(machine, providerID(nodeName(name, n)), "spec", "providerID")
			return c.Management.Create(c.b.Context(), machine)
		})
	}
}

func inParallel(b *testing.B, from, to int, do func(n int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for n := from; n < to; n++ {
		group.Go(func() error { return do(n) })
	}
	rig.Check(b, group.Wait())
}

func sizeOf[T any](b *testing.B, object T) int { return len(rig.Must(json.Marshal(object))(b)) }
