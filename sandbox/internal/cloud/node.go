package cloud

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/kubelet"
)

const (
	// PoolLabel names the pool on each of its Nodes.
	PoolLabel = "sandbox.nodeshed.io/pool"
	// KubernetesVersion is the version that machines and nodes report.
	KubernetesVersion = "v1.36.3"
	// ClusterLabel names the cluster on each of its Nodes, which may share an API server with others.
	ClusterLabel = "sandbox.nodeshed.io/cluster"
	// Architecture is that of every VM.
	Architecture = "amd64"

	operatingSystem = "linux"
)

// Capacity is what the Node of such a VM offers.
func (s MachineSpec) Capacity() (corev1.ResourceList, error) {
	cpu, err := resource.ParseQuantity(s.CPU)
	if err != nil {
		return nil, err
	}
	memory, err := resource.ParseQuantity(s.Memory)
	if err != nil {
		return nil, err
	}
	return corev1.ResourceList{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory, corev1.ResourcePods: resource.MustParse("110")}, nil
}

// Zone is where a pool's nth VM runs, counting from 0.
func (s MachineSpec) Zone(n int) string {
	if len(s.Zones) == 0 {
		return "zone-a"
	}
	return s.Zones[n%len(s.Zones)]
}

// join registers the VM's Node, in place of any that has its name.
func (v *vm) join(ctx context.Context) error {
	size, err := v.spec.Capacity()
	if err != nil {
		return err
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: v.node,
			Labels: map[string]string{
				corev1.LabelHostname: v.node, corev1.LabelTopologyZone: v.zone, corev1.LabelOSStable: operatingSystem, corev1.LabelArchStable: Architecture,
				ClusterLabel: v.cluster, PoolLabel: v.spec.Pool, kubelet.PowerLabel: "on",
			},
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: corev1.NodeSpec{ProviderID: v.providerID},
		Status: corev1.NodeStatus{
			Capacity: size, Allocatable: size,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: v.address}, {Type: corev1.NodeHostName, Address: v.node}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: KubernetesVersion},
		},
	}
	maps.Copy(node.Labels, v.labels)
	v.assignRoles(node)
	if key := v.spec.StartupTaint; key != "" {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute})
	}
	nodes := v.api.CoreV1().Nodes()
	created, err := nodes.Create(ctx, node, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if err = nodes.Delete(ctx, v.node, metav1.DeleteOptions{}); err == nil {
			created, err = nodes.Create(ctx, node, metav1.CreateOptions{})
		}
	}
	if err != nil || !v.spec.Kubeadm {
		return err
	}
	return v.runKubeadm(ctx, created)
}

// powerOff silences the kubelet and does at once what the node controller
// does when its heartbeats have stopped.
func (v *vm) powerOff(ctx context.Context) error {
	if v.node == "" {
		return nil
	}
	// One write, or KWOK would make the node ready again.
	off := `{"metadata":{"labels":{"` + kubelet.PowerLabel + `":"off"}},"status":{"conditions":[` +
		`{"type":"Ready","status":"Unknown","reason":"NodeStatusUnknown","message":"The VM is stopped.",` +
		`"lastTransitionTime":"` + time.Now().UTC().Format(time.RFC3339) + `"}]}}`
	if _, err := v.api.CoreV1().Nodes().PatchStatus(ctx, v.node, []byte(off)); err != nil {
		return err
	}
	pods, err := v.pods(ctx)
	if err != nil {
		return err
	}
	const unready = `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`
	for _, pod := range pods {
		_, err := v.api.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(unready), metav1.PatchOptions{}, "status")
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (v *vm) pods(ctx context.Context) ([]corev1.Pod, error) {
	if v.node == "" {
		return nil, nil // the selector would match every unscheduled pod
	}
	list, err := v.api.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", v.node).String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// runningPods names the pods that a drain would have moved.
func (v *vm) runningPods(ctx context.Context) ([]string, error) {
	pods, err := v.pods(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range pods {
		owner := metav1.GetControllerOf(&pod)
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if pod.Status.Phase == corev1.PodRunning && !mirror && (owner == nil || owner.Kind != "DaemonSet") {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names, nil
}

func (v *vm) casualties(ctx context.Context) (Casualties, error) {
	var c Casualties
	if !v.joined {
		return c, nil
	}
	_, err := v.api.CoreV1().Nodes().Get(ctx, v.node, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return c, err
	}
	c.NodeWentFirst = err != nil

	if c.Pods, err = v.runningPods(ctx); err != nil {
		return c, err
	}

	attachments, err := v.api.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return c, err
	}
	for _, a := range attachments.Items {
		if volume := a.Spec.Source.PersistentVolumeName; a.Spec.NodeName == v.node && volume != nil {
			c.Volumes = append(c.Volumes, *volume)
		}
	}
	return c, nil
}
