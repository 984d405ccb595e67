package cnpg

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

func instance(name, node string, ready corev1.ConditionStatus) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}}
}

func TestWhoBecomesThePrimary(t *testing.T) {
	first, second := instance("db-1", "a", "True"), instance("db-2", "b", "True")
	for name, tc := range map[string]struct {
		instances int32
		pods      standin.Pods
		cordoned  []string
		want      string
		failovers int
	}{
		"no cordon":                       {2, standin.Pods{first, second}, nil, "db-1", 0},
		"a cordon":                        {2, standin.Pods{first, second}, []string{"a"}, "db-2", 0},
		"one instance":                    {1, standin.Pods{first}, []string{"a"}, "db-1", 0},
		"both nodes are cordoned":         {2, standin.Pods{first, second}, []string{"a", "b"}, "db-1", 0},
		"a replica is not ready":          {3, standin.Pods{first, second, instance("db-3", "c", "False")}, []string{"a"}, "db-1", 0},
		"a replica is beside the primary": {3, standin.Pods{first, second, instance("db-3", "a", "True")}, []string{"a"}, "db-1", 0},
		"the primary was deleted":         {2, standin.Pods{second}, nil, "db-2", 1},
	} {
		pg := &cluster{Spec: spec{Instances: tc.instances}, Status: status{CurrentPrimary: "db-1", TargetPrimary: "db-1"}}
		for range 2 {
			elect(pg, tc.pods, sets.New(tc.cordoned...))
		}
		if pg.Status.CurrentPrimary != tc.want || pg.Status.Failovers != tc.failovers {
			t.Errorf("%s: status = %+v, want %s after %d failovers", name, pg.Status, tc.want, tc.failovers)
		}
	}
}
