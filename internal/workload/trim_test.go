package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestACachedPodKeepsWhatADrainReads(t *testing.T) {
	var whole, want corev1.Pod
	for pod, text := range map[*corev1.Pod]string{&whole: `
metadata: {name: p, labels: {app: a}, annotations: {keep: x, kubectl.kubernetes.io/last-applied-configuration: x}, managedFields: [{manager: m}]}
spec:
  priority: 5
  tolerations: [{key: k}]
  containers: [{name: c, image: i, env: [{name: E}], resources: {requests: {cpu: 1}},
    ports: [{containerPort: 1}, {containerPort: 2, hostPort: 2}], volumeMounts: [{name: token}, {name: host, readOnly: true}]}]
  topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}, {whenUnsatisfiable: DoNotSchedule}]
  initContainers: [{name: sidecar, image: i, restartPolicy: Always}]
  volumes: [{name: token, projected: {}}, {name: scratch, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: d}}, {name: own, ephemeral: {}}, {name: host, hostPath: {}}]
status: {phase: Running, podIP: 10.0.0.1, containerStatuses: [{name: c}], conditions: [{type: Initialized}, {type: Ready, status: "True"}, {type: PodScheduled, status: "False", message: why}]}
`, &want: `
metadata: {name: p, labels: {app: a}, annotations: {keep: x}}
spec:
  priority: 5
  tolerations: [{key: k}]
  containers: [{name: c, resources: {requests: {cpu: 1}}, ports: [{containerPort: 2, hostPort: 2}], volumeMounts: [{name: host, readOnly: true}]}]
  topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]
  initContainers: [{name: sidecar, restartPolicy: Always}]
  volumes: [{name: scratch, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: d}}, {name: own, ephemeral: {}}, {name: host, hostPath: {}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}, {type: PodScheduled, status: "False", message: why}]}
`} {
		if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := trim(&whole); err != nil || !equality.Semantic.DeepEqual(got, &want) {
		t.Errorf("got %v (%v)\nwant %v", got, err, &want)
	}
}

func TestOnlyTheSpecsOwnFieldPinsAPod(t *testing.T) {
	for fields, want := range map[string]bool{
		`{"f:spec":{"f:nodeName":{}}}`:                             true,
		`{"f:metadata":{"f:labels":{"f:nodeName":{}}}}`:            false,
		`{"f:metadata":{"f:annotations":{"f:nodeName":{}}}}`:       false,
		`{"f:spec":{"f:nodeSelector":{"f:nodeName":{}},"f:x":{}}}`: false,
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(fields)}}}}
		whole := Pinned(pod)
		if _, err := trim(pod); err != nil || whole != want || Pinned(pod) != want {
			t.Errorf("%s: pinned is %t, and %t in the cache (%v)", fields, whole, Pinned(pod), err)
		}
	}
}
