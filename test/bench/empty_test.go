package bench

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

func BenchmarkAnEmptyNode(b *testing.B) {
	// Both are timed until the Machine is gone, which Cluster API allows only after its VM and its Node.
	timeRemoval := func(remove func(*rig.Pool, rig.Machine)) time.Duration {
		p := cluster.NewPool(b, 2)
		p.AwaitRest()
		target := p.M[1]
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(rig.MachineKind)
		w := rig.Must(p.Management.Watch(b.Context(), list, client.InNamespace(p.Namespace), client.MatchingFields{"metadata.name": target.Name},
			&client.ListOptions{Raw: &metav1.ListOptions{TimeoutSeconds: new(int64(120))}}))(b)
		defer w.Stop()
		gone := make(chan time.Time, 1)
		go func() {
			defer close(gone)
			for e := range w.ResultChan() {
				if e.Type == watch.Deleted {
					gone <- time.Now()
					return
				}
			}
		}()
		began := time.Now()
		remove(p, target)
		took := (<-gone).Sub(began)
		p.Expect(rig.Removed(target))
		return took
	}
	var ours, recipe []time.Duration
	for range runs {
		ours = append(ours, timeRemoval(func(_ *rig.Pool, m rig.Machine) { nodeshedRemove(m)().Result().Want(b, 0) }))
		// Straight to the API, without even kubectl's start-up.
		recipe = append(recipe, timeRemoval((*rig.Pool).Recipe))
	}
	b.Logf("nodeshed %v (median of %v), the recipe %v (median of %v)", median(ours), ours, median(recipe), recipe)
	atMost(b, "x-the-recipe", ratio(median(ours), median(recipe)), 1.6)
}
