package drain

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func FuzzChangesAnnotation(f *testing.F) {
	f.Add(`{"removal":"r","uid":"u","cordon":true,"loadBalancer":true}`, false)
	f.Add(`{"uid":"u","cordon":"true"}`, true)
	f.Add(`{"cordon":true`, false)
	f.Fuzz(func(t *testing.T, annotation string, keepCordon bool) {
		node := build.Node("w-1")
		node.Annotations, node.Labels[corev1.LabelNodeExcludeBalancers] = map[string]string{changesAnnotation: annotation, "team": "web"}, "true"
		node.Spec.Unschedulable, node.Spec.Taints = true, []corev1.Taint{{Key: verdict.TaintKey}, {Key: "gpu"}}
		after := restored(node, keepCordon)

		if _, changed := CordonedBy(after); changed || len(after.Annotations) != 1 || after.Annotations["team"] != "web" || len(after.Spec.Taints) != 1 {
			t.Errorf("it leaves %v and %v", after.Annotations, after.Spec.Taints)
		}
		// Only a record that says so proves that a change was ours.
		claims := json.Valid([]byte(annotation)) && strings.Contains(annotation, "true")
		if !after.Spec.Unschedulable && (keepCordon || !claims) || after.Labels[corev1.LabelNodeExcludeBalancers] == "" && !claims {
			t.Errorf("by %q it undoes what may be an admin's", annotation)
		}
		if !equality.Semantic.DeepEqual(restored(after, keepCordon), after) {
			t.Errorf("after %q a second undo changes more", annotation)
		}
	})
}

func FuzzAttachedVolumeName(f *testing.F) {
	f.Add("ebs.csi.aws.com", "vol-0123", "kubernetes.io/aws-ebs/vol-0123")
	f.Add("pd.csi.storage.gke.io", "projects/p/zones/z/disks/a^b", "kubernetes.io/csi/^")
	f.Fuzz(func(t *testing.T, driver, handle, other string) {
		if driver == "" || strings.Contains(driver, "^") {
			t.Skip() // no driver's name
		}
		volume := &corev1.PersistentVolume{}
		volume.Name, volume.Spec.CSI = "pv", &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: handle}
		snapshot := workload.NewSnapshot(volume)
		if got := volumeNamed(snapshot, corev1.UniqueVolumeName("kubernetes.io/csi/"+driver+"^"+handle)); got != "pv" {
			t.Errorf("the volume is taken for %q", got)
		}
		if got := volumeNamed(snapshot, corev1.UniqueVolumeName(other)); got != other && !strings.HasSuffix(other, handle) {
			t.Errorf("%q is taken for %q", other, got)
		}
	})
}
