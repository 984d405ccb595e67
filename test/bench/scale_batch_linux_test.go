package bench

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

// batchRuns is fewer than runs, since the controllers have to build every machine first.
const batchRuns = 3

func BenchmarkScaleBatch(b *testing.B) {
	c := ownSandbox(b, "batch", "pools: [{name: spare, replicas: 1}]")
	type costs struct {
		ours   cost
		recipe time.Duration
	}
	tenth, full := atBothSizes(b, func(tenths int) costs {
		operator := rig.Must(c.StartOperator(c.Kubeconfig(), "--leader-elect=false"))(b)
		defer operator.Kill()
		var ours, recipe []time.Duration
		for range batchRuns {
			ours, recipe = append(ours, timeBatch(b, c, 5*tenths, removeAtOnce)), append(recipe, timeBatch(b, c, 5*tenths, recipeAtOnce))
		}
		took := cost{median(ours), memoryOf(operator.Process, "VmHWM")}
		b.Logf("%d nodes: nodeshed %v (median of %v), the recipe %v (median of %v)", 5*tenths, took, ours, median(recipe), recipe)
		return costs{took, median(recipe)}
	})
	atMost(b, "x-the-recipe", ratio(full.ours.time, full.recipe), 1.5)
	growsWithTheWork(b, "batch", tenth.ours, full.ours)
}

func removeAtOnce(_ *testing.B, p *rig.Pool, targets []rig.Machine) {
	args := []string{"remove", "--yes"}
	for _, m := range targets {
		args = append(args, m.Node)
	}
	p.Nodeshed(args...).Want(p.T, 0)
}

// recipeAtOnce goes straight to the API, with the marks side by side and one write of the count.
func recipeAtOnce(b *testing.B, p *rig.Pool, targets []rig.Machine) {
	inParallel(b, 0, len(targets), func(n int) error {
		machine := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: targets[n].Name}}
		machine.SetGroupVersionKind(rig.MachineKind)
		return p.Management.Patch(b.Context(), machine, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"cluster.x-k8s.io/delete-machine":"yes"}}}`)))
	})
	p.Resize(-len(targets))
}

// timeBatch times the removal of all of a new pool's machines but one, until the last Machine is gone.
func timeBatch(b *testing.B, c rig.Cluster, size int, remove func(*testing.B, *rig.Pool, []rig.Machine)) time.Duration {
	p := c.NewPool(b, size+1)
	p.AwaitRest()
	return timeUntilGone(b, p, p.M[1:], func() { remove(b, p, p.M[1:]) })
}
