package request

import (
	"errors"
	"fmt"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
)

func removalDraft(change func(*Draft)) *Draft {
	d := &Draft{Removal: &v1.NodeRemoval{}, installed: true, Plan: &v1.Plan{Cluster: "prod", Action: v1.ActionRemove,
		Machines: []v1.PlannedMachine{{MachineRef: v1.MachineRef{UID: "1"}, Roles: []v1.Role{v1.RoleWorker}}}}}
	change(d)
	return d
}

func TestOnlyACheckedDraftIsPutToTheUser(t *testing.T) {
	refusals, down := []v1.Refusal{{Guard: v1.GuardQuorum, Message: "too few"}}, errors.New("it is down")
	const refusal = "refused by quorum: too few"
	for name, c := range map[string]struct {
		change      func(*Draft)
		plan, check string
	}{
		"sound":                  {func(*Draft) {}, "<nil>", "<nil>"},
		"refused":                {func(d *Draft) { d.Plan.Refusals = refusals }, refusal, refusal},
		"unreachable":            {func(d *Draft) { d.unchecked = down }, "pods not checked: it is down", "pods not checked: it is down"},
		"refused, unreachable":   {func(d *Draft) { d.Plan.Refusals, d.unchecked = refusals, down }, refusal, refusal},
		"not installed":          {func(d *Draft) { d.installed = false }, "<nil>", install.ErrMissing.Error()},
		"refused, not installed": {func(d *Draft) { d.Plan.Refusals, d.installed = refusals, false }, refusal, install.ErrMissing.Error()},
		"a growth needs no CRD":  {func(d *Draft) { d.Removal, d.Growth, d.installed = nil, &Growth{}, false }, "<nil>", "<nil>"},
	} {
		d, asked := removalDraft(c.change), false
		confirmed, err := d.Confirm(func() error {
			asked = true
			return nil
		})
		if fmt.Sprint(d.CheckPlan()) != c.plan || fmt.Sprint(err) != c.check {
			t.Errorf("%s: got %v and %v, want %s and %s", name, d.CheckPlan(), err, c.plan, c.check)
		}
		if passed := err == nil; asked != passed || (confirmed != nil) != passed {
			t.Errorf("%s: asked is %t, and confirmed %v", name, asked, confirmed)
		}
	}

	no := errors.New("no")
	if confirmed, err := removalDraft(func(*Draft) {}).Confirm(func() error { return no }); confirmed != nil || !errors.Is(err, no) {
		t.Errorf("after a no: got %v and %v", confirmed, err)
	}
}

func TestNameToType(t *testing.T) {
	etcd := []v1.Role{v1.RoleEtcd}
	for name, c := range map[string]struct {
		change func(*Draft)
		want   string
	}{
		"a worker":               {func(*Draft) {}, ""},
		"an etcd member":         {func(d *Draft) { d.Plan.Machines[0].Roles = etcd }, "prod"},
		"a drain of that member": {func(d *Draft) { d.Plan.Action, d.Plan.Machines[0].Roles = v1.ActionDrain, etcd }, ""},
		"a missing Node":         {func(d *Draft) { d.Plan.Machines[0].NodeMissing = true }, "prod"},
		"a volume":               {func(d *Draft) { d.Plan.LostVolumes = []v1.PlannedVolume{{Name: "pv"}} }, "prod"},
		"a pool":                 {func(d *Draft) { d.Plan.Action, d.Plan.Pools = v1.ActionDeletePool, []v1.PlannedPool{{Name: "web"}} }, "web"},
	} {
		if got := removalDraft(c.change).NameToType(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFingerprintCoversWhatIsAgreedTo(t *testing.T) {
	nothing := func(*Draft) {}
	waiver := func(message, fingerprint string) func(*Draft) {
		return func(d *Draft) {
			d.Plan.Waived = []v1.Guard{v1.GuardCapacity}
			d.Plan.AddWarning(message, v1.Warning{Kind: v1.WarningWaived, Guard: v1.GuardCapacity, Message: message, Fingerprint: fingerprint})
		}
	}
	olderWaiver := func(message string) func(*Draft) {
		return func(d *Draft) { d.Plan.Waived, d.Plan.Warnings = []v1.Guard{v1.GuardCapacity}, []string{message} }
	}
	growth := func(from, by int32) func(*Draft) {
		return func(d *Draft) { d.Growth = &Growth{Pool: &fleet.Pool{Desired: from}, By: by} }
	}
	for name, c := range map[string]struct {
		before, after func(*Draft)
		same          bool
	}{
		"more pods":                  {nothing, func(d *Draft) { d.Plan.Machines[0].Pods++ }, true},
		"a plain warning":            {nothing, func(d *Draft) { d.Plan.AddWarning("a", v1.Warning{Kind: v1.WarningPod, Message: "a"}) }, true},
		"a waiver in other words":    {waiver("3 nodes", "a"), waiver("4 nodes", "a"), true},
		"a waiver that covers more":  {waiver("3 nodes", "a"), waiver("3 nodes", "b"), false},
		"an older operator's waiver": {olderWaiver("1 pod"), olderWaiver("2 pods"), false},
		"another machine":            {nothing, func(d *Draft) { d.Plan.Machines[0].UID = "2" }, false},
		"a setting":                  {nothing, func(d *Draft) { d.Plan.Machines[0].Settings = []v1.Setting{{Name: "surge"}} }, false},
		"downtime":                   {nothing, func(d *Draft) { d.Plan.Downtime = []string{"web"} }, false},
		"a volume":                   {nothing, func(d *Draft) { d.Plan.LostVolumes = []v1.PlannedVolume{{Name: "pv"}} }, false},
		"a pool that has grown":      {growth(1, 1), growth(2, 1), false},
		"a larger growth":            {growth(1, 1), growth(1, 2), false},
	} {
		if same := removalDraft(c.before).Fingerprint() == removalDraft(c.after).Fingerprint(); same != c.same {
			t.Errorf("%s: same is %t", name, same)
		}
	}
}
