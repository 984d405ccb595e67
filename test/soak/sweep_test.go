package soak

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

type action string

const (
	remove     action = "remove"
	replace    action = "replace"
	surge      action = "surge"
	cancel     action = "cancel"
	deletePool action = "delete-pool"
	drain      action = "drain"

	// These differ from the above only in their writes to the workload cluster, and in taking turns.
	surgeHPA  action = "surge-hpa"
	surgeKEDA action = "surge-keda"
	inTurns   action = "replace-in-turns"
	// undrained leaves a pod and its volume on the VM, to be released. stopPods stops a DaemonSet's pod, and shortens a grace period.
	undrained action = "undrained"
	stopPods  action = "stop-pods"

	// shared is two removals that share a commit.
	shared action = "shared"

	rotate         action = "rotate"
	cancelRotation action = "cancel-rotation"
)

func (a action) rotates() bool { return a == rotate || a == cancelRotation }

func (a action) surges() bool { return a == surge || a == surgeHPA || a == surgeKEDA }

// series is the trials of one action, on one platform, with one mishap.
type series struct {
	platform string
	action   action
	mishap   mishap
	// released is the build that each trial of an upgrade starts with.
	released string
	// only narrows it to one write.
	only string
	// tried are the writes that have had their trial.
	tried  sync.Map
	report *tally
}

func (s *series) String() string { return fmt.Sprintf("%s/%s/%s", s.platform, s.action, s.mishap) }

// TestCrashSweep gives each write a trial of its own, in which the mishap follows that write alone.
// One more trial has it follow every write. The sample has only that one.
func TestCrashSweep(t *testing.T) {
	var report tally
	lanes := crew{T: t}
	sweep := func(s *series, singly int) {
		s.report = &report
		for i := 0; i < max(singly, 1) && wanted(s.platform); i++ {
			lanes.start(s.String(), func(t *testing.T) {
				lane := s.newLane(t)
				if i == 0 && s.mishap != stall {
					lane.everyWrite(t)
				}
				for more := singly > 0; more; {
					more = lane.nextWrite(t)
				}
			})
		}
	}
	if *full {
		// MCM takes half a minute over each deletion, so it gets more lanes. Topologies differ from Rancher in one write.
		for platform, singly := range map[string]int{"ClusterAPI": 1, "Rancher": 1, "Gardener": 2, "Karpenter": 2, "Topology": 0} {
			for _, action := range []action{remove, replace, surge, cancel, deletePool} {
				if action == deletePool && platform == "Karpenter" {
					continue // it is refused there
				}
				sweep(&series{platform: platform, action: action, mishap: kill}, singly)
				sweep(&series{platform: platform, action: action, mishap: lostReply}, singly)
			}
			// A rotation's removal has had its trials above, so only the rotation's own writes get one each.
			// Those of a cancel are the same on every platform.
			for _, mishap := range []mishap{kill, lostReply} {
				sweep(&series{platform: platform, action: rotate, mishap: mishap}, singly)
				sweep(&series{platform: platform, action: cancelRotation, mishap: mishap}, map[string]int{"ClusterAPI": 2}[platform])
			}
			if singly > 0 {
				sweep(&series{platform: platform, action: surge, mishap: stall}, singly)
			}
		}
		for _, action := range []action{surgeHPA, surgeKEDA, inTurns, undrained, stopPods} {
			sweep(&series{platform: "ClusterAPI", action: action, mishap: kill}, 1)
			sweep(&series{platform: "ClusterAPI", action: action, mishap: lostReply}, 1)
			if action.surges() {
				sweep(&series{platform: "ClusterAPI", action: action, mishap: stall}, 1)
			}
		}
		sweep(&series{platform: kubeadm, action: remove, mishap: kill}, 0)
		sweep(&series{platform: kubeadm, action: remove, mishap: lostReply}, 0)

		// A host waits 15 s for a guest. Beside the series above, two cores take longer than that to accept two requests.
		lanes.Wait()
		for _, mishap := range []mishap{kill, lostReply, stall} {
			sweep(&series{platform: "ClusterAPI", action: shared, mishap: mishap}, 2)
		}
		// To the platform, a shared commit is like any other. So only one has each write's trial.
		for _, platform := range []string{"Rancher", "Gardener", "Karpenter", "Topology"} {
			sweep(&series{platform: platform, action: shared, mishap: kill}, 0)
		}
	} else {
		sweep(&series{platform: "ClusterAPI", action: surge, mishap: kill}, 0)
		sweep(&series{platform: "ClusterAPI", action: surgeKEDA, mishap: kill}, 0)
		sweep(&series{platform: "ClusterAPI", action: surgeHPA, mishap: stall, only: "PATCH horizontalpodautoscalers #1"}, 1)
		sweep(&series{platform: "Rancher", action: deletePool, mishap: lostReply}, 0)
		sweep(&series{platform: "Gardener", action: remove, mishap: kill}, 0)
		sweep(&series{platform: "Karpenter", action: remove, mishap: kill}, 0)
		sweep(&series{platform: "ClusterAPI", action: rotate, mishap: kill}, 0)
		sweep(&series{platform: "ClusterAPI", action: shared, mishap: kill}, 0)
		for _, name := range []string{"PATCH nodes #1", "PATCH deployments #1", "PATCH machinedeployments #1", "PATCH machines #1"} {
			sweep(&series{platform: "ClusterAPI", action: surge, mishap: stall, only: name}, 1)
		}
	}
	lanes.Wait()
	t.Log("\n", &report)
}

