package plan

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestSettledCountsOnlyWhatWillLowerThePool(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*v1.NodeRemoval)
		want   int32
	}{
		"a removal":               {func(*v1.NodeRemoval) {}, 3},
		"a replacement":           {func(r *v1.NodeRemoval) { r.Spec.Action = v1.ActionReplace }, 5},
		"a drain":                 {func(r *v1.NodeRemoval) { r.Spec.Action = v1.ActionDrain }, 5},
		"another cluster's":       {func(r *v1.NodeRemoval) { r.Spec.Cluster = "other" }, 5},
		"another namespace's":     {func(r *v1.NodeRemoval) { r.Namespace = "other" }, 5},
		"a cancelled one":         {func(r *v1.NodeRemoval) { r.Status.Phase = v1.PhaseCancelled }, 5},
		"a machine is given back": {func(r *v1.NodeRemoval) { r.Status.Machines[0].State = v1.StateActive }, 4},
	} {
		r := build.Running("r", v1.ActionRemove, v1.StateDraining, "w-1", "w-2", "x-1")
		c.change(&r)
		if got := Settled([]v1.NodeRemoval{r}, build.ClusterKey, &fleet.Pool{Name: "w", Desired: 5}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// Each step is one write, to a removal or to the pool, in the order in which a commit makes them.
func TestSettledStandsStillThroughEveryCommit(t *testing.T) {
	build.Check(t, 500, func(t *rapid.T) {
		pool := &fleet.Pool{Name: "w", Desired: 20, Lowered: fleet.Decrements{}}
		removals := make([]v1.NodeRemoval, rapid.IntRange(1, 3).Draw(t, "removals"))
		steps, want := make([][]func(), len(removals)), pool.Desired
		for i := range removals {
			r := &removals[i]
			*r = build.Running(fmt.Sprint("r", i), v1.ActionRemove, v1.StateDraining)
			r.UID, r.Status.Pools = types.UID(r.Name), []v1.PoolStatus{{Name: "w"}}
			status := &r.Status.Pools[0]
			for _, size := range rapid.SliceOfN(rapid.Int32Range(1, 2), 1, 3).Draw(t, "batches") {
				var batch []types.UID
				for range size {
					m := build.Machine(fmt.Sprint("w-", i, "-", len(r.Status.Machines)))
					batch, r.Status.Machines = append(batch, m.UID), append(r.Status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateDraining})
				}
				move := func(to v1.State) func() {
					return func() {
						for j := range r.Status.Machines {
							if m := &r.Status.Machines[j]; slices.Contains(batch, m.UID) {
								m.State = to
							}
						}
					}
				}
				open := []func(){move(v1.StateDeleting)}
				if rapid.Bool().Draw(t, "gone before the decrement, as on Gardener") {
					open = append(open, move(v1.StateDeleted))
				}
				open = slices.Insert(open, rapid.IntRange(0, len(open)).Draw(t, "when the size is written"), func() { pool.Desired, pool.Lowered[r.UID] = pool.Desired-size, size })
				steps[i] = slices.Concat(steps[i], []func(){func() { status.Commit = &v1.Commit{Machines: batch} }}, open, []func(){
					func() { status.Commit.Settled = true }, func() { delete(pool.Lowered, r.UID) }, func() { status.Commit = nil }, move(v1.StateDeleted),
				})
				want -= size
			}
			steps[i] = append(steps[i], func() { r.Status.Phase = v1.PhaseSucceeded })
		}
		for len(steps) > 0 {
			i := rapid.IntRange(0, len(steps)-1).Draw(t, "next")
			steps[i][0]()
			steps[i] = steps[i][1:]
			if len(steps[i]) == 0 {
				steps = slices.Delete(steps, i, i+1)
			}
			if got := Settled(removals, build.ClusterKey, pool); got != want {
				t.Fatalf("got %d, want %d, with the pool at %d", got, want, pool.Desired)
			}
		}
	})
}
