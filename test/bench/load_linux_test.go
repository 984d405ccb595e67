package bench

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func BenchmarkLoadOfSingleRemovals(b *testing.B) {
	const nodes = 100
	c := ownSandbox(b, "load", "pools: [{name: spare, replicas: 1}]")
	operator := rig.Must(c.StartOperator(c.Kubeconfig(), "--leader-elect=false", "--metrics-listen", "127.0.0.1:0"))(b)
	defer operator.Kill()
	// perRequest creates the requests straight at the API server, so that neither side pays for a command's plan.
	perRequest := func(size int) func(*testing.B, *rig.Pool, []rig.Machine) {
		return func(b *testing.B, p *rig.Pool, targets []rig.Machine) {
			inParallel(b, 0, len(targets)/size, func(n int) error {
				return p.Management.Create(b.Context(), removalOf(p, targets[n*size:(n+1)*size]...))
			})
			// The last Machine can go before its removal has cleaned up. The clock stops with the Machine.
			awaitLabelled(b, c)
		}
	}
	reconciles := func() float64 {
		total, _ := operator.Scrape(b).Sum("controller_runtime_reconcile_total", "controller=removal")
		return total
	}
	together := timeBatch(b, c, nodes, perRequest(nodes))
	before := reconciles()
	singly := timeBatch(b, c, nodes, perRequest(1))
	reconciled := reconciles() - before
	b.Logf("%d requests %v, with %.0f reconciles; one request %v", nodes, singly, reconciled, together)
	// If each removal woke all the others even once, this would pass their number.
	atMost(b, "reconciles/removal", reconciled/nodes, nodes)
	atMost(b, "x-one-request", ratio(singly, together), 2)
}

func removalOf(p *rig.Pool, machines ...rig.Machine) *v1.NodeRemoval {
	r := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, GenerateName: "load-"},
		Spec: v1.NodeRemovalSpec{Cluster: p.Cluster.Name, Action: v1.ActionRemove}}
	for _, m := range machines {
		r.Spec.Targets = append(r.Spec.Targets, v1.Target{Name: m.Name})
	}
	return r
}

func BenchmarkLoadOfFinishedRecords(b *testing.B) {
	const records = 2000
	c := ownSandbox(b, "records", "pools: [{name: spare, replicas: 1}]")
	p := c.NewPool(b, 2*runs+1)
	p.AwaitRest()
	measure := func(machines []rig.Machine) (plan, remove time.Duration) {
		operator := rig.Must(c.StartOperator(c.Kubeconfig(), "--leader-elect=false"))(b)
		defer operator.Kill()
		awaitLabelled(b, c)
		var plans, removes []time.Duration
		for _, m := range machines {
			planned, _ := timeCommand(b, c, "nodeshed", "plan", m.Node)
			removed, _ := timeCommand(b, c, "nodeshed", "remove", m.Node, "--yes")
			plans, removes = append(plans, planned.time), append(removes, removed.time)
		}
		return median(plans), median(removes)
	}
	plan, remove := measure(p.M[1 : runs+1])

	// The copies lack the label, as an older operator's records do.
	var list v1.NodeRemovalList
	rig.Check(b, c.Management.List(b.Context(), &list, client.InNamespace(c.Namespace)))
	inParallel(b, 0, records, func(n int) error {
		record := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: fmt.Sprint("old-", n)}, Spec: *list.Items[0].Spec.DeepCopy()}
		if err := c.Management.Create(b.Context(), record); err != nil {
			return err
		}
		list.Items[0].Status.DeepCopyInto(&record.Status)
		return c.Management.Status().Update(b.Context(), record)
	})
	planBeside, removeBeside := measure(p.M[runs+1:])
	p.Expect(rig.Removed(p.M[1:]...))

	b.Logf("plan %v, and %v beside %d records; remove %v, and %v", plan, planBeside, records, remove, removeBeside)
	atMost(b, "plan-x-without-records", ratio(planBeside, plan), 1.5)
	atMost(b, "remove-x-without-records", ratio(removeBeside, remove), 1.2)
}

// awaitLabelled waits until every removal has finished, and has the label that says so.
func awaitLabelled(b *testing.B, c rig.Cluster) {
	unlabelled := client.MatchingLabelsSelector{Selector: rig.Must(labels.Parse("!" + v1.LabelFinished))(b)}
	rig.Eventually(b, "the operator to label the records", func() error {
		var list v1.NodeRemovalList
		rig.Check(b, c.Management.List(b.Context(), &list, client.InNamespace(c.Namespace), unlabelled, client.Limit(1)))
		return rig.Unless(len(list.Items) == 0, "some are left")
	})
}
