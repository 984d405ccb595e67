package drain

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func TestAttachedVolumes(t *testing.T) {
	const listed = "kubernetes.io/csi/disk^handle-data"
	attachment := func(node string, problem *storagev1.VolumeError) runtime.Object {
		a := &storagev1.VolumeAttachment{}
		a.Spec.NodeName, a.Spec.Source.PersistentVolumeName, a.Status.DetachError = node, new("data"), problem
		return a
	}
	holder := func(node string) runtime.Object {
		return build.Pod("log-1", node, build.OwnedBy("DaemonSet"), build.Mounts("data"))
	}
	data := []Volume{{Name: "data", Claim: "shop/data-claim"}}
	for name, c := range map[string]struct {
		inStatus corev1.UniqueVolumeName
		objects  []runtime.Object
		want     []Volume
	}{
		"an attachment":              {"", []runtime.Object{attachment("w-1", nil)}, data},
		"the node's status":          {listed, nil, data},
		"both are one volume":        {listed, []runtime.Object{attachment("w-1", nil)}, data},
		"another node's":             {"", []runtime.Object{attachment("w-2", nil)}, nil},
		"held by a pod that stays":   {listed, []runtime.Object{attachment("w-1", nil), holder("w-1")}, nil},
		"wanted by a pod that moved": {listed, []runtime.Object{holder("w-2")}, data},
		"one without an object":      {"kubernetes.io/iscsi/lun0", nil, []Volume{{Name: "kubernetes.io/iscsi/lun0"}}},
		"the driver's complaint": {listed, []runtime.Object{attachment("w-1", &storagev1.VolumeError{Message: "busy"})},
			[]Volume{{Name: "data", Claim: "shop/data-claim", Problem: "busy"}}},
	} {
		t.Run(name, func(t *testing.T) {
			node := build.Node("w-1")
			if c.inStatus != "" {
				node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: c.inStatus}}
			}
			if got := AttachedVolumes(workload.NewSnapshot(append(build.Volume("data"), c.objects...)...), node); !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
