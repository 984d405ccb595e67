package e2e

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/nodeshed/nodeshed/test/rig"
)

// situation is a pool set up on purpose, with one machine to remove.
type situation struct {
	*rig.Pool
	target rig.Machine
	want   rig.Outcome
	// then runs once the removal is done.
	then func()
}

func about(p *rig.Pool, target rig.Machine) situation {
	return situation{Pool: p, target: target, want: rig.Removed(target), then: func() {}}
}

// situations are those in which the usual recipe was measured. The target is never the machine that a set would pick anyway.
var situations = []struct {
	name  string
	setUp func(*testing.T, rig.Cluster) situation
	// recipe is how marking the machine and lowering the count goes wrong, if it does.
	recipe string
	// refused is what nodeshed says, where no removal can be exact.
	refused  []string
	onDelete bool
}{
	{name: "a quiet pool", setUp: quietPool},
	{name: "a leftover mark on a sibling", setUp: leftoverMark, recipe: "wrong machine"},
	{name: "a sibling is being replaced", setUp: siblingDeleting, recipe: "target stayed"},
	{name: "the old set of a stalled rollout", setUp: stalledOld},
	{name: "the new set of an OnDelete rollout", setUp: onDeleteNew, recipe: "wrong machine", onDelete: true},
	{name: "the broken new machine of a stalled rollout", setUp: stalledNew, recipe: "wrong machine",
		refused: []string{"rollout", "would delete a healthy old one", "nodeshed replace", "roll the pool back"}},
}

func quietPool(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2)
	return about(p, p.M[1])
}

func leftoverMark(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2)
	p.Annotate(t, rig.MachineKind, p.M[0].Name, "cluster.x-k8s.io/delete-machine", "abandoned")
	return about(p, p.M[1])
}

func siblingDeleting(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2)
	p.Annotate(t, rig.MachineKind, p.M[0].Name, rig.TestHook, "")
	p.DeleteMachine(p.M[0])
	p.TakeStock()
	s := about(p, p.M[1])
	s.want = rig.Outcome{Gone: []rig.Machine{p.M[0], p.M[1]}, Created: 1, Size: -1}
	s.then = func() {
		p.AwaitRest()
		p.Annotate(t, rig.MachineKind, p.M[0].Name, rig.TestHook, nil)
	}
	return s
}

// stall starts a rolling update whose first new machine never joins.
func stall(p *rig.Pool) (old []rig.Machine, broken rig.Machine) {
	p.Change("neverJoins: true")
	old, broken = p.M, p.Await("the rollout to start", p.IsNew)
	p.AwaitRest()
	p.TakeStock()
	return old, broken
}

func stalledOld(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2)
	old, _ := stall(p)
	return about(p, old[1])
}

func stalledNew(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2)
	_, broken := stall(p)
	return about(p, broken)
}

func onDeleteNew(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2, "strategy: OnDelete")
	p.Change("image: v2")
	p.AwaitRest()
	p.DeleteMachine(p.M[0])
	fresh := p.Await("a machine in the new set", func(m rig.Machine) bool { return m.Set != p.M[0].Set && m.Node != "" })
	p.AwaitRest()
	p.TakeStock()
	return about(p, fresh)
}

func (s situation) remove(refused []string) {
	s.T.Helper()
	result := s.Run("remove", cmp.Or(s.target.Node, s.target.Name), "--yes")
	if refused != nil {
		result.Want(s.T, 3, refused...)
		s.Expect(rig.Outcome{})
		return
	}
	result.Want(s.T, 0, "succeeded")
	s.then()
	s.Expect(s.want)
}

func (s situation) followRecipe(failure string) {
	s.T.Helper()
	s.Recipe(s.target)
	s.then()
	problems := s.Judge(s.want)
	if failure == "" && len(problems) > 0 {
		s.T.Errorf("the recipe should be exact here: %q", problems)
	}
	if failure != "" && !slices.ContainsFunc(problems, func(p string) bool { return strings.HasPrefix(p, failure) }) {
		s.T.Errorf("the recipe should fail with %q here, and the judge found %q", failure, problems)
	}
}

// The same situations and the same judge, without nodeshed: this shows that the judge can find fault.
func TestTheUsualRecipeFails(t *testing.T) {
	t.Parallel()
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			s.setUp(t, plain).followRecipe(s.recipe)
		})
	}
}

// The lag is the whole sandbox's, so nothing else runs beside this.
func TestMachineWatchTwoSecondsBehind(t *testing.T) {
	clusters := append(platforms(), platform{"the recipe", plain})
	all := make([]situation, len(clusters))
	if !t.Run("setting up", func(t *testing.T) {
		for i, c := range clusters {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				all[i] = quietPool(t, c.Cluster)
				all[i].AwaitRest()
			})
		}
	}) {
		return
	}
	for _, s := range []*rig.Sandbox{sandbox, older} {
		s.Order(t, "lag", "2s")
		t.Cleanup(func() { s.Order(t, "lag", "0s") })
	}

	t.Run("the recipe", func(t *testing.T) {
		s := all[len(all)-1]
		s.T = t
		s.followRecipe("wrong machine")
	})
	for i, c := range platforms() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			all[i].T = t
			all[i].remove(nil)
		})
	}
}
