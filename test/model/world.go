package model

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
)

// platform is a kind of pool, by the name that the sandbox's tests have for it.
type platform string

const (
	clusterAPI platform = "ClusterAPI"
	topology   platform = "Topology"
	rancher    platform = "Rancher"
	gardener   platform = "Gardener"
	kubeadm    platform = "KubeadmControlPlane"
)

const (
	// clusterName is also its namespace, as Gardener has it.
	clusterName   = "model"
	poolName      = "pool"
	appsNamespace = "apps"
)

// world is one cluster with its management cluster, its cloud and its operator.
type world struct {
	scheduler
	platform             platform
	management, workload *server
	// revision is the last resourceVersion.
	revision int
	// reading is for the few requests that do not wait for the scheduler.
	reading sync.Mutex

	// owners have the pools' sizes: one of the other tables, or Rancher's Clusters.
	clusters, deployments, sets, machines, controlPlanes, owners table[*resource]
	removals                                                     table[*v1.NodeRemoval]
	rotations                                                    table[*v1.NodeRotation]

	nodes        table[*corev1.Node]
	pods         table[*corev1.Pod]
	volumes      table[*corev1.PersistentVolume]
	claims       table[*corev1.PersistentVolumeClaim]
	apps         table[*appsv1.Deployment]
	replicaSets  table[*appsv1.ReplicaSet]
	statefulSets table[*appsv1.StatefulSet]
	budgets      table[*policyv1.PodDisruptionBudget]
	attachments  table[*storagev1.VolumeAttachment]

	// These are the controllers that an ambush keeps busy. disruption counts the budgets.
	mcmDeployments, disruption *controller

	vms        map[string]*vm
	onVMChange []func(machine string)
	begun      map[string]bool
	// These are how long things take. setCreation is MCM's alone.
	boot, teardown, detach, setCreation time.Duration
	// slowly runs the work of a VM, a kubelet or a disk, which takes about so long.
	slowly        func(takes time.Duration, do func())
	preferredNode string
	// outOfStock keeps new VMs from joining.
	outOfStock bool
	// rotates has the operator run its controller of rotations too.
	rotates bool
	// usable is nil unless guardUsable was called.
	usable *referee.Budget
	lags   map[lagging]time.Duration

	// operator is the newest of the operators.
	operator  *operator
	operators []*operator
	// A fault may change a request when it is sent, and its reply when it has been served.
	onSent, onServed func(*request)

	record   referee.Record
	replicas map[string]int32
	timeline []moment
	problems []string
}

// simulate runs a story in a new world, which has no pool and no operator yet.
func simulate(t *testing.T, on platform, seed uint64, story func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(on, seed)
		defer func() {
			for _, o := range w.operators {
				o.kill()
			}
			time.Sleep(time.Minute) // a bubble must not end while a goroutine sleeps
		}()
		story(t, w)
	})
}

func newWorld(on platform, seed uint64) *world {
	w := &world{platform: on, revision: 1, vms: map[string]*vm{}, begun: map[string]bool{}, lags: map[lagging]time.Duration{},
		boot: time.Second, teardown: 500 * time.Millisecond, detach: time.Second, onSent: func(*request) {}, onServed: func(*request) {}}
	w.scheduler = scheduler{dice: rand.New(rand.NewPCG(seed, 1)), nudged: make(chan struct{}, 1), collect: func() {
		for _, o := range w.operators {
			o.collect()
		}
	}}
	w.slowly = func(takes time.Duration, do func()) { w.after(w.between(takes, 2*takes), do) }
	w.serveWorkload()
	w.serveManagement()
	w.runApps()
	switch on {
	case gardener:
		// A surplus is harmless only while it is not yet Running, and a real VM takes far longer than any lag.
		w.boot = 10 * time.Second
		w.runMCM()
	case kubeadm:
		w.runClusterAPI()
		w.runKubeadm()
	case rancher:
		w.runClusterAPI()
		w.runOwner()
		w.runPlanner()
	case topology:
		w.runClusterAPI()
		w.runOwner()
	default:
		w.runClusterAPI()
	}
	return w
}

