package cloud

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// LocalStorageClass is the class of volumes on a node's own disk.
	LocalStorageClass = "sandbox-local"

	// On a claim: the node that the scheduler chose for its first pod.
	selectedNodeAnnotation = "volume.kubernetes.io/selected-node"
)

// LocalClass makes a claim wait for the scheduler to choose its node.
func LocalClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: LocalStorageClass},
		Provisioner:       "sandbox.nodeshed.io/local",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

func makeLocal(volume *corev1.PersistentVolume, node string) {
	volume.Spec.Local = &corev1.LocalVolumeSource{Path: "/mnt/" + volume.Name}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}}}}
}
