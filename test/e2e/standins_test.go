package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	kafkas    = "kafkas.kafka.strimzi.io"
	vms       = "virtualmachineinstances.kubevirt.io"
	databases = "clusters.postgresql.cnpg.io"
	managers  = "instancemanagers.longhorn.io"

	budgetRefusal = "would violate the pod's disruption budget"
)

// standIn is a workload that one of the sandbox's stand-ins for an operator runs.
type standIn struct {
	// resource is the operator's own, and held starts the names of the pods that it keeps from being evicted.
	resource, held string
	// refusal is what kubectl prints if it does not get past.
	refusal string
	// kubectlGivesUp is set if kubectl does not try again after the refusal.
	kubectlGivesUp bool
	// deploy starts it on the pool's one machine, and returns the check that it has come to no harm.
	deploy func(a *rig.Apps) (unharmed func())
}

// strimzi starts both brokers on the pool's machine, and expects them to be rolled one at a time.
func strimzi(fields ...string) func(*rig.Apps) func() {
	return func(a *rig.Apps) func() {
		a.Workload("events", append(fields, "kind: Strimzi", "replicas: 2", "moveTime: 1s")...)
		a.Open(commonSpare)
		fewest := a.WatchReady("events")
		return func() {
			a.AwaitRunning("events", 2)
			rig.Equal(a.T, "the fewest ready brokers", fewest(), 1)
		}
	}
}

// kubeVirt expects the VM to be running after so many migrations, which its status leaves out if there were none.
func kubeVirt(migrations string, fields ...string) func(*rig.Apps) func() {
	return func(a *rig.Apps) func() {
		a.Workload("vm", append(fields, "kind: KubeVirt", "moveTime: 2s")...)
		a.Open(commonSpare)
		return func() {
			rig.Equal(a.T, "the VM's phase", a.Status(vms, ".phase"), "Running")
			rig.Equal(a.T, "its migrations", a.Status(vms, ".migrations"), migrations)
		}
	}
}

// postgres starts every instance on the pool's machine, and expects this primary in the end.
func postgres(instances, primary string) func(*rig.Apps) func() {
	return func(a *rig.Apps) func() {
		a.Workload("db", "kind: CloudNativePG", "replicas: "+instances, "moveTime: 2s")
		a.Open(commonSpare)
		return func() {
			rig.Equal(a.T, "the primary", a.Status(databases, ".currentPrimary"), primary)
			rig.Equal(a.T, "failovers", a.Status(databases, ".failovers"), "")
		}
	}
}

// restartOnTheSpare moves one of an app's two pods off the pool's machine.
func restartOnTheSpare(a *rig.Apps, app, pod string) {
	a.Close(a.M[0])
	rig.Check(a.T, a.API.CoreV1().Pods(a.NS).Delete(a.T.Context(), pod, metav1.DeleteOptions{}))
	a.AwaitRunning(app, 2)
	a.Open(a.M[0])
}

func strimziWithABrokerElsewhere(a *rig.Apps) func() {
	unharmed := strimzi()(a)
	restartOnTheSpare(a, "events", "events-kafka-1")
	return unharmed
}

func postgresWithAReplicaElsewhere(a *rig.Apps) func() {
	unharmed := postgres("2", "db-2")(a)
	restartOnTheSpare(a, "db", "db-2")
	rig.Eventually(a.T, "the operator to count the replica", func() error {
		return rig.Unless(a.Status(databases, ".readyInstances") == "2", "it does not")
	})
	return unharmed
}

// longhorn keeps its instance managers off the spare, which other scenarios use too.
func longhorn(a *rig.Apps) func() {
	a.Workload("longhorn", "kind: Longhorn", "pool: "+a.Name)
	a.Deployment("web", 1, a.Volume("data", map[string]string{"sandbox.nodeshed.io/detach-seconds": "2"}))
	a.AwaitAttached(a.M[0], 1)
	a.Open(commonSpare)
	return func() { a.AwaitRunning("web", 1) }
}

// wantPlan checks the verdict on the held pods, and that planning has not set their operator going.
func (s standIn) wantPlan(a *rig.Apps, code int, verdict v1.Verdict) {
	a.T.Helper()
	state := func() string { return a.Footprint() + a.Status(s.resource, "") }
	before := state()
	result := a.Run("plan", a.M[0].Node, "-o", "json").Want(a.T, code)
	rig.Equal(a.T, "the stand-in after the plan", state(), before)

	var plan v1.Plan
	rig.Check(a.T, json.Unmarshal([]byte(result.Stdout), &plan))
	var verdicts []v1.Verdict
	for _, w := range plan.Workloads {
		if w.Namespace == a.NS && slices.ContainsFunc(w.Pods, func(name string) bool { return strings.HasPrefix(name, s.held) }) {
			verdicts = append(verdicts, w.Verdict)
		}
	}
	if !slices.Equal(verdicts, []v1.Verdict{verdict}) {
		a.T.Errorf("the verdicts on %s are %v, want %s:\n%s", s.held, verdicts, verdict, result.Stdout)
	}
}

