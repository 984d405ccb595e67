package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"
)

func TestACachedPodKeepsWhatADrainReads(t *testing.T) {
	var whole, want corev1.Pod
	for pod, text := range map[*corev1.Pod]string{&whole: `
metadata: {name: p, labels: {app: a}, annotations: {keep: x, kubectl.kubernetes.io/last-applied-configuration: x}, managedFields: [{manager: m}]}
spec:
  priority: 5
  tolerations: [{key: k}]
  containers: [{name: c, image: i, env: [{name: E}], resources: {requests: {cpu: 1}}}]
  initContainers: [{name: sidecar, image: i, restartPolicy: Always}]
  volumes: [{name: token, projected: {}}, {name: scratch, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: d}}, {name: own, ephemeral: {}}]
status: {phase: Running, podIP: 10.0.0.1, containerStatuses: [{name: c}], conditions: [{type: Initialized}, {type: Ready, status: "True"}]}
`, &want: `
metadata: {name: p, labels: {app: a}, annotations: {keep: x}}
spec:
  priority: 5
  tolerations: [{key: k}]
  containers: [{name: c, resources: {requests: {cpu: 1}}}]
  initContainers: [{name: sidecar, restartPolicy: Always}]
  volumes: [{name: scratch, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: d}}, {name: own, ephemeral: {}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
`} {
		if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := trim(&whole); err != nil || !equality.Semantic.DeepEqual(got, &want) {
		t.Errorf("got %v (%v)\nwant %v", got, err, &want)
	}
}
