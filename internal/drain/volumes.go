package drain

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// Volume is a volume that is still attached to a node.
type Volume struct {
	Name string
	// Claim is its claim's namespace and name, and Problem what its driver reports, if known.
	Claim, Problem string
}

// AttachedVolumes returns the volumes that have yet to leave a drained node.
// Those of the pods that are still on it never will, and are left out.
func AttachedVolumes(snapshot *workload.Snapshot, node *corev1.Node) []Volume {
	if snapshot.LacksVolumes() {
		return nil // those that stay cannot be told from the rest
	}
	kept := sets.New[string]()
	for _, pod := range snapshot.Pods[node.Name] {
		for _, v := range snapshot.VolumesOf(pod) {
			kept.Insert(v.Name)
		}
	}
	return attachedTo(snapshot, node, kept)
}

func attachedTo(snapshot *workload.Snapshot, node *corev1.Node, kept sets.Set[string]) []Volume {
	attached := map[string]string{}
	for _, a := range node.Status.VolumesAttached {
		attached[volumeNamed(snapshot, a.Name)] = ""
	}
	for _, a := range snapshot.Attachments[node.Name] {
		name := a.Name
		if a.Spec.Source.PersistentVolumeName != nil {
			name = *a.Spec.Source.PersistentVolumeName
		}
		attached[name] = ""
		if a.Status.DetachError != nil {
			attached[name] = a.Status.DetachError.Message
		}
	}

	var volumes []Volume
	for _, name := range slices.Sorted(maps.Keys(attached)) {
		v := Volume{Name: name, Problem: attached[name]}
		if pv := snapshot.Volumes[name]; pv != nil {
			v.Claim = workload.ClaimName(pv)
		}
		if !kept.Has(name) {
			volumes = append(volumes, v)
		}
	}
	return volumes
}

// volumeNamed finds the PersistentVolume behind a name in a Node's status.
func volumeNamed(snapshot *workload.Snapshot, unique corev1.UniqueVolumeName) string {
	driver, handle, _ := strings.Cut(strings.TrimPrefix(string(unique), "kubernetes.io/csi/"), "^")
	for _, v := range snapshot.Volumes {
		if csi := v.Spec.CSI; csi != nil && csi.Driver == driver && csi.VolumeHandle == handle {
			return v.Name
		}
	}
	return string(unique)
}
