package render

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// planOutput and statusOutput end each text that comes from a cluster with tail.
func planOutput(tail string) string {
	worker, member := build.Machine("w-1"+tail), build.Machine("etcd-1")
	p := &v1.Plan{
		Cluster: "prod" + tail, Namespace: "fleet", Action: v1.ActionRemove, PodsChecked: true, MoreWorkloads: 2,
		Machines: []v1.PlannedMachine{
			{MachineRef: worker.MachineRef, Roles: worker.Roles, Pods: 14, Settings: []v1.Setting{{Name: "drain-timeout", Value: "5m", Source: "policy web" + tail}}},
			{MachineRef: member.MachineRef, Roles: member.Roles, Settings: []v1.Setting{{Name: "drain", Value: "false", Source: "platform"}}},
		},
		Pools: []v1.PlannedPool{{Name: "etcd", Before: 3, After: 2}, {Name: "w" + tail, Before: 3, After: 2}},
		Etcd:  &v1.PlannedEtcd{Members: 3, Healthy: 2, MembersAfter: 2, HealthyAfter: 1},
		Workloads: []v1.PlannedWorkload{
			{Namespace: "shop", Kind: "Deployment", Name: "cart" + tail, Verdict: v1.VerdictNever, Count: 1,
				Reason: "budget shop/cart will never allow this" + tail, Remedy: "--surge moves it with no downtime" + tail},
			{Namespace: "shop", Kind: "Pod", Name: "debug", Verdict: v1.VerdictLost, Count: 1, Reason: "no controller will recreate it"},
			{Namespace: "shop", Kind: "Deployment", Name: "web", Verdict: v1.VerdictMoves, Count: 10},
		},
		Warnings: []string{"Deployment shop/web is marked safe-to-evict=false" + tail},
		Refusals: []v1.Refusal{
			{Guard: v1.GuardQuorum, Message: "etcd has 3 members, 2 healthy; this leaves 1 of 2, and quorum needs 2" + tail},
			{Guard: v1.GuardPoolMinimum, Message: "pool w would go from 3 to 2, below its minimum of 3", Waivable: true},
		},
	}
	var out strings.Builder
	NewScreen(&out).Plan(p, map[string]string{member.Name: "is outdated" + tail})
	return out.String()
}

func statusOutput(tail string) string {
	history := func(states ...v1.State) (all []v1.Transition) {
		for i, state := range states {
			all = append(all, v1.Transition{State: state, Time: metav1.NewMicroTime(now.Add(time.Duration(i-5) * time.Minute))})
		}
		return all
	}
	r := build.Running("remove-w-1", v1.ActionRemove, v1.StateDraining, "w-1"+tail, "w-2", "w-3")
	r.Spec.Reason, r.Spec.RequestedBy, r.CreationTimestamp = "bad disks"+tail, "on-call"+tail, metav1.NewTime(now.Add(-5*time.Minute))
	r.Status.Edits = []v1.Edit{{By: []string{"admin" + tail}, Time: metav1.NewTime(now), Changes: []string{"drain.disableEviction=true" + tail}}}
	r.Status.Losses = []v1.Loss{{Kind: v1.LossBudgetOverridden, Name: "shop/cart-2" + tail, Node: "w-3", Budgets: []string{"shop/cart"}}}
	blocked, waiting, done := &r.Status.Machines[0], &r.Status.Machines[1], &r.Status.Machines[2]
	blocked.PodsLeft, blocked.PodsTotal, blocked.History = 1, 14, history(v1.StateRemoving, v1.StateCordoned, v1.StateDraining)
	blocked.Blockers = []v1.Blocker{v1.Blocker{
		Cause: v1.CauseBudget, Object: "shop/cart" + tail, Pods: []string{"shop/cart-1" + tail}, Since: metav1.NewTime(now.Add(-90 * time.Second)),
		Message: "budget shop/cart will never allow this" + tail,
	}.WithRemedies(v1.Remedy{Kind: v1.RemedySurge, Text: "nodeshed edit remove-w-1 --surge"}, v1.Remedy{Kind: v1.RemedyCancel, Text: "nodeshed cancel remove-w-1" + tail})}
	waiting.State, waiting.Message, waiting.History = v1.StateCordoned, "waiting for w-1"+tail, history(v1.StateRemoving, v1.StateCordoned)
	waiting.PodsLeft, waiting.PodsTotal = 4, 4
	done.State, done.History = v1.StateDeleted, history(v1.StateRemoving, v1.StateDeleting, v1.StateDeleted)
	var out strings.Builder
	NewScreen(&out).Status(&r, now)
	return out.String()
}

var outputs = map[string]func(tail string) string{"plan": planOutput, "status": statusOutput}

func TestGolden(t *testing.T) {
	for name, output := range outputs {
		t.Run(name, func(t *testing.T) {
			got, path := output(""), filepath.Join("testdata", name+".golden")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("differs from %s (%v); if that is meant, run with -update:\n%s", path, err, got)
			}
		})
	}
}

func TestTextFromClustersStaysText(t *testing.T) {
	for name, output := range outputs {
		t.Run(name, func(t *testing.T) {
			got := output("\x1b[2J\r\n\a\u009b\u202eend")
			if strings.ContainsAny(got, "\x1b\r\a\u009b\u202e") || strings.Count(got, "\n") != strings.Count(output(""), "\n") || !strings.Contains(got, "[2J") {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAnOlderOperatorsRemedyIsShownWhole(t *testing.T) {
	lines := NewScreen(&strings.Builder{}).blocker(v1.Blocker{Remedy: "wait; or nodeshed cancel r"}, now)
	if got := lines[len(lines)-1]; got != "    way out: wait; or nodeshed cancel r" {
		t.Errorf("got %q", got)
	}
}
