package gardener

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// commitOf is a commit in the plain pool that has not begun.
func commitOf(t *testing.T, changes ...string) *commit {
	t.Helper()
	o := objectsOf(t, changes...)
	c := &commit{Commit: &fleet.Commit{Removal: fleet.Owner{Name: "r", UID: "u"}, Shrink: true}, livePool: &livePool{}}
	c.deployment = &o.deployments.Items[0]
	for i := range o.sets.Items {
		c.sets = append(c.sets, &o.sets.Items[i])
	}
	for i := range o.machines.Items {
		c.machines = append(c.machines, &o.machines.Items[i])
	}
	return c
}

// afterM1 is a commit that has deleted m1, which is gone.
func afterM1(t *testing.T, changes ...string) *commit {
	t.Helper()
	c := commitOf(t, append([]string{m1Gone, "web-a: {status: {replicas: 1}}"}, changes...)...)
	c.set, c.fence = c.sets[0], fence{Size: 2, Deleted: []types.UID{"m1"}}
	return c
}

func wantWait(t *testing.T, got fleet.Wait, want string) {
	t.Helper()
	if got.Waiting() != (want != "") || !strings.Contains(got.For, want) {
		t.Errorf("the wait is %q, want %q", got.For, want)
	}
}

func TestWhatACommitWaitsForBeforeItBegins(t *testing.T) {
	for name, c := range map[string]struct {
		changes []string
		want    string
	}{
		"nothing":                   {nil, ""},
		"a rollout":                 {[]string{newerSet}, "is rolling out"},
		"the autoscaler's deletion": {[]string{triggered("m1")}, "Gardener's autoscaler (m1)"},
		"a replaced sibling":        {[]string{m1Deleting, m3}, "is still losing m1"},
		"a new size":                {[]string{sized("web", 3)}, "its size of 3"},
		"a surplus":                 {[]string{m3}, "its size of 2"},
		"MCM's cache":               {[]string{"web-a: {status: {replicas: 3}}"}, "its size of 2"},
	} {
		t.Run(name, func(t *testing.T) { wantWait(t, commitOf(t, c.changes...).unsteady(), c.want) })
	}
}

func TestTheDecrementLeavesNoSurplus(t *testing.T) {
	for name, c := range map[string]struct {
		changes   []string
		stripped  bool
		due       int32
		shortfall string
	}{
		"undisturbed":             {due: 1},
		"a scale-up":              {changes: []string{sized("web", 5)}, due: 1},
		"a sibling went too":      {changes: []string{"m2: {kind: none}"}, due: 1},
		"a scale-down":            {changes: []string{sized("web", 1)}, shortfall: "someone else lowered"},
		"a scale-down to zero":    {changes: []string{sized("web", 0)}, shortfall: "someone else lowered"},
		"a rollout":               {changes: []string{newerSet}, shortfall: "a rollout began"},
		"a replacement":           {changes: []string{m3}, shortfall: "this MCM ignores"},
		"one after a strip":       {changes: []string{m3}, stripped: true, shortfall: "fence off"},
		"a strip that MCM missed": {stripped: true, due: 1},
	} {
		t.Run(name, func(t *testing.T) {
			commit := afterM1(t, c.changes...)
			commit.fence.Stripped = c.stripped
			if due := commit.due(); due != c.due || !strings.Contains(commit.shortfall, c.shortfall) {
				t.Errorf("got %d (%s), want %d (%s)", due, commit.shortfall, c.due, c.shortfall)
			}
			if blamed := commit.fenceIgnored(); blamed != (c.shortfall == "this MCM ignores") {
				t.Errorf("MCM is blamed: %t", blamed)
			}
		})
	}
}

func TestTheFenceStaysUntilMCMHasCaughtUp(t *testing.T) {
	const ours = "web: {metadata: {labels: {nodeshed.io/turn: u, nodeshed.io/lowered: '1'}}}"
	for name, c := range map[string]struct {
		changes        []string
		gone, followed string
	}{
		"its cache has the machine":                             {changes: []string{"web-a: {status: {replicas: 2}}"}, gone: "see that the machine is gone"},
		"the autoscaler's victim has to wait for our decrement": {changes: []string{triggered("m2")}},
		"our decrement is on its way":                           {changes: []string{ours, sized("web", 1)}, followed: "the size 1 to reach"},
		"someone else's is on its way":                          {changes: []string{sized("web", 1)}, followed: "the size 1 to reach"},
		"it has arrived":                                        {changes: []string{ours, sized("web", 1), sized("web-a", 1)}},
	} {
		t.Run(name, func(t *testing.T) {
			commit := afterM1(t, c.changes...)
			gone, _ := commit.awaitGone(t.Context())
			wantWait(t, gone, c.gone)
			followed, _ := commit.awaitFollowed(t.Context())
			wantWait(t, followed, c.followed)
		})
	}
}

func TestAClaimIsTakenBackWithoutWhatIsNotOurs(t *testing.T) {
	type keys = map[string]string
	apply := func(t *testing.T, m *Machine, removal string, force bool) {
		for _, op := range markOps(m, removal, force) {
			into := map[string]*keys{"/metadata/labels": &m.Labels, "/metadata/annotations": &m.Annotations}[op.Path]
			*into = nil
			if err := json.Unmarshal(op.Value, into); err != nil {
				t.Fatal(err)
			}
		}
	}
	for name, c := range map[string]struct {
		before              keys
		force               bool
		labels, annotations keys
	}{
		"drained":                   {annotations: keys{commitAnnotation: "r/u"}},
		"forced":                    {force: true, labels: keys{forceLabel: "True"}, annotations: keys{commitAnnotation: "r/u", forcedAnnotation: "true"}},
		"drained, with their label": {before: keys{forceLabel: "true"}, labels: keys{forceLabel: "true"}, annotations: keys{commitAnnotation: "r/u"}},
		"forced, with their label":  {before: keys{forceLabel: "true"}, force: true, labels: keys{forceLabel: "true"}, annotations: keys{commitAnnotation: "r/u"}},
		"forced, with theirs false": {before: keys{forceLabel: "false"}, force: true, labels: keys{forceLabel: "True"}, annotations: keys{commitAnnotation: "r/u", forcedAnnotation: "true"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := &Machine{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(c.before)}}
			apply(t, m, "r/u", c.force)
			if !maps.Equal(m.Labels, c.labels) || !maps.Equal(m.Annotations, c.annotations) {
				t.Errorf("claimed, it has %v and %v", m.Labels, m.Annotations)
			}
			if again := markOps(m, "r/u", c.force); len(again) > 0 {
				t.Errorf("a second claim writes %d changes", len(again))
			}
			apply(t, m, "", false)
			if forces(m.Labels) != forces(c.before) || len(m.Annotations) > 0 {
				t.Errorf("taken back, it has %v and %v", m.Labels, m.Annotations)
			}
		})
	}
}