// kubeadm stands for a KubeadmControlPlane, which has a protocol of its own.
const kubeadm = "KubeadmControlPlane"

// lane is a cluster in which a series runs one trial after another.
type lane struct {
	*series
	cluster  rig.Cluster
	operator *replica
	// pool is nil where each trial makes its own, and apps where there are no pods.
	pool *rig.Pool
	apps *rig.Apps
}

func (s *series) newLane(t *testing.T) *lane {
	l := &lane{series: s}
	if s.platform == kubeadm {
		l.pool = controlPlane(t)
		l.cluster = l.pool.Cluster
	} else if l.cluster = newCluster(t, s.platform); s.action == shared && s.platform == "Karpenter" {
		l.pool = withoutANodeBudget(t, l.cluster)
	} else if s.action == shared {
		l.pool = l.cluster.NewPool(t, 3)
	} else if s.action != deletePool && s.action != drain {
		l.pool = l.cluster.NewPool(t, 2)
		l.apps = l.pool.Apps()
		l.deploy()
	}
	l.operator = alone(t, l.cluster, cmp.Or(s.released, rig.Binary("nodeshed")))
	return l
}

func (l *lane) deploy() {
	switch l.action {
	case surge:
		l.apps.Deployment("web", 1, inPool(l.pool))
		l.apps.Budget("web", "web", "min 1")
	case surgeHPA, surgeKEDA:
		kind := map[action]string{surgeHPA: "HPA", surgeKEDA: "KEDA"}[l.action]
		l.cluster.Apply(l.pool.T, fmt.Sprintf("workloads: [{name: web, namespace: %s, pool: %s, replicas: 1, startTime: 500ms, autoscaler: {kind: %s, maxReplicas: 3}}]",
			l.apps.NS, l.pool.Name, kind))
	default:
		l.apps.StatefulSet("web", 1, inPool(l.pool), l.apps.Volume("data", slowDetach))
		l.apps.Budget("web", "web", "max 1")
	}
	switch l.action {
	case inTurns:
		l.pool.Run("policy", l.pool.Name, "--max-parallel", "1").Want(l.pool.T, 0)
	case stopPods:
		l.apps.DaemonSet("shipper", 2, inPool(l.pool), func(t *corev1.PodTemplateSpec) {
			t.Annotations["cluster-autoscaler.kubernetes.io/enable-ds-eviction"] = "true"
		})
	}
}

var slowDetach = map[string]string{"sandbox.nodeshed.io/detach-seconds": "1"}

func inPool(p *rig.Pool) rig.Option {
	return func(t *corev1.PodTemplateSpec) { t.Spec.NodeSelector = map[string]string{rig.PoolLabel: p.Name} }
}

func (l *lane) everyWrite(t *testing.T) {
	// A restart may repeat a write, so each has one turn.
	had := map[string]bool{}
	sprung := l.trial(t, func(w write) bool {
		defer func() { had[w.change] = true }()
		return !had[w.change]
	})
	if len(sprung) == 0 {
		t.Error("no write passed the proxy")
	}
	l.report.add(l.String()+": writes, all in one trial", len(sprung))
}

// nextWrite reports whether its trial met a write that no other had.
func (l *lane) nextWrite(t *testing.T) bool {
	picked := false
	sprung := l.trial(t, func(w write) bool {
		if picked || w.cosmetic || l.action.rotates() && !w.ofRotation || l.only != "" && w.name != l.only {
			return false
		}
		_, taken := l.tried.LoadOrStore(w.name, nil)
		picked = !taken
		return picked
	})
	l.report.add(l.String()+": writes, each in its own trial", len(sprung))
	if l.only != "" && len(sprung) == 0 {
		t.Errorf("no write was %s", l.only)
	}
	return len(sprung) > 0 && l.only == ""
}

