package policy

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

type drain = v1.DrainSettings

func minutes(n time.Duration) *metav1.Duration { return &metav1.Duration{Duration: n * time.Minute} }

func TestResolve(t *testing.T) {
	on, off, givesUp := drain{Enabled: new(true)}, drain{Enabled: new(false)}, drain{Timeout: minutes(5), OnTimeout: v1.OnTimeoutProceed}
	for name, c := range map[string]struct {
		action                    v1.Action
		removal, policy, platform drain
		want, sources             string
		inherited                 bool
	}{
		"the defaults":                    {want: "true 0s cancel"},
		"the platform":                    {platform: off, want: "false 0s cancel", sources: "drain:platform", inherited: true},
		"the policy over the platform":    {policy: on, platform: off, want: "true 0s cancel", sources: "drain:policy p"},
		"the removal over the policy":     {removal: off, policy: on, want: "false 0s cancel", sources: "drain:removal"},
		"each setting on its own":         {removal: drain{Timeout: minutes(1)}, policy: givesUp, want: "true 1m0s proceed", sources: "drain-timeout:removal on-timeout:policy p"},
		"a platform's timeout, whole":     {platform: givesUp, want: "true 5m0s proceed", sources: "drain-timeout:platform on-timeout:platform", inherited: true},
		"our timeout without its meaning": {removal: drain{Timeout: minutes(1)}, platform: givesUp, want: "true 1m0s cancel", sources: "drain-timeout:removal"},
		"our meaning without its timeout": {policy: drain{OnTimeout: v1.OnTimeoutDeletePods}, platform: givesUp, want: "true 0s delete-pods", sources: "on-timeout:policy p"},
		"zero turns its timeout off":      {removal: drain{Timeout: minutes(0)}, platform: givesUp, want: "true 0s cancel", sources: "drain-timeout:removal"},
		"a drain always drains":           {action: v1.ActionDrain, policy: off, platform: off, want: "true 0s cancel"},
		"a drain heeds do-not-disrupt":    {action: v1.ActionDrain, platform: drain{WaitForDoNotDisrupt: new(true), Timeout: minutes(5)}, want: "true 0s cancel", sources: "wait-for-do-not-disrupt:platform"},
		"a drain never proceeds":          {action: v1.ActionDrain, policy: givesUp, want: "true 5m0s cancel", sources: "drain-timeout:policy p"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Resolve(c.action, c.removal, new(build.Policy("p", v1.PoolPolicySpec{Drain: c.policy})), c.platform)
			var sources []string
			for _, g := range s.Given {
				sources = append(sources, g.Name+":"+g.Source)
			}
			slices.Sort(sources)
			if got := fmt.Sprintln(s.Drain, s.Timeout, s.OnTimeout); got != c.want+"\n" || strings.Join(sources, " ") != c.sources || (s.Inherited() != "") != c.inherited {
				t.Errorf("got %q from %q, inherited %q; want %q from %q", got, sources, s.Inherited(), c.want, c.sources)
			}
		})
	}
}

func TestEverySettingIsOverlaidAndResolved(t *testing.T) {
	values := map[reflect.Type][2]any{
		reflect.TypeFor[*bool]():            {new(true), new(false)},
		reflect.TypeFor[*metav1.Duration](): {minutes(1), minutes(0)},
		reflect.TypeFor[v1.OnTimeout]():     {v1.OnTimeoutProceed, v1.OnTimeoutCancel},
	}
	for field := range reflect.TypeFor[drain]().Fields() {
		t.Run(field.Name, func(t *testing.T) {
			var base, change drain
			reflect.ValueOf(&base).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(values[field.Type][0]))
			reflect.ValueOf(&change).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(values[field.Type][1]))
			if Overlay(base, drain{}) != base || Overlay(base, change) != change {
				t.Error("Overlay does not keep it unless it is changed")
			}
			policy := new(build.Policy("p", v1.PoolPolicySpec{Drain: base}))
			kept, changed := Resolve(v1.ActionRemove, drain{}, policy, drain{}), Resolve(v1.ActionRemove, change, policy, drain{})
			if len(changed.Given) != 1 || changed.Given[0].Source != "removal" {
				t.Errorf("the plan would show %v", changed.Given)
			}
			kept.Given, changed.Given = nil, nil
			if reflect.DeepEqual(kept, changed) {
				t.Error("it changes nothing in Settings")
			}
		})
	}
}

