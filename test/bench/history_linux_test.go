package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func BenchmarkHistory(b *testing.B) {
	const records = 10_000
	c := ownSandbox(b, "history", "pools: [{name: spare, replicas: 1}]")
	p := c.NewPool(b, 2)
	a := p.Apps(p.M[0])
	a.Deployment("web", 3)
	a.Open(p.M[1])
	operator := rig.Must(c.StartOperator(c.Kubeconfig(), "--leader-elect=false"))(b)
	p.Run("remove", p.M[0].Node, "--yes", "--reason", "a failing disk").Want(b, 0)
	awaitLabelled(b, c)
	operator.Kill()

	var list v1.NodeRemovalList
	rig.Check(b, c.Management.List(b.Context(), &list, client.InNamespace(c.Namespace)))
	original := &list.Items[0]
	inParallel(b, 1, records, func(n int) error {
		record := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: fmt.Sprint("old-", n), Labels: original.Labels}, Spec: *original.Spec.DeepCopy()}
		if err := c.Management.Create(b.Context(), record); err != nil {
			return err
		}
		original.Status.DeepCopyInto(&record.Status)
		return c.Management.Status().Update(b.Context(), record)
	})

	var ours, theirs []time.Duration
	timed := func(program string, args ...string) time.Duration {
		began := time.Now()
		printed := c.Launch(c.Kubeconfig(), "", program, append(args, "-n", c.Namespace)...).Result().Want(b, 0).Stdout
		took := time.Since(began)
		rig.Equal(b, program+"'s lines", strings.Count(printed, "\n"), records+1)
		return took
	}
	for range runs {
		ours, theirs = append(ours, timed("nodeshed", "history")), append(theirs, timed("kubectl", "get", "noderemovals"))
	}
	b.Logf("history %v (median of %v), kubectl get %v (median of %v)", median(ours), ours, median(theirs), theirs)
	atMost(b, "x-kubectl", ratio(median(ours), median(theirs)), 1)
}
