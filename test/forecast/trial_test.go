package forecast

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// trial is one drain: what the plan said, and what came of it.
type trial struct {
	*scenario
	request
	nodes, targets []string
	plan           v1.Plan
	before, after  *view
	removal        *v1.NodeRemoval
	fates          []fate
	ended          time.Time
	// stalled is a drain that came to rest with pods on its targets.
	stalled bool
	// emptiedByKubectl are the targets that kubectl drain then emptied.
	emptiedByKubectl []string
}

func (l *lane) try(s *scenario, r request) *trial {
	tr := &trial{scenario: s, request: r, before: l.awaitRest(s, surely), nodes: l.nodes}
	for _, i := range r.Targets {
		tr.targets = append(tr.targets, l.nodes[i])
	}
	for _, w := range s.Workloads {
		l.outages.forget(w.Name)
	}
	args := slices.Concat(tr.targets, []string{"--allow", "capacity"})
	if s.Surge {
		args = append(args, "--surge")
	}
	if s.DisableEviction {
		args = append(args, "--disable-eviction")
	}
	planned := l.Run(slices.Concat([]string{"plan", "--action", r.Action, "-o", "json"}, args)...)
	if planned.Code != 4 {
		planned.Want(l.T, 0)
	}
	rig.Check(l.T, json.Unmarshal([]byte(planned.Stdout), &tr.plan))

	name := l.Begin(append([]string{r.Action}, args...)...).Name
	// A late retry matters only to the count of pods that are wrongly called Unschedulable, which the sample does not judge.
	quiet := surely
	if *drains <= sample && *only < 0 {
		quiet = briefly
	}
	l.observe(tr, name, quiet)
	if len(tr.mismatches()) > 0 {
		// The scheduler or the operator may only have been slow.
		l.observe(tr, name, pastBackoff)
	}
	if tr.stalled {
		l.askKubectl(tr)
	}
	tr.ended = time.Now()
	return tr
}

// observe waits until the removal has ended or stalled, and records what became of each workload.
func (l *lane) observe(tr *trial, removal string, atLeast func(*view) time.Duration) {
	tr.after = l.awaitRest(tr.scenario, func(v *view) time.Duration {
		tr.removal = l.removal(removal)
		return max(atLeast(v), tr.patienceWith(v))
	})
	tr.stalled = len(tr.after.occupied(tr.targets)) > 0
	if phase := tr.removal.Status.Phase; phase.Finished() && (phase != v1.PhaseSucceeded || tr.stalled) {
		l.T.Errorf("the removal ended as %s, with pods on %v: %s", phase, tr.after.occupied(tr.targets), tr.removal.Status.Message)
	}
	tr.fates = nil
	for _, w := range tr.Workloads {
		tr.fates = append(tr.fates, tr.fateOf(w, l.outages.wentDown(w.Name)))
	}
}

// patienceWith is how long nothing must change before the removal counts as at rest.
func (tr *trial) patienceWith(v *view) time.Duration {
	machines := tr.removal.Status.Machines
	replacing := tr.Action == "replace" && (len(v.nodes) < len(tr.Nodes) ||
		slices.ContainsFunc(machines, func(m v1.MachineStatus) bool { return m.State == v1.StateDeleted && m.Replacement == "" }))
	finishing := slices.ContainsFunc(machines, func(m v1.MachineStatus) bool { return m.State == v1.StateDetaching || m.State == v1.StateDeleting })
	switch {
	case replacing:
		return rig.Patience
	case tr.removal.Status.Phase.Finished():
		return 0
	case len(machines) == 0 || finishing || len(v.occupied(tr.targets)) == 0:
		return rig.Patience
	case slices.ContainsFunc(v.pods, func(pod corev1.Pod) bool { return mustLeave(&pod, tr.targets) && v.refuses(&pod) }):
		// Long enough to see how often the pod is asked for.
		return 6 * time.Second
	}
	// Nothing that the API server knows of holds the drain, so it may yet go on.
	return 30 * time.Second
}

func mustLeave(pod *corev1.Pod, nodes []string) bool {
	return slices.Contains(nodes, pod.Spec.NodeName) && !ofDaemonSet(pod)
}

// occupied returns those of the nodes that a drain has yet to empty.
func (v *view) occupied(nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		return !slices.ContainsFunc(v.pods, func(pod corev1.Pod) bool { return mustLeave(&pod, []string{node}) })
	})
}

// refuses reports whether a budget holds the pod.
func (v *view) refuses(pod *corev1.Pod) bool {
	return count(v.budgets, func(b policyv1.PodDisruptionBudget) bool { return covers(&b, pod) }) > 1 ||
		slices.ContainsFunc(v.budgets, func(b policyv1.PodDisruptionBudget) bool { return covers(&b, pod) && b.Status.DisruptionsAllowed == 0 })
}

// askKubectl drains the targets from where nodeshed stalled, again and again for as long as that changes anything.
// The removal stays, since a cancel would uncordon the nodes and take back a surge.
func (l *lane) askKubectl(tr *trial) {
	occupied := tr.after.occupied(tr.targets)
	v := tr.after
	for shape := ""; v.shape() != shape && len(v.occupied(occupied)) > 0; v = l.awaitRest(tr.scenario, briefly) {
		shape = v.shape()
		var drains []*rig.Running
		for _, node := range v.occupied(occupied) {
			drains = append(drains, l.Launch(l.Kubeconfig(), "", "kubectl", "--context", l.Server, "drain", node,
				"--ignore-daemonsets", "--force", "--delete-emptydir-data", "--timeout=4s"))
		}
		for _, drain := range drains {
			if result := drain.Result(); result.Code != 0 {
				rig.Contains(l.T, result.Output(), "evicting pod")
			}
		}
	}
	tr.emptiedByKubectl = slices.DeleteFunc(occupied, func(node string) bool { return len(v.occupied([]string{node})) > 0 })
}
