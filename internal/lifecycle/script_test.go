package lifecycle

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

var epoch = time.Unix(1000, 0)

// observation has a removal in a reachable cluster of these machines, each with a Node.
func observation(r *v1.NodeRemoval, machines string) Observation {
	o := Observation{Removal: r, Now: epoch, Cluster: build.Cluster(machines), Workload: workload.NewSnapshot(), Connected: true}
	for _, m := range o.Cluster.Machines {
		o.Workload.Nodes[m.Node] = build.Node(m.Node)
	}
	return o
}

// script plays the controller. Its actions succeed at once and change no snapshot, unless a test says otherwise.
// What real controllers make of the actions is for test/model and the sandbox.
type script struct {
	t *testing.T
	Observation
	// blocked keeps a pod on every node.
	blocked bool
	// after may change the observation once an action has been given its usual result.
	after func(Action)
	last  Decision
}

// request is a new removal of some nodes of the pools w and cp.
func request(t *testing.T, action v1.Action, nodes ...string) *script {
	r := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "r", UID: "r", CreationTimestamp: metav1.NewTime(epoch)},
		Spec: v1.NodeRemovalSpec{Cluster: "prod", Action: action}, Status: v1.NodeRemovalStatus{Phase: v1.PhasePending}}
	for _, node := range nodes {
		r.Spec.Targets = append(r.Spec.Targets, v1.Target{Name: "m-" + node})
	}
	return &script{t: t, Observation: observation(r, "w-1 w-2 w-3 cp-1 cp-2 cp-3 etcd-1"), after: func(Action) {}}
}

// at is an accepted removal of w-1, which has come as far as a state.
func at(t *testing.T, action v1.Action, state v1.State) *script {
	s := request(t, action, "w-1")
	s.Results.Review, s.Locked = &ReviewResult{}, true
	s.Removal.Status = Decide(s.Observation).Status
	m := s.first()
	for _, passed := range []v1.State{v1.StateCordoned, v1.StateDraining, v1.StateDetaching, state} {
		if m.State != state {
			m.State, m.History = passed, append(m.History, v1.Transition{State: passed, Time: metav1.NewMicroTime(epoch)})
		}
	}
	return s
}

func (s *script) first() *v1.MachineStatus { return &s.Removal.Status.Machines[0] }

func (s *script) machine(node string) *fleet.Machine { return s.Cluster.Machine(build.UID(node)) }

// destroy takes a machine and its Node out of the snapshots, and one off its pool's size.
func (s *script) destroy(node string) {
	m := s.machine(node)
	s.Cluster.Pool(m.Pool).Desired--
	s.Cluster.Machines = slices.DeleteFunc(s.Cluster.Machines, func(other *fleet.Machine) bool { return other == m })
	delete(s.Workload.Nodes, node)
}

// reconcile wants these actions. A state or a phase stands for the saved status in which it was entered.
func (s *script) reconcile(want string) {
	s.t.Helper()
	if got := s.play(); got != want {
		s.t.Fatalf("the reconcile was\n\t%s\nwant\n\t%s\nand it says: %s", got, want, s.Removal.Status.Message)
	}
}

func (s *script) play() string {
	s.t.Helper()
	s.Fresh, s.Locked, s.Results = false, false, Results{Prepare: map[string]*Attempt{}, Commit: map[string]*Attempt{},
		Recheck: map[string]*RecheckResult{}, Release: map[string]*Outcome{}, RunChecks: map[string]*CheckResult{}}
	var words []string
	for range 100 {
		before := s.Removal.DeepCopy()
		d := Decide(s.Observation)
		if again := Decide(s.Observation); !reflect.DeepEqual(before, s.Removal) || !reflect.DeepEqual(d.Status, again.Status) {
			s.t.Fatalf("Decide is not pure after %v", words)
		}
		if Milestones(&d.Status) != Milestones(&before.Status) && !d.Save {
			s.t.Fatalf("after %v, a change that others depend on is not saved", words)
		}
		s.Removal.Status, s.Memory, s.last = d.Status, d.Memory, d
		if d.Action == nil {
			return strings.Join(words, " ")
		}
		words = append(words, wordFor(d, &before.Status))
		s.execute(d.Action)
		s.after(d.Action)
	}
	s.t.Fatalf("the reconcile does not end: %v", words)
	return ""
}

