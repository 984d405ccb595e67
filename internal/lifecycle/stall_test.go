package lifecycle

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// stalledAt returns the blockers of the decisions that come every ResyncEvery, up to some time into a wait.
func stalledAt(r *v1.NodeRemoval, until time.Duration, wait func(time.Duration) fleet.Wait) []v1.Blocker {
	var blockers []v1.Blocker
	o := observation(r, "w-1 w-2")
	for at := time.Duration(0); at <= until; at += ResyncEvery {
		o.Now = epoch.Add(at)
		d := newDecider(o)
		d.targets[0].wait(wait(at))
		blockers, o.Memory = d.withBlockers(nil)[0].blockers, d.Memory
	}
	return blockers
}

func TestEveryWaitBecomesABlocker(t *testing.T) {
	steady := func(w fleet.Wait) func(time.Duration) fleet.Wait { return func(time.Duration) fleet.Wait { return w } }
	changing := func(at time.Duration) fleet.Wait { return fleet.Wait{For: fmt.Sprint("at ", at)} }
	pause := fleet.Wait{For: "waiting for the pool to pause", Patience: fleet.ControllerPatience, Remedies: v1.Remedies{fleet.Manually("start it")}}
	for name, c := range map[string]struct {
		state v1.State
		wait  func(time.Duration) fleet.Wait
		after time.Duration
		want  string
	}{
		"a controller has had little time":   {v1.StateDetaching, steady(pause), fleet.ControllerPatience - ResyncEvery, ""},
		"a controller does not act":          {v1.StateDetaching, steady(pause), fleet.ControllerPatience, "no progress for 2m: waiting for the pool to pause; start it"},
		"a drain with nothing to say":        {v1.StateDraining, steady(fleet.Wait{}), defaultPatience, "no progress for 15m: draining"},
		"a line that moves":                  {v1.StateRemoving, changing, time.Hour, ""},
		"a provider that only changes words": {v1.StateDeleting, changing, defaultPatience, "no progress for 15m"},
		"the clean-up":                       {v1.StateDeleted, steady(fleet.Wait{}), defaultPatience, "no progress for 15m: finishing"},
	} {
		r, got := build.Running("r", v1.ActionRemove, c.state, "w-1"), ""
		for _, b := range stalledAt(&r, c.after, c.wait) {
			got += b.Message + "; " + b.Remedy
		}
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}

	r := build.Running("r", v1.ActionRemove, v1.StateDetaching, "w-1")
	r.Status.Machines[0].Blockers = stalledAt(&r, time.Hour, steady(pause))
	if len(stalledAt(&r, 0, steady(pause))) != 1 {
		t.Error("a restart has cleared the blocker")
	}
}

func TestAFailureShowsWhenNoMachineIsLeftToShowIt(t *testing.T) {
	pool := &v1.NodeRemoval{Spec: v1.NodeRemovalSpec{Action: v1.ActionDeletePool, Pool: &v1.Target{Name: "w"}}}
	for _, r := range []*v1.NodeRemoval{pool, new(build.Running("r", v1.ActionRemove, v1.StateDeleted, "w-1"))} {
		for cause, err := range map[v1.Cause]error{v1.CauseError: errors.New("500"), v1.CauseUnreachable: workload.ErrNoAnswer} {
			if got := newDecider(observation(r, "w-2")).withBlockers(err)[0].blockers; len(got) != 1 || got[0].Cause != cause {
				t.Errorf("%s shows %+v, want %s", r.Spec.Action, got, cause)
			}
		}
	}
}

func TestACommitThatKeepsFailingGivesItsPoolBackUnlessItHasDeleted(t *testing.T) {
	for deleted, want := range map[bool]int{false: 1, true: 0} {
		r, m, progress := build.Running("r", v1.ActionRemove, v1.StateDetaching, "w-1"), Memory{}, fleet.Progress{}
		if deleted {
			progress.Committed = []types.UID{build.UID("w-1")}
		}
		for _, at := range []time.Duration{0, failingLimit - 1, failingLimit} {
			if len(m.setbacks) > 0 {
				t.Fatalf("it is set back before %s", at)
			}
			o := observation(&r, "w-1 w-2")
			o.Now, o.Memory = epoch.Add(at), m
			d := newDecider(o)
			d.limitFailures(poolCommit{&v1.PoolStatus{Name: "w", Commit: &v1.Commit{}}, d.targets}, progress, errors.New("the webhook is down"))
			m = d.Memory
		}
		if len(m.setbacks) != want {
			t.Errorf("with deleted %t, there are %d setbacks", deleted, len(m.setbacks))
		}
	}
}
