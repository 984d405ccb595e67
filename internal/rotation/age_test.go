package rotation

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestByAge(t *testing.T) {
	c, born := build.Cluster("w-1 w-2"), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	c.Machines[0].Created, c.Machines[1].Created = born.Add(time.Hour), born
	governing := build.Policy("p", v1.PoolPolicySpec{MaxAge: &metav1.Duration{Duration: 24 * time.Hour}, Pace: v1.Pace{Windows: v1.Windows{{Start: "09:00", End: "17:00"}}}})
	ask := func(now time.Time, existing ...v1.NodeRotation) (*v1.NodeRotation, time.Time) {
		return ByAge(c, c.Pool("w"), &governing, existing, now)
	}

	now := born
	for _, hours := range []time.Duration{24, 33} {
		made, again := ask(now)
		if now = again; made != nil || again.Sub(born) != hours*time.Hour {
			t.Fatalf("it made %v, and asks again after %s; want %d hours", made, again.Sub(born), hours)
		}
	}
	made, _ := ask(now)
	if made == nil || made.Spec.OlderThan.Duration != 24*time.Hour || made.Spec.Pools[0] != "w" {
		t.Fatalf("in the window it made %+v", made)
	}

	refused, running := *made, v1.NodeRotation{Spec: v1.NodeRotationSpec{Cluster: c.Name}}
	refused.Status.Phase, running.Status = v1.PhaseRefused, v1.NodeRotationStatus{Phase: v1.PhaseRunning, Pools: []v1.RotatedPool{{Name: "w"}}}
	cancelled := refused
	cancelled.Name, cancelled.Status.Phase = "age-w-replaced", v1.PhaseCancelled
	for _, other := range []v1.NodeRotation{refused, cancelled, running} {
		if second, _ := ask(now, other); second != nil {
			t.Errorf("it made another beside one that is %s", other.Status.Phase)
		}
	}

	for _, m := range c.Machines {
		m.Maintenance = &v1.Maintenance{}
	}
	if made, _ := ask(now); made != nil {
		t.Error("it made one for machines in maintenance")
	}
}
