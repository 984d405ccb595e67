package workloads

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

// volumes returns those that need no claim.
func volumes(w fleetfile.Workload) (all []corev1.Volume) {
	if w.EmptyDir {
		all = append(all, standin.EmptyDir("scratch", corev1.StorageMediumDefault))
	}
	if w.MemoryEmptyDir {
		all = append(all, standin.EmptyDir("memory", corev1.StorageMediumMemory))
	}
	if w.HostPath != "" {
		all = append(all, corev1.Volume{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: w.HostPath}}})
	}
	return all
}

// claims returns the templates of each pod's claims.
func claims(w fleetfile.Workload) (all []corev1.PersistentVolumeClaim) {
	class := cloud.StorageClass
	if w.LocalVolumes {
		class = cloud.LocalStorageClass
	}
	for i := range w.Volumes {
		all = append(all, corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("data%d", i)},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: &class,
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
			},
		})
	}
	return all
}

func mounts(w fleetfile.Workload) (all []corev1.VolumeMount) {
	for _, v := range volumes(w) {
		all = append(all, corev1.VolumeMount{Name: v.Name, MountPath: "/" + v.Name})
	}
	for _, claim := range claims(w) {
		all = append(all, corev1.VolumeMount{Name: claim.Name, MountPath: "/" + claim.Name})
	}
	return all
}