func wordFor(d Decision, before *v1.NodeRemovalStatus) string {
	switch a := d.Action.(type) {
	case Continue:
	case Commit:
		return map[bool]string{true: "Commit!", false: "Commit"}[len(a.Order.Permitted) > 0]
	default:
		return reflect.TypeOf(a).Name()
	}
	if d.Status.Phase != before.Phase {
		return "[" + string(d.Status.Phase) + "]"
	}
	for i, m := range d.Status.Machines {
		if m.State != before.Machines[i].State {
			return "[" + string(m.State) + "]"
		}
	}
	return "[]"
}

func (s *script) execute(action Action) {
	r := &s.Results
	_, handsBack := action.(HandBack)
	s.Locked = s.Locked && handsBack
	for _, check := range r.Recheck {
		check.Stale = true
	}
	switch a := action.(type) {
	case Lock:
		s.Locked = true
	case Refresh:
		s.Fresh, r.Refresh = true, &Outcome{}
	case Review:
		s.Fresh, s.Locked, r.Review = true, true, &ReviewResult{}
	case Recheck:
		s.Fresh, r.Recheck[a.Pool] = true, &RecheckResult{Peers: s.Peers, Pods: *s.read(a.Machines)}
	case ListPods:
		r.ListPods = s.read(a.Machines)
	case GetNodes:
		r.GetNodes = s.read(a.Machines)
	case Cordon:
		r.Cordon = map[types.UID]CordonResult{}
		for _, n := range a.Nodes {
			r.Cordon[n.Machine] = CordonResult{Excluded: n.Exclude}
		}
	case InspectDrain:
		r.InspectDrain = &Inspection{Targets: map[types.UID]*drain.Target{}, Counted: a.Pass.UnaccountedDisruptions, Acts: s.blocked, WakeAt: a.Pass.WakeAt}
		for uid, target := range a.Targets {
			if s.blocked {
				target.Left, target.Blockers = []verdict.Pod{{Pod: &corev1.Pod{}}}, []v1.Blocker{{Cause: v1.CauseBudget, Message: "its budget allows nothing"}}
			}
			r.InspectDrain.Targets[uid] = &target
		}
	case Evict:
		r.Evict = &Outcome{}
	case Undo:
		r.Undo = &Outcome{Machines: a.Machines}
	case CleanUp:
		r.CleanUp = &CleanUpResult{Attached: map[types.UID][]drain.Volume{}}
		for _, n := range a.Nodes {
			r.CleanUp.Attached[n.Machine] = nil
		}
	case RunChecks:
		r.RunChecks[a.Pool] = &CheckResult{At: s.Now}
	case BeginMaintenance:
		r.BeginMaintenance = &Outcome{}
	case Restore:
		r.Restore = &Outcome{}
	case Prepare:
		r.Prepare[a.Pool] = &Attempt{}
		for _, m := range a.Order.Machines {
			r.Prepare[a.Pool].Ready = append(r.Prepare[a.Pool].Ready, m.UID)
		}
	case Commit:
		r.Commit[a.Pool] = &Attempt{Permitted: a.Order.Permitted, Progress: fleet.Progress{Committed: a.Order.Permitted, Subtracted: int32(len(a.Order.Permitted))}}
	case Release:
		r.Release[a.Pool] = &Outcome{}
	case HandBack:
		r.HandBack = &Outcome{Machines: []types.UID{a.Machines[0].UID}}
	case DeletePool:
		r.DeletePool = &Outcome{}
	}
}

func (s *script) read(machines []v1.MachineRef) *NodeReads {
	reads := &NodeReads{Nodes: map[types.UID]LiveNode{}}
	for _, m := range machines {
		reads.Nodes[m.UID] = LiveNode{Node: s.Workload.Nodes[m.Node]}
	}
	return reads
}

// on has something happen once the first action of a type has its result.
func on[A Action](s *script, do func(A)) {
	earlier, done := s.after, false
	s.after = func(action Action) {
		earlier(action)
		if a, ok := action.(A); ok && !done {
			done = true
			do(a)
		}
	}
}

func (s *script) says(words string) {
	s.t.Helper()
	if !strings.Contains(s.Removal.Status.Message, words) {
		s.t.Fatalf("it says %q, want %q", s.Removal.Status.Message, words)
	}
}