func (w *world) serveManagement() {
	s := &server{w: w, groups: map[string][]*store{}}
	w.management = s
	platformKind := func(apiVersion, kind, plural string) table[*resource] {
		return serve(s, apiVersion, kind, plural, clusterName, &resource{})
	}
	s.serveMetadata("apiextensions.k8s.io/v1", "customresourcedefinitions")
	s.serveMetadata("v1", "secrets")
	w.removals = serve(s, v1.GroupVersion.String(), "NodeRemoval", "noderemovals", clusterName, &v1.NodeRemoval{})
	w.rotations = serve(s, v1.GroupVersion.String(), "NodeRotation", "noderotations", clusterName, &v1.NodeRotation{})
	serve(s, v1.GroupVersion.String(), "PoolPolicy", "poolpolicies", clusterName, &v1.PoolPolicy{})

	group := "machine.sapcloud.io/v1alpha1"
	if w.platform != gardener {
		group = "cluster.x-k8s.io/v1beta2"
		w.clusters = platformKind(group, "Cluster", "clusters")
		w.clusters.create(&resource{ObjectMeta: metav1.ObjectMeta{Name: clusterName}})
	}
	w.machines = platformKind(group, "Machine", "machines")
	w.sets = platformKind(group, "MachineSet", "machinesets")
	w.deployments = platformKind(group, "MachineDeployment", "machinedeployments")
	switch w.platform {
	case rancher:
		w.owners = platformKind("provisioning.cattle.io/v1", "Cluster", "clusters")
		w.owners.create(&resource{ObjectMeta: metav1.ObjectMeta{Name: clusterName}})
	case topology:
		w.owners = w.clusters
	case kubeadm:
		w.controlPlanes = platformKind("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane", "kubeadmcontrolplanes")
		w.owners = w.controlPlanes
	default:
		w.owners = w.deployments
	}
}

func (w *world) serveWorkload() {
	s := &server{w: w, groups: map[string][]*store{}}
	w.workload = s
	w.nodes = serve(s, "v1", "Node", "nodes", "", &corev1.Node{})
	w.pods = serve(s, "v1", "Pod", "pods", appsNamespace, &corev1.Pod{})
	w.volumes = serve(s, "v1", "PersistentVolume", "persistentvolumes", "", &corev1.PersistentVolume{})
	w.claims = serve(s, "v1", "PersistentVolumeClaim", "persistentvolumeclaims", appsNamespace, &corev1.PersistentVolumeClaim{})
	w.apps = serve(s, "apps/v1", "Deployment", "deployments", appsNamespace, &appsv1.Deployment{})
	w.replicaSets = serve(s, "apps/v1", "ReplicaSet", "replicasets", appsNamespace, &appsv1.ReplicaSet{})
	w.statefulSets = serve(s, "apps/v1", "StatefulSet", "statefulsets", appsNamespace, &appsv1.StatefulSet{})
	w.budgets = serve(s, "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", appsNamespace, &policyv1.PodDisruptionBudget{})
	w.attachments = serve(s, "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", "", &storagev1.VolumeAttachment{})
	serve(s, "v1", "Namespace", "namespaces", "", &corev1.Namespace{}).create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: appsNamespace}})

	// The operator watches these too, and they stay empty.
	serve(s, "v1", "Service", "services", appsNamespace, &corev1.Service{})
	serve(s, "apps/v1", "DaemonSet", "daemonsets", appsNamespace, &appsv1.DaemonSet{})
	serve(s, "batch/v1", "Job", "jobs", appsNamespace, &batchv1.Job{})
	serve(s, "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", appsNamespace, &autoscalingv2.HorizontalPodAutoscaler{})
	serve(s, "storage.k8s.io/v1", "CSINode", "csinodes", "", &storagev1.CSINode{})
	const admission = "admissionregistration.k8s.io/v1"
	serve(s, admission, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", "", &admissionv1.ValidatingWebhookConfiguration{})
	serve(s, admission, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", "", &admissionv1.MutatingWebhookConfiguration{})
}
