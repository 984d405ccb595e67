package e2e

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// situation is a pool set up on purpose, with one machine to remove.
type situation struct {
	*rig.Pool
	target rig.Machine
	want   rig.Outcome
	// then runs once the removal is done.
	then func()
	// waitsFor is the blocker that the removal must show first, if any, and meanwhile makes that go.
	waitsFor  string
	meanwhile func()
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
	// gardener is set if the recipe was measured there too.
	gardener bool
}{
	{name: "a quiet pool", setUp: quietPool, gardener: true},
	{name: "a leftover mark on a sibling", setUp: leftoverMark, recipe: "wrong machine", gardener: true},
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
	p.Mark(p.M[0])
	if c.Gardener() {
		// Gardener's autoscaler leaves this too. Without it, MCM's choice between two marks is chance.
		p.Annotate(t, rig.MachineKind, p.M[0].Name, "machine.sapcloud.io/marked-for-deletion-time", "2020-01-01T00:00:00Z")
	}
	return about(p, p.M[1])
}

func siblingDeleting(t *testing.T, c rig.Cluster) situation {
	p := c.NewPool(t, 2)
	sibling, s := p.M[0], about(p, p.M[1])
	s.want = rig.Outcome{Gone: p.M, Created: 1, Size: -1}
	p.Hold(sibling)
	p.DeleteMachine(sibling)
	if c.Gardener() {
		s.waitsFor, s.meanwhile = "is still losing "+sibling.Name, func() { p.Unhold(sibling) }
		return s
	}
	if c.Karpenter() {
		// It replaces the sibling at once. Until that has gone, it uses up the pool's budget.
		p.Await("the sibling's replacement", p.IsNew)
		p.Patch(t, rig.DeploymentKind, p.Name, `{"spec":{"disruption":{"budgets":[{"nodes":"2"}]}}}`)
		s.then = func() { p.Unhold(sibling) }
		return s
	}
	p.TakeStock()
	s.then = func() {
		p.AwaitRest()
		p.Unhold(sibling)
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
	old, broken := stall(p)
	s := about(p, old[1])
	if c.Gardener() {
		// Rolling back takes the broken machine.
		s.waitsFor, s.meanwhile = "is rolling out", func() { p.Change() }
		s.want.Gone = append(s.want.Gone, broken)
	}
	return s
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
	if s.waitsFor != "" {
		s.removeAfterWaiting()
		return
	}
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

func (s situation) removeAfterWaiting() {
	s.T.Helper()
	size := s.Size()
	r := s.Begin("remove", s.target.Node)
	r.Blocked(v1.CausePool, "pool "+s.Name+" "+s.waitsFor)
	rig.Equal(s.T, "the size while it waits", s.Size(), size)
	rig.Equal(s.T, "the target is deleting while it waits", s.Object(s.T, rig.MachineKind, s.target.Name).GetDeletionTimestamp() != nil, false)
	s.meanwhile()
	r.End(v1.PhaseSucceeded)
	s.Expect(s.want)
}

func (s situation) judgeRecipe(failure string) {
	s.T.Helper()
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
		for _, c := range bothControllers() {
			if c.Gardener() && !s.gardener {
				continue
			}
			t.Run(c.name+"/"+s.name, func(t *testing.T) {
				t.Parallel()
				set := s.setUp(t, c.Cluster)
				set.Recipe(set.target)
				set.judgeRecipe(s.recipe)
			})
		}
	}
}

// The lag is the whole sandbox's, so nothing else runs beside this.
func TestMachineWatchTwoSecondsBehind(t *testing.T) {
	recipes := []platform{{"the recipe on Cluster API", plain}, {"the recipe on Gardener", garden}}
	clusters := slices.Concat(recipes, platforms())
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

	for i, c := range clusters {
		t.Run(c.name, func(t *testing.T) {
			s := all[i]
			s.T = t
			if i >= len(recipes) {
				t.Parallel()
				s.remove(nil)
				return
			}
			// The set chooses before the others load the machine, so that the lag is what decides.
			s.Recipe(s.target)
			rig.Eventually(t, "the set to choose", func() error {
				now := s.Machines()
				return rig.Unless(slices.ContainsFunc(s.M, func(m rig.Machine) bool {
					return !slices.ContainsFunc(now, func(n rig.Machine) bool { return n.UID == m.UID && !n.Deleting })
				}), "it has not")
			})
			t.Parallel()
			s.judgeRecipe("wrong machine")
		})
	}
}
