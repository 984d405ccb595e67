package forecast

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// fate sets one workload's forecast beside what happened. It holds counts, since the pods of a ReplicaSet are interchangeable.
type fate struct {
	*workload
	called     map[v1.Verdict]int
	calledDown bool

	// onTargets had to leave, and stayed did not.
	onTargets, stayed int
	// pending is how many more pods have no node than before, and placed how many new pods have one.
	pending, placed int
	// surged is a Deployment that has more replicas than before.
	surged   bool
	wentDown bool
}

func (tr *trial) fateOf(w *workload, wentDown bool) fate {
	before, after := tr.before.podsOf(w), tr.after.podsOf(w)
	leaving := func(pod *corev1.Pod) bool { return mustLeave(pod, tr.targets) }
	f := fate{
		workload: w, called: map[v1.Verdict]int{}, wentDown: wentDown && w.serves(),
		onTargets: count(before, leaving), stayed: count(after, leaving),
		surged: w.Kind == deployment && tr.after.wanted[w.Name] > tr.before.wanted[w.Name],
		placed: count(after, func(pod *corev1.Pod) bool {
			return scheduled(pod) && !slices.ContainsFunc(before, func(old *corev1.Pod) bool { return old.UID == pod.UID && scheduled(old) })
		}),
	}
	// A surge can add more pods than have to leave.
	f.pending = min(f.onTargets, max(0, tr.after.pending(w)-tr.before.pending(w)))
	for _, planned := range tr.plan.Workloads {
		if planned.Name == w.Name {
			f.called[planned.Verdict] += int(planned.Count)
			f.calledDown = f.calledDown || planned.Down
		}
	}
	return f
}

func (f fate) calledHeld() int { return f.called[v1.VerdictBlocked] + f.called[v1.VerdictNever] }

// leftThoughHeld were called Blocked or Never, and left.
func (f fate) leftThoughHeld() int { return max(0, f.calledHeld()-f.stayed) }

// lostWithVolume cannot start anywhere else, and the plan said so. A pod that is Lost for its emptyDir has to start again.
func (f fate) lostWithVolume() int {
	if f.Volume != local {
		return 0
	}
	return f.called[v1.VerdictLost]
}

// stranded were forecast to move, and are Pending.
func (f fate) stranded() int {
	held := f.leftThoughHeld()
	if f.surged {
		held = f.calledHeld() // what is Pending then is the replica that was added for such a pod
	}
	return max(0, f.pending-f.called[v1.VerdictUnschedulable]-f.called[v1.VerdictUnknown]-f.lostWithVolume()-held)
}

// outcome divides the pods that got one verdict.
type outcome struct{ pending, stayed, placed int }

// doubted says what became of the pods called Unschedulable, and of those called Unknown.
// Pending pods go to the surer verdict first, and pods that stayed to those called Blocked or Never.
func (f fate) doubted() (unschedulable, unknown outcome) {
	pending, stayed, placed := max(0, f.pending-f.lostWithVolume()), max(0, f.stayed-f.calledHeld()), f.placed
	take := func(verdict v1.Verdict) (o outcome) {
		n := f.called[verdict]
		o.pending = min(n, pending)
		o.stayed = min(n-o.pending, stayed)
		o.placed = min(n-o.pending-o.stayed, placed)
		pending, stayed, placed = pending-o.pending, stayed-o.stayed, placed-o.placed
		return o
	}
	return take(v1.VerdictUnschedulable), take(v1.VerdictUnknown)
}
