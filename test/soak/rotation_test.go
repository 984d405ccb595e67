package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// rotate records the episode's one rotation.
func (e *episode) rotate(surge, unavailable int, machines ...rig.Machine) {
	e.T.Helper()
	spec := v1.NodeRotationSpec{Cluster: e.KnownAs(), Allow: []v1.Guard{v1.GuardLastWorker},
		Pace: v1.Pace{MaxSurge: new(intstr.FromInt(surge)), MaxUnavailable: new(intstr.FromInt(unavailable))}}
	for _, m := range machines {
		spec.Targets = append(spec.Targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	rotation := &v1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: e.Name + "-" + rig.Unique("r")}, Spec: spec}
	rig.Check(e.T, e.Management.Create(e.T.Context(), rotation))
	e.rotation = rotation.Name
}

// editRotation may be called from a proxy's goroutine.
func (e *episode) editRotation(spec string) {
	rotation := &v1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: e.rotation}}
	if err := e.Management.Patch(context.Background(), rotation, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`))); err != nil {
		e.T.Errorf("changing %s: %v", e.rotation, err)
	}
}

func (e *episode) getRotation() (rotation v1.NodeRotation) {
	e.T.Helper()
	rig.Check(e.T, e.Management.Get(e.T.Context(), client.ObjectKey{Namespace: e.Namespace, Name: e.rotation}, &rotation))
	return rotation
}

// rotationEnded is true if there is none. Where the episode allows it, it resumes one that has stopped, as a person would.
func (e *episode) rotationEnded() bool {
	if e.rotation == "" {
		return true
	}
	rotation := e.getRotation()
	if halt := rotation.Status.Halt; e.resumes && halt != nil && halt.Generation == rotation.Generation {
		diary.note(e.Cluster.Name, "resuming after: %s", halt.Blocker.Message)
		e.editRotation(fmt.Sprintf(`{"resumes":%d}`, rotation.Spec.Resumes+1))
	}
	return rotation.Status.Phase.Finished() && len(rotation.Finalizers) == 0
}

// recordRotation adds it to the record, with the removals that it has made.
func (e *episode) recordRotation() {
	e.T.Helper()
	if e.rotation == "" {
		return
	}
	rotation := e.getRotation()
	var made v1.NodeRemovalList
	rig.Check(e.T, e.Management.List(e.T.Context(), &made, client.InNamespace(e.Namespace), client.MatchingLabels{v1.LabelRotation: string(rotation.UID)}))
	e.record.Rotations, e.record.Removals = []v1.NodeRotation{rotation}, append(e.record.Removals, made.Items...)
}

// guardUsable has the referee want so many of the pool's nodes ready and schedulable.
func (e *episode) guardUsable(needed int) {
	e.T.Helper()
	e.record.Budgets = append(e.record.Budgets, referee.Budget{Name: referee.UsableNodes, Needed: needed})
	e.fewest = append(e.fewest, e.WatchUsable())
}

// rotationTrial is the body of a sweep's trial. The cancel comes with the first eviction, when there is a removal to undo and a machine to take back.
func (l *lane) rotationTrial(t *testing.T, wire *tripwire) {
	e, targets := l.prepare(t)
	e.guardUsable(len(e.M))
	requested, phase := make(chan struct{}), v1.PhaseSucceeded
	if l.action == cancelRotation {
		phase = v1.PhaseCancelled
	}
	defer l.operator.Inject(func(r rig.Request) bool {
		if l.action == cancelRotation && resource(r) == "pods/eviction" && !strings.Contains(r.Body, "All") {
			<-requested
			e.editRotation(`{"cancel":true}`)
			r.Drop()
			return true
		}
		return wire.fault(r)
	})()
	e.rotate(1, 0, targets...)
	close(requested)
	e.outlast(wire)

	verdict := e.uphold(fmt.Sprint(l.mishap, " after ", wire.result()))
	status := e.record.Rotations[0].Status
	// Either way one machine goes: the old one, or the new one that is taken back.
	if status.Phase != phase || verdict.Rotated != 1 || e.record.DeletedBy(true, targets[0].Name) != (phase == v1.PhaseSucceeded) {
		t.Fatalf("%s after %v: want it %s, and it has %+v\n%s", l.mishap, wire.result(), phase, verdict, e.timeline())
	}
}

// stageOfRotation is stageOf for a rotation.
func stageOfRotation(s *v1.NodeRotationStatus) string {
	stage := string(s.Phase)
	if slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool { return c.Type == v1.ConditionStopping }) {
		stage += " stopping"
	}
	for _, m := range s.Machines {
		stage += " " + string(m.State)
	}
	for _, pool := range s.Pools {
		stage += fmt.Sprintf(" growth %d/%d-%d with %d extra", pool.Grown, pool.Growth, pool.Subtracted, len(pool.Extra))
	}
	for _, r := range s.Removals {
		stage += fmt.Sprintf(" removal created=%t recorded=%t", r.UID != "", r.Recorded)
	}
	return stage
}

// rotateSome is an episode of the campaign: two machines at some pace, beside a rival or with a cancel.
func (p *play) rotateSome() {
	machines := p.shuffled()
	pace := [][2]int{{1, 0}, {2, 0}, {1, 1}, {0, 1}}[p.dice.IntN(4)]
	at := between(p.dice, 0, 20*time.Second)
	switch throw := p.dice.IntN(100); {
	case throw < 12:
		p.at(at, p.scaleUp)
	case throw < 24:
		p.at(at, p.scaleDown)
	case throw < 36:
		p.at(at, func() { p.deleteMachine(machines[0]) })
	default:
		p.guardUsable(len(machines) - pace[1])
	}
	if !p.Gardener() {
		p.layTrap(machines[2])
	}
	p.resumes = true
	p.campaign.begun.Add(2)
	p.at(0, func() { p.rotate(pace[0], pace[1], machines[:2]...) })
	if p.chance(0.3) {
		p.at(between(p.dice, time.Second, 20*time.Second), func() { p.editRotation(`{"cancel":true}`) })
	}
	p.perform()
	p.then(func() { p.campaign.begun.Add(int64(len(p.record.Removals)) - 2) })
}

// growthsReplyLost uses the decrement's fault, since the first write of the size is the growth.
func growthsReplyLost(e *episode, operator *replica) {
	loseTheDecrementsReply(operator)
	e.rotate(1, 0, last(e))
}
