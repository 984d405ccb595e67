package cloud

import (
	"context"
	"fmt"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The keys of the labels and taints that give a Node its roles.
const (
	ControlPlaneRole = "node-role.kubernetes.io/control-plane"
	EtcdRole         = "node-role.kubernetes.io/etcd"
	workerRole       = "node-role.kubernetes.io/worker"
)

// Suffixed returns name-suffix, with the name shortened if the whole is too long for a label's value.
func Suffixed(name, suffix string) string {
	if room := validation.LabelValueMaxLength - len(suffix) - 1; len(name) > room {
		name = fmt.Sprintf("%s%08x", name[:room-8], crc32.ChecksumIEEE([]byte(name)))
	}
	return name + "-" + suffix
}

// assignRoles labels and taints a Node as RKE2 does, or else as kubeadm does.
func (v *vm) assignRoles(node *corev1.Node) {
	roles := v.spec.RKE2
	assign := func(role, value string, effect corev1.TaintEffect) {
		node.Labels[role] = value
		if !roles.Worker {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: role, Effect: effect})
		}
	}
	if roles.Worker {
		node.Labels[workerRole] = "true"
	}
	if roles.Etcd {
		assign(EtcdRole, "true", corev1.TaintEffectNoExecute)
	}
	if roles.ControlPlane {
		assign(ControlPlaneRole, "true", corev1.TaintEffectNoSchedule)
	} else if v.controlPlane {
		assign(ControlPlaneRole, "", corev1.TaintEffectNoSchedule)
	}
}

// runKubeadm leaves what a KubeadmControlPlane looks for after kubeadm has
// run: its ConfigMap, and the mirrors of four static pods.
func (v *vm) runKubeadm(ctx context.Context, node *corev1.Node) error {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"}, Data: map[string]string{
		"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: " + KubernetesVersion + "\n",
	}}
	if _, err := v.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, config, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:            component + "-" + node.Name,
				Labels:          map[string]string{"tier": "control-plane", "component": component},
				Annotations:     map[string]string{corev1.MirrorPodAnnotationKey: string(node.UID)},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{
				NodeName:    node.Name,
				Containers:  []corev1.Container{{Name: component, Image: "sandbox.invalid/" + component}},
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}},
				// The pod goes after its Node, when no kubelet is left to end it.
				TerminationGracePeriodSeconds: new(int64(0)),
			},
		}
		if _, err := v.api.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, pod, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}
