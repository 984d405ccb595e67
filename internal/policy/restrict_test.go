package policy

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWhatARequestNeeds(t *testing.T) {
	c := &fleet.Cluster{Pools: []*fleet.Pool{{Name: "web"}}}
	worker, member, poolless := &fleet.Machine{MachineRef: v1.MachineRef{Pool: "web"}}, &fleet.Machine{MachineRef: v1.MachineRef{Pool: "web"}, Roles: []v1.Role{v1.RoleEtcd}}, &fleet.Machine{Roles: []v1.Role{v1.RoleControlPlane}}
	undrained := &fleet.Machine{MachineRef: worker.MachineRef, Drain: v1.DrainSettings{Enabled: new(false)}}
	const escalating = "drain: {timeout: 1h, onTimeout: delete-pods}"
	for name, tc := range map[string]struct {
		machine            *fleet.Machine
		own, before, terms string
		want               string
	}{
		"a plain removal":                             {machine: worker, terms: "drain: {surge: true, timeout: 5m}"},
		"drain off":                                   {machine: worker, terms: "drain: {enabled: false}", want: "OverrideBudgets"},
		"no evictions":                                {machine: worker, terms: "drain: {disableEviction: true}", want: "OverrideBudgets"},
		"the policy's own escalation":                 {machine: worker, own: escalating},
		"that, sooner":                                {machine: worker, own: escalating, terms: "drain: {timeout: 1s}", want: "OverrideBudgets"},
		"that, later":                                 {machine: worker, own: escalating, terms: "drain: {timeout: 2h}"},
		"that, harder":                                {machine: worker, own: escalating, terms: "drain: {onTimeout: proceed}", want: "OverrideBudgets"},
		"a timeout for the policy's ending":           {machine: worker, own: "drain: {onTimeout: proceed}", terms: "drain: {timeout: 1s}", want: "OverrideBudgets"},
		"a waiver":                                    {machine: worker, terms: "allow: [capacity]", want: "WaiveGuards"},
		"a waiver that passes over budgets":           {machine: worker, terms: "allow: [undrained]", want: "OverrideBudgetsWaiveGuards"},
		"an etcd member":                              {machine: member, want: "ControlPlane"},
		"a machine without a pool":                    {machine: poolless, want: "ControlPlane"},
		"a harmless edit beside an override":          {machine: worker, before: "allow: [capacity], drain: {disableEviction: true}", terms: "allow: [capacity], drain: {disableEviction: true, surge: true}"},
		"an edit that ends an override":               {machine: worker, before: escalating},
		"an edit that uncovers the policy's":          {machine: worker, own: escalating, before: "drain: {onTimeout: cancel}", want: "OverrideBudgets"},
		"any edit of a member's removal":              {machine: member, before: "maxUnavailable: 1", want: "ControlPlane"},
		"an edit that drops a protection":             {machine: worker, before: "protect: [Downtime]", want: "WaiveGuards"},
		"the platform's drain off, left to its guard": {machine: undrained},
		"the same, repeated":                          {machine: undrained, terms: "drain: {enabled: false}", want: "OverrideBudgets"},
		"a resume of a member's rotation":             {machine: member, before: "paused: true", want: "ControlPlane"},
		"a cancel or a pause of one, however":         {machine: member, before: "resumes: 1", terms: "resumes: 1, cancel: true, paused: true"},
	} {
		policies := parse[[]v1.PoolPolicy](t, `[{metadata: {name: all}, spec: {restrict: [OverrideBudgets, WaiveGuards, ControlPlane, DeletePool]}},
			{metadata: {name: own}, spec: {pools: [web], `+tc.own+`}}, {metadata: {name: other}, spec: {pools: [db], restrict: [ControlPlane]}}]`)
		request := Request{Action: v1.ActionRemove, Machines: []*fleet.Machine{tc.machine}, Terms: parse[v1.Terms](t, "{"+tc.terms+"}")}
		if tc.before != "" {
			request.Before = new(parse[v1.Terms](t, "{"+tc.before+"}"))
		}
		var got string
		for _, p := range request.Needs(policies, c) {
			got += fmt.Sprint(p.Restriction, map[bool]string{true: " of " + p.Policy}[p.Policy != "all"])
		}
		if got != tc.want {
			t.Errorf("%s needs %q, want %q", name, got, tc.want)
		}
	}
}

func TestAPermissionThatWasNotAskedForIsLacking(t *testing.T) {
	asked, other := Permission{v1.RestrictDeletePool, "a"}, Permission{v1.RestrictDeletePool, "b"}
	answers := Answers{asked: ""}
	if answers.Denial([]Permission{asked}) != "" || answers.Denial([]Permission{asked, other}) == "" {
		t.Errorf("%v grants the wrong ones", answers)
	}
}
