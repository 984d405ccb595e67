package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	clusterSize = 100
	idleFor     = 20 * time.Second
)

type fleetCosts struct {
	// operator has the time until it knows every pool, and its memory while idle after that.
	operator, get, kubectl cost
	writes                 int
}

func BenchmarkScaleFleet(b *testing.B) {
	c, clusters := newCopier(b), 0
	tenth, full := atBothSizes(b, func(tenths int) (f fleetCosts) {
		for ; clusters < 5*tenths; clusters++ {
			c.addCluster(fmt.Sprintf("c%02d", clusters), 0, clusterSize)
		}
		f.get, f.kubectl = c.timeListing(clusters * clusterSize)
		f.operator, f.writes = c.watchIdleOperator(clusters * clusterSize / poolSize)
		b.Logf("%d machines: get machines %v; kubectl %v; the operator %v, and %d writes", clusters*clusterSize, f.get, f.kubectl, f.operator, f.writes)
		return f
	})
	b.Logf("a copied Machine has %d bytes, and the original %d", sizeOf(b, c.Object(b, rig.MachineKind, "c00-pool-0-0000")), sizeOf(b, c.machine))
	atMost(b, "idle-MiB", full.operator.memory, 150)
	atMost(b, "idle-writes", float64(tenth.writes+full.writes), 0)
	atMost(b, "x-kubectl", ratio(full.get.time, full.kubectl.time), 1)
	growsWithTheWork(b, "operator", tenth.operator, full.operator)
	growsWithTheWork(b, "get", tenth.get, full.get)
}

func (c *copier) timeListing(machines int) (ours, kubectl cost) {
	list := func(program string) cost {
		took, result := timeCommand(c.b, c.Cluster, program, "get", "machines", "-A")
		rows := slices.DeleteFunc(strings.Split(result.Stdout, "\n"), func(row string) bool { return !strings.Contains(row, "-node-") })
		rig.Equal(c.b, program+"'s rows", len(rows), machines)
		return took
	}
	list("kubectl") // fills its discovery cache
	var nodeshed, peer []cost
	for range runs {
		nodeshed, peer = append(nodeshed, list("nodeshed")), append(peer, list("kubectl"))
	}
	return medianCost(nodeshed), medianCost(peer)
}

// watchIdleOperator gives it a policy for every pool. That makes it keep a model of each cluster, and shows when it has them all.
func (c *copier) watchIdleOperator(pools int) (idle cost, writes int) {
	b := c.b
	policy := &v1.PoolPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: rig.Unique("all")}, Spec: v1.PoolPolicySpec{MaxParallel: new(int32(2))}}
	rig.Check(b, c.Management.Create(b.Context(), policy))
	c.Kubectl("", "delete", "lease", "nodeshed", "--ignore-not-found").Want(b, 0) // or it would wait for that of the last size to expire
	changes := rig.Must(c.Management.Watch(b.Context(), &v1.PoolPolicyList{}, client.MatchingFields{"metadata.name": policy.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{TimeoutSeconds: new(int64(300))}}))(b)
	defer changes.Stop()

	began := time.Now()
	operator := rig.Must(c.StartOperator(c.Kubeconfig()))(b)
	defer operator.Kill()
	for e := range changes.ResultChan() {
		if seen, ok := e.Object.(*v1.PoolPolicy); ok && len(seen.Status.Pools) > pools {
			idle.time = time.Since(began)
			break
		}
	}
	if idle.time == 0 {
		b.Fatalf("the operator never saw %d pools:\n%s", pools, operator.Log(b))
	}
	time.Sleep(5 * time.Second) // for the first pass over each cluster
	quiet := time.Now()
	for ; time.Since(quiet) < idleFor; time.Sleep(100 * time.Millisecond) {
		idle.memory = max(idle.memory, memoryOf(operator.Process, "VmRSS"))
	}
	peak := memoryOf(operator.Process, "VmHWM")
	if b.Logf("the operator's peak since its start: %.0f MiB", peak); peak == 0 {
		b.Fatalf("the operator has ended:\n%s", operator.Log(b))
	}
	return idle, len(slices.DeleteFunc(slices.Concat(c.Writes(b, "management", "nodeshed"), c.Writes(b, c.Server, "nodeshed")), func(w rig.Write) bool {
		return !strings.HasPrefix(w.UserAgent, "nodeshed") || w.Time.Before(quiet) || w.ObjectRef.Resource == "leases"
	}))
}
