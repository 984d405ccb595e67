package gardener

import (
	"reflect"
	"testing"
)

func TestAClusterHasItsWorkersLabels(t *testing.T) {
	if got := objectsOf(t, "web: {metadata: {labels: {share: red}}}").snapshot()[0].Labels; len(got) > 0 {
		t.Errorf("without a Worker: %v", got)
	}
	o := objectsOf(t, "a: {kind: Worker, metadata: {labels: {share: red}}}", "b: {kind: Worker, metadata: {labels: {share: blue}}}")
	for range 2 {
		if got := o.snapshot()[0].Labels["share"]; got != "red" {
			t.Errorf("with %s listed first, the share is %q", o.workers.Items[0].Name, got)
		}
		o.workers.Items[0], o.workers.Items[1] = o.workers.Items[1], o.workers.Items[0]
	}
}

func TestATrimmedMachineGivesTheSameSnapshot(t *testing.T) {
	o := objectsOf(t, "m1: {spec: {nodeTemplate: {metadata: {labels: {topology.kubernetes.io/zone: a, "+versionLabel+": 1.36.0, more: x}}}}}")
	whole := o.snapshot()[0].Machines[0]
	o.machines.Items[0].Trim()
	if trimmed := o.snapshot()[0].Machines[0]; whole.Zone != "a" || !reflect.DeepEqual(whole, trimmed) {
		t.Errorf("whole: %+v\ntrimmed: %+v", whole, trimmed)
	}
}
