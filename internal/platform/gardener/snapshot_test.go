package gardener

import (
	"fmt"
	"strings"
	"testing"
)

// describe lists the words whose condition holds.
type describe []string

func (d *describe) add(holds bool, words ...any) {
	if holds {
		*d = append(*d, fmt.Sprint(words...))
	}
}

func (d describe) String() string { return strings.Join(d, ", ") }

func TestPools(t *testing.T) {
	const worker = "w: {kind: Worker, status: {machineDeployments: [{name: gone, maximum: 9}, {name: web, maximum: 4}]}}"
	for name, c := range map[string]struct {
		changes []string
		want    string
	}{
		"at rest":                       {nil, "size 2"},
		"a size of zero is absent":      {[]string{"web: {spec: {replicas: null}}"}, "size 0, resizing"},
		"a machine is being replaced":   {[]string{m1Deleting}, "size 2, resizing"},
		"the Worker's bounds":           {[]string{worker}, "size 2, 0 to 4, permanent"},
		"a rollout":                     {[]string{newerSet}, "size 2, resizing, is rolling out"},
		"an old set with no machines":   {[]string{newerSet, sized("web-a", 0), sized("web-b", 2)}, "size 2"},
		"the autoscaler's deletions":    {[]string{triggered("m2~2026-01-01T00:00:00Z, m1")}, "size 2, resizing, has a deletion pending from Gardener's autoscaler (m2, m1)"},
		"one that MCM has carried out":  {[]string{triggered("m1,m0"), m1Deleting, m3}, "size 2"},
		"a lock, named by its fence":    {[]string{"web: {metadata: {labels: {nodeshed.io/turn: u, nodeshed.io/lowered: '2'}}}", fencedBy}, "size 2, lock r/u, lowered 2, held"},
		"a fence left without its lock": {[]string{fencedBy}, "size 2, held"},
	} {
		t.Run(name, func(t *testing.T) {
			p := objectsOf(t, c.changes...).snapshot()[0].Pool("web")
			got := describe{fmt.Sprint("size ", p.Desired)}
			if p.Min != nil {
				got.add(true, *p.Min, " to ", *p.Max)
			}
			got.add(!p.Delete.Supported(), "permanent")
			got.add(p.Resizing, "resizing")
			got.add(p.DelayReason != "", p.DelayReason)
			got.add(p.LockedBy.UID != "", "lock ", p.LockedBy)
			got.add(p.Lowered["u"] > 0, "lowered ", p.Lowered["u"])
			got.add(len(p.Holders) == 1, "held")
			if got.String() != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

const fencedBy = `web-a: {metadata: {annotations: {nodeshed.io/fence: '{"removal": "r", "uid": "u"}'}}}`

func TestMachines(t *testing.T) {
	const (
		pending = "m1: {status: {currentStatus: {phase: Pending}}}"
		forced  = "m1: {metadata: {labels: {force-deletion: 'True'}}}"
	)
	priority := func(n string) string {
		return "m1: {metadata: {annotations: {" + priorityAnnotation + ": '" + n + "'}}}"
	}
	for name, c := range map[string]struct {
		changes []string
		want    string
	}{
		"running":      {nil, "healthy"},
		"provisioning": {[]string{pending}, "provisioning"},
		"out of stock": {[]string{"m1: {status: {currentStatus: {phase: CrashLoopBackOff}, lastOperation: {state: Failed, errorCode: ResourceExhausted}}}"},
			"provisioning, out of resources"},
		"a mark":                         {[]string{priority("1")}, "healthy, marked"},
		"a preference":                   {[]string{priority("2")}, "healthy"},
		"someone's force-deletion":       {[]string{forced}, "healthy, drain off"},
		"our own force-deletion":         {[]string{forced, "m1: {metadata: {annotations: {nodeshed.io/forced: 'true'}}}"}, "healthy"},
		"a drain timeout":                {[]string{"m1: {spec: {drainTimeout: 10m}}"}, "healthy, proceed after 10m0s"},
		"no deployment":                  {[]string{"web-a: {metadata: {ownerReferences: []}}"}, "healthy, no-pool"},
		"someone's pause":                {[]string{"web: {spec: {paused: true}}"}, "healthy, paused"},
		"a removal's pause":              {[]string{"web: {spec: {paused: true}, metadata: {labels: {nodeshed.io/paused: 'true'}}}"}, "healthy"},
		"its pool is going":              {[]string{`web: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`}, "healthy, in-progress"},
		"another pool's fence ignored":   {[]string{"zoo: {kind: MachineDeployment, metadata: {labels: {nodeshed.io/fence-ignored: 'true'}}}"}, "healthy, unsupported if shrinking"},
		"an unavailable old machine":     {[]string{newerSet, pending}, "provisioning, outdated"},
		"an unavailable new machine":     {[]string{newerSet, pending, "m1: {metadata: {ownerReferences: [{uid: web-b, controller: true}]}}"}, "provisioning, rollout if shrinking"},
		"deleting, and MCM is stuck":     {[]string{m1Deleting, "m1: {status: {currentStatus: {phase: Terminating}, lastOperation: {type: Delete, state: Failed}}}"}, "blocked by Pool m1"},
		"deleting, behind our finalizer": {[]string{m1Deleting, "m1: {metadata: {finalizers: [nodeshed.io/hold]}}"}, "healthy"},
		"deleting, behind another":       {[]string{m1Deleting, "m1: {metadata: {finalizers: [nodeshed.io/hold, a/b]}}"}, "healthy, blocked by Finalizer a/b"},
		"deleting, and MCM is not done":  {[]string{m1Deleting, "m1: {metadata: {finalizers: [a/b, machine.sapcloud.io/machine-controller-manager]}}"}, "healthy"},
	} {
		t.Run(name, func(t *testing.T) {
			m := objectsOf(t, c.changes...).snapshot()[0].Machine("m1")
			var got describe
			got.add(m.Healthy, "healthy")
			got.add(m.Provisioning, "provisioning")
			got.add(m.Failure != nil && m.Failure.OutOfResources, "out of resources")
			got.add(m.Outdated, "outdated")
			got.add(m.Mark != nil, "marked")
			got.add(m.Drain.Enabled != nil && !*m.Drain.Enabled, "drain off")
			if m.Drain.Timeout != nil {
				got.add(true, m.Drain.OnTimeout, " after ", m.Drain.Timeout.Duration)
			}
			got.add(m.Waiting.Cause != "", "blocked by ", m.Waiting.Cause, " ", m.Waiting.Object)
			for _, o := range m.Objections {
				got.add(!o.OnlyShrinking, o.Guard)
				got.add(o.OnlyShrinking, o.Guard, " if shrinking")
			}
			if got.String() != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