// trial runs the action once, and returns the writes that the mishap followed.
func (l *lane) trial(t *testing.T, picks func(write) bool) []string {
	wire := &tripwire{operator: l.operator, cluster: l.cluster.Name, mishap: l.mishap, picks: picks, seen: map[string]int{}, stages: map[string]string{},
		stalled: make(chan struct{}), resume: make(chan struct{})}
	if !t.Run("trial", func(t *testing.T) {
		if l.action.rotates() {
			l.rotationTrial(t, wire)
			return
		}
		if l.action == shared {
			l.sharedTrial(t, wire)
			return
		}
		e, targets := l.prepare(t)
		spec, phase, gone := v1.NodeRemovalSpec{Action: v1.ActionRemove}, v1.PhaseSucceeded, len(targets)
		switch l.action {
		case replace, inTurns:
			spec.Action = v1.ActionReplace
		case surge, surgeHPA, surgeKEDA:
			spec.Drain.Surge = new(true)
		case undrained:
			spec.Drain.Enabled = new(false)
		case stopPods:
			spec.Drain.DisableEviction, spec.Drain.GracePeriod = new(true), &metav1.Duration{Duration: time.Second}
		case cancel:
			phase, gone = v1.PhaseCancelled, 0
		case drain:
			spec.Action, gone, e.cordoned = v1.ActionDrain, 0, targets
		case deletePool:
			spec.Action, spec.Pool, targets = v1.ActionDeletePool, &v1.Target{Name: e.Name}, nil
		}
		requested := make(chan struct{})
		defer l.operator.Inject(func(r rig.Request) bool {
			// The cancel comes at the last moment, when there is the most to undo.
			if l.action == cancel && deletesMachine(r) {
				<-requested
				e.cancel(e.names[0])
				r.Fail(apierrors.NewInternalError(errors.New("injected")))
				return true
			}
			return wire.fault(r)
		})()
		e.request(spec, targets...)
		close(requested)
		if l.mishap == stall && l.overtake(t, e, wire) && e.get(e.names[0]).Status.Phase == v1.PhaseCancelled {
			phase, gone = v1.PhaseCancelled, 0
		}
		e.outlast(wire)

		verdict := e.uphold(fmt.Sprint(l.mishap, " after ", wire.result()))
		status := e.record.Removals[0].Status
		if status.Phase != phase || verdict.Removed+verdict.Replaced != gone || strings.Contains(status.Message, "WARNING") || (e.record.SizeAfter < 0) != (l.action == deletePool) {
			t.Fatalf("%s after %v: want it %s with %d machines gone, and it has %+v\n%s", l.mishap, wire.result(), phase, gone, verdict, e.timeline())
		}
	}) {
		t.FailNow()
	}
	l.report.add("trials", 1)
	return wire.result()
}

// outlast waits for the episode's end. The rule is that it comes once the faults stop, so each mishap restarts the clock.
func (e *episode) outlast(wire *tripwire) {
	for mishaps := -1; mishaps < len(wire.result()); {
		mishaps = len(wire.result())
		if e.settles(rig.Patience) {
			return
		}
	}
}

// overtake has another operator cancel the removal, and then wakes the first. It reports false if that never stalled.
func (l *lane) overtake(t *testing.T, e *episode, wire *tripwire) bool {
	stalled := func() bool {
		select {
		case <-wire.stalled:
			return true
		default:
			return false
		}
	}
	resume := sync.OnceFunc(func() { close(wire.resume) })
	defer resume()
	if within(rig.Patience, func() bool { return stalled() || e.ended() }); !stalled() {
		return false
	}
	e.cancel(e.names[0])
	alone(t, l.cluster, rig.Binary("nodeshed"))
	within(rig.Patience, e.ended)
	resume()
	time.Sleep(longestLag) // for whatever it does on waking, which no condition announces
	return true
}

// prepare returns the machines to remove. Where there is a pod, that is its machine.
func (l *lane) prepare(t *testing.T) (*episode, []rig.Machine) {
	switch {
	case l.pool == nil:
		pool := l.cluster.NewPool(t, 1)
		fill(pool, 1)
		e := begin(t, pool, nil)
		return e, e.M
	case l.apps == nil:
		e := begin(t, l.pool, nil)
		return e, e.M[1:]
	}
	fill(l.pool.In(t), 2)
	apps := &rig.Apps{Pool: l.pool.In(t), NS: l.apps.NS}
	var node string
	rig.Eventually(t, "the pod", func() error {
		pods := apps.Pods("web")
		if len(pods) > 1 && l.action != surge && l.action.surges() {
			// With no metrics, an HPA never takes back a replica that it added while its minimum was still up.
			apps.Kubectl("", "--context", server, "-n", apps.NS, "scale", "deployment/web", "--replicas=1").Want(t, 0)
		}
		if len(pods) != 1 || !rig.Ready(&pods[0]) {
			return fmt.Errorf("there are %d, or it is not ready", len(pods))
		}
		node = pods[0].Spec.NodeName
		return nil
	})
	e := begin(t, l.pool, l.apps)
	target := e.M[slices.IndexFunc(e.M, func(m rig.Machine) bool { return m.Node == node })]
	if l.action.surges() {
		e.guard("web", 1)
	} else {
		e.apps.AwaitAttached(target, 1)
	}
	switch l.action {
	case inTurns:
		return e, e.M
	case stopPods:
		slow := rig.Unique("slow")
		e.apps.Pod(slow, rig.Sandboxed("stop-seconds", "3600"), func(t *corev1.PodTemplateSpec) {
			t.Spec.NodeName, t.Spec.TerminationGracePeriodSeconds = node, new(int64(3600))
		})
		e.apps.AwaitRunning(slow, 1)
		rig.Check(t, e.API.CoreV1().Pods(e.apps.NS).Delete(t.Context(), slow, metav1.DeleteOptions{}))
	}
	return e, []rig.Machine{target}
}