func TestTheMostSpecificPolicyGovernsThenTheOldest(t *testing.T) {
	pool := &fleet.Pool{Name: "w", Labels: map[string]string{"tier": "web"}}
	tier := func(value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"tier": value}}
	}
	newer, elsewhere, deleted := build.Policy("newer", v1.PoolPolicySpec{}), build.Policy("elsewhere", v1.PoolPolicySpec{}), build.Policy("deleted", v1.PoolPolicySpec{})
	newer.CreationTimestamp, elsewhere.Namespace, deleted.DeletionTimestamp = metav1.Unix(1, 0), "other", new(metav1.Unix(1, 0))
	policies := []v1.PoolPolicy{
		elsewhere, deleted,
		build.Policy("other-cluster", v1.PoolPolicySpec{Cluster: "test", Pools: []string{"w"}}),
		build.Policy("other-pool", v1.PoolPolicySpec{Pools: []string{"db"}}),
		build.Policy("other-tier", v1.PoolPolicySpec{Pools: []string{"w"}, PoolSelector: tier("db")}),
		newer, build.Policy("older", v1.PoolPolicySpec{}),
		build.Policy("cluster", v1.PoolPolicySpec{Cluster: "prod"}),
		build.Policy("selector", v1.PoolPolicySpec{PoolSelector: tier("web")}),
		build.Policy("listed", v1.PoolPolicySpec{Cluster: "prod", Pools: []string{"db", "w"}, PoolSelector: tier("web")}),
		build.Policy("dedicated", v1.PoolPolicySpec{Cluster: "prod", Pools: []string{"w"}}),
	}
	for _, want := range []string{"dedicated", "listed", "selector", "cluster", "older", "newer", ""} {
		if got := Governing(policies, build.ClusterKey, pool).Name; got != want {
			t.Errorf("%q governs, want %q", got, want)
		}
		policies = policies[:len(policies)-1]
	}
}

func TestBoundsAreTheTighter(t *testing.T) {
	two, five := new(int32(2)), new(int32(5))
	for name, c := range map[string]struct{ policy, platform, lowest, highest *int32 }{
		"none":                 {},
		"the policy's":         {two, nil, two, two},
		"the platform's":       {nil, five, five, five},
		"the policy's lower":   {two, five, five, two},
		"the platform's lower": {five, two, five, two},
	} {
		t.Run(name, func(t *testing.T) {
			lowest, highest := Bounds(&v1.PoolPolicy{Spec: v1.PoolPolicySpec{MinSize: c.policy, MaxSize: c.policy}}, &fleet.Pool{Min: c.platform, Max: c.platform})
			if !reflect.DeepEqual(lowest, c.lowest) || !reflect.DeepEqual(highest, c.highest) {
				t.Error("not the higher minimum and the lower maximum")
			}
		})
	}
}

func TestAnnotations(t *testing.T) {
	for name, c := range map[string]struct {
		drain, adopt *bool
		want         fleet.PolicyAnnotations
	}{
		"adopt alone does nothing": {nil, new(true), fleet.PolicyAnnotations{}},
		"drain on adopts":          {new(true), nil, fleet.PolicyAnnotations{Hook: true}},
		"unless told not to":       {new(true), new(false), fleet.PolicyAnnotations{}},
		"drain off":                {new(false), new(true), fleet.PolicyAnnotations{NoDrain: true}},
	} {
		if got := Annotations(&v1.PoolPolicy{Spec: v1.PoolPolicySpec{Drain: drain{Enabled: c.drain}, Adopt: c.adopt}}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
