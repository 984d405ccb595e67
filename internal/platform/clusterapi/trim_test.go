package clusterapi

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

func TestATrimmedMachineGivesTheSameSnapshot(t *testing.T) {
	conditions := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) Condition {
		return Condition{
			Type: rapid.SampledFrom([]string{"Ready", "Available", "UpToDate", "Updating", "Paused", "Deleting", "InfrastructureReady", "BootstrapConfigReady",
				"NodeReady", "NodeHealthy", "HealthCheckSucceeded", "EtcdMemberHealthy", "EtcdPodHealthy", "APIServerPodHealthy", "SchedulerPodHealthy"}).Draw(t, "type"),
			Status: rapid.SampledFrom([]metav1.ConditionStatus{"True", "False"}).Draw(t, "status"), Reason: "Failed", Message: "why"}
	}), 0, 15, func(c Condition) string { return c.Type })
	rapid.Check(t, func(t *rapid.T) {
		o := objects{clusters: ClusterList{Items: make([]Cluster, 1)}, machines: MachineList{Items: make([]Machine, 1)}}
		m := &o.machines.Items[0]
		if m.Status.List = conditions.Draw(t, "conditions"); rapid.Bool().Draw(t, "v1beta1") {
			m.Status.V1Beta2.List = conditions.Draw(t, "newer conditions")
		}
		if rapid.Bool().Draw(t, "deleting") {
			m.DeletionTimestamp = new(metav1.Now())
		}
		model := func() fleet.Machine {
			machine := *o.snapshot("")[0].Machines[0]
			machine.DrainRules = nil // functions cannot be compared
			return machine
		}
		whole := model()
		if m.Trim(); !reflect.DeepEqual(whole, model()) {
			t.Errorf("whole: %+v\ntrimmed: %+v", whole, model())
		}
	})
}