// drainWithKubectl empties the machine's node of a copy of the workload, and gives the node back.
func (s standIn) drainWithKubectl(a *rig.Apps) {
	a.T.Helper()
	target, unharmed := a.M[0], s.deploy(a)
	if s.kubectlGivesUp {
		a.KubectlDrain(target).Result().Want(a.T, 1, s.refusal)
		rig.Eventually(a.T, "the operator to empty the node", func() error {
			left := a.PodsOn(target)
			return rig.Unless(len(left) == 0, "it has %v", left)
		})
	}
	a.KubectlDrain(target).Result().Want(a.T, 0)
	rig.Equal(a.T, "the pods that kubectl left", a.PodsOn(target), "[]")
	unharmed()
	a.Close(target)
	a.Uncordon(target)
}

func wantNoPodDeleted(a *rig.Apps) {
	a.T.Helper()
	_, deletions := a.Requests()
	rig.Equal(a.T, "pods deleted past the Eviction API", deletions, "[]")
}

func TestADrainFinishesWhereAnOperatorMovesThePod(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]standIn{
		"Strimzi":                       {resource: kafkas, held: "events-kafka", deploy: strimziWithABrokerElsewhere, refusal: "will be rolled", kubectlGivesUp: true},
		"Strimzi with both on one node": {resource: kafkas, held: "events-kafka", deploy: strimzi(), refusal: "will be rolled", kubectlGivesUp: true},
		// kubectl evicts by name every 5 s. Unless it meets a broker that is terminating, it goes on to roll the successor.
		"Strimzi in its legacy mode":          {resource: kafkas, held: "events-kafka", deploy: strimzi("legacy: true", "stopTime: 8s")},
		"KubeVirt":                            {resource: vms, held: "virt-launcher", deploy: kubeVirt("1")},
		"KubeVirt up to 1.5":                  {resource: vms, held: "virt-launcher", deploy: kubeVirt("1", "legacy: true")},
		"CloudNativePG":                       {resource: databases, held: "db-1", deploy: postgresWithAReplicaElsewhere},
		"CloudNativePG with both on one node": {resource: databases, held: "db-1", deploy: postgres("2", "db-2")},
		"Longhorn":                            {resource: managers, held: "instance-manager", deploy: longhorn},
	} {
		t.Run(name, func(t *testing.T) {
			a, target, _ := scene(t)
			s.drainWithKubectl(a.Apps(target))

			unharmed := s.deploy(a)
			s.wantPlan(a, 0, v1.VerdictOperatorMoves)
			a.Begin("remove", target.Node).End(v1.PhaseSucceeded)
			unharmed()
			wantNoPodDeleted(a)
			a.Expect(rig.Removed(target))
		})
	}
}

func TestAPodThatItsOperatorCannotMoveStays(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]standIn{
		"a VM that cannot migrate":   {resource: vms, held: "virt-launcher", deploy: kubeVirt("", "notMigratable: true"), refusal: "not live-migratable"},
		"Postgres with one instance": {resource: databases, held: "db-1", deploy: postgres("1", "db-1"), refusal: budgetRefusal},
	} {
		t.Run(name, func(t *testing.T) {
			a, target, _ := scene(t)
			unharmed := s.deploy(a)
			before := a.Footprint()
			s.wantPlan(a, 4, v1.VerdictNever)

			kubectl := a.KubectlDrain(target)
			rig.Eventually(t, "kubectl to be refused three times", func() error {
				return rig.Unless(strings.Count(kubectl.Progress(), s.refusal) >= 3, "it printed:\n%s%s", kubectl.Printed(), kubectl.Progress())
			})
			rig.Check(t, kubectl.Process.Kill())
			kubectl.Result()
			a.Uncordon(target)

			r := a.Begin("remove", target.Node)
			r.Await("a blocker", func(n *v1.NodeRemoval) bool {
				return slices.ContainsFunc(n.Status.Machines, func(m v1.MachineStatus) bool { return len(m.Blockers) > 0 })
			})
			a.Run("cancel", r.Name).Want(t, 0)
			rig.Equal(t, "the stand-in after both drains", a.Footprint(), before)
			unharmed()
			wantNoPodDeleted(a)
			a.Expect(rig.Outcome{})
		})
	}
}

func TestAnAdoptedDeletionFinishesBehindStrimzi(t *testing.T) {
	a, target, _ := scene(t)
	// The legacy mode is the harder one: its budget allows nothing, and only an eviction makes the operator act.
	unharmed := strimzi("legacy: true")(a)
	denying := a.Apps(target)
	alsoUnharmed := strimzi()(denying)
	a.Run("policy", a.Name, "--drain").Want(t, 0)
	awaitAnnotations(a.Pool, map[string]bool{adoptHook: true})

	a.Kubectl("", "delete", "machines.cluster.x-k8s.io", target.Name, "--wait=false").Want(t, 0)
	adoption(a.Pool, target).End(v1.PhaseSucceeded)
	unharmed()
	alsoUnharmed()
	wantNoPodDeleted(a)
	wantNoPodDeleted(denying)
	a.Expect(rig.Outcome{Gone: a.M, Created: 1, Policy: true})
}
