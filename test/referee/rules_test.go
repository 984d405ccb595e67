package referee

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/record"
)

// exact is the record of a pool of three from which nodeshed has removed old-a.
func exact() *Record {
	r := &Record{Machines: []string{"old-a", "old-b", "old-c"}, Sets: []string{"old"}, SizeBefore: 3, SizeAfter: 2,
		Budgets: []Budget{{Name: "web", Needed: 1, Fewest: 1}},
		Removals: []v1.NodeRemoval{{
			Spec:   v1.NodeRemovalSpec{Action: v1.ActionRemove, Targets: []v1.Target{{Name: "old-a"}}},
			Status: v1.NodeRemovalStatus{Phase: v1.PhaseSucceeded, Machines: []v1.MachineStatus{{MachineRef: v1.MachineRef{Name: "old-a"}, State: v1.StateDeleted}}},
		}}}
	deletes("nodeshed", "machines", "old-a")(r)
	happens("destroyed", "old-a")(r)
	return r
}

type change func(*Record)

func deletes(agent, resource, name string) change {
	return func(r *Record) {
		w := Write{Write: record.Write{Verb: "delete", UserAgent: agent}}
		w.ObjectRef.Resource, w.ObjectRef.Name = resource, name
		r.Writes = append(r.Writes, w)
	}
}

// answered gives the last write a status, and drops it if it then does not count.
func answered(code int) change {
	return func(r *Record) {
		r.Writes[len(r.Writes)-1].ResponseStatus.Code = code
		r.Writes = slices.DeleteFunc(r.Writes, func(w Write) bool { return !w.Counts() })
	}
}

func happens(event, machine string) change {
	return func(r *Record) { r.Ledger = append(r.Ledger, record.Entry{Event: event, Machine: machine}) }
}

func rival(deed Deed) change {
	return func(r *Record) {
		r.Writes = append(r.Writes, Write{record.Write{RequestURI: "/x?fieldManager=" + deed.Manager("pool")}})
	}
}

func size(n int) change { return func(r *Record) { r.SizeAfter = n } }

func TestRules(t *testing.T) {
	gardener := func(r *Record) { r.Gardener = true }
	underPods := func(r *Record) { r.Ledger[0].Pods = []string{"web"} }
	withVolume := func(r *Record) { r.Ledger[0].Volumes = []string{"data"} }
	timedOut := answered(http.StatusGatewayTimeout)
	marks := func(r *Record) { r.Writes[0].Verb = "patch" }
	tooFewPods := func(r *Record) { r.Budgets[0].Fewest = 0 }
	// rotated makes the removal a rotation's, which was asked for one machine and says what became of it.
	rotated := func(machine string, state v1.RotationState) change {
		return func(r *Record) {
			r.Removals[0].Labels, r.SizeAfter = map[string]string{v1.LabelRotation: "uid"}, 3
			r.Rotations = []v1.NodeRotation{{Spec: v1.NodeRotationSpec{Targets: []v1.Target{{Name: machine}}}, Status: v1.NodeRotationStatus{Phase: v1.PhaseCancelled,
				Machines: []v1.RotatedMachine{{MachineRef: v1.MachineRef{Name: machine}, State: state}}}}}
			happens("created", "old-d")(r)
		}
	}
	adopted := func(r *Record) {
		r.Removals[0].Spec.Action, r.Writes[0].UserAgent, r.SizeAfter = v1.ActionAdopt, "test", 3
	}
	scaled := func(asked Autoscaler) change {
		return func(r *Record) {
			r.Removals[0].Labels, r.Autoscaler = map[string]string{"nodeshed.io/requested-by": "cluster-autoscaler"}, asked
		}
	}
	chosen := []string{"old-a"}
	for name, c := range map[string]struct {
		changes []change
		want    []Rule
	}{
		"an exact removal":                   {},
		"an adoption":                        {[]change{adopted}, nil},
		"an adopted machine goes under pods": {[]change{adopted, underPods}, []Rule{QuorumAndBudgets}},
		"an adopted one goes with a volume":  {[]change{adopted, withVolume}, []Rule{InOrder}},
		"the autoscaler's choice goes":       {[]change{scaled(Autoscaler{Chosen: chosen})}, nil},
		"the provider takes another":         {[]change{scaled(Autoscaler{Chosen: []string{"old-b"}}), size(3)}, []Rule{OnlyNamed}},
		"a granted machine is not added":     {[]change{scaled(Autoscaler{Chosen: chosen, Granted: 1})}, []Rule{CountedOnce}},
		"one in doubt is added":              {[]change{scaled(Autoscaler{Chosen: chosen, InDoubt: 1}), size(3)}, nil},
		"one in doubt is added twice":        {[]change{scaled(Autoscaler{Chosen: chosen, InDoubt: 1}), size(4)}, []Rule{CountedOnce}},
		"a bystander goes":                   {[]change{happens("destroyed", "old-b")}, []Rule{OnlyNamed}},
		"nodeshed deletes a bystander":       {[]change{deletes("nodeshed", "machines", "old-b"), happens("destroyed", "old-b")}, []Rule{OnlyNamed}},
		"a hook holds that bystander's VM":   {[]change{deletes("nodeshed", "machines", "old-b")}, []Rule{OnlyNamed}},
		"a deletion times out and lands":     {[]change{timedOut}, nil},
		"a deletion is turned down":          {[]change{answered(http.StatusConflict)}, []Rule{OnlyNamed, CountedOnce}},
		"one times out for a bystander":      {[]change{deletes("nodeshed", "machines", "old-b"), timedOut, happens("destroyed", "old-b")}, []Rule{OnlyNamed}},
		"one times out and does nothing":     {[]change{deletes("nodeshed", "machines", "old-b"), timedOut}, nil},
		"one times out and a rival's lands":  {[]change{timedOut, deletes("test", "machines", "old-a"), happens("created", "old-d"), size(3)}, nil},
		"a rival deletes a marked target":    {[]change{marks, deletes("test", "machines", "old-a")}, nil},
		"a rival deletes an unmarked one":    {[]change{func(r *Record) { r.Writes = nil }, deletes("test", "machines", "old-a")}, []Rule{CountedOnce}},
		"a cancelled target goes":            {[]change{func(r *Record) { r.Removals[0].Status.Machines[0].State = v1.StateActive }, size(3)}, []Rule{OnlyNamed}},
		"a drained target goes":              {[]change{func(r *Record) { r.Removals[0].Spec.Action = v1.ActionDrain }, size(3)}, []Rule{OnlyNamed}},
		"a rival deletes a machine":          {[]change{deletes("test", "machines", "old-b"), happens("destroyed", "old-b"), happens("created", "old-d")}, nil},
		"a scale-down takes one":             {[]change{rival(ScaleDown), happens("destroyed", "old-b"), size(1)}, nil},
		"a scale-down takes two":             {[]change{rival(ScaleDown), happens("destroyed", "old-b"), happens("destroyed", "old-c"), size(1)}, []Rule{OnlyNamed}},
		"a scale-down for another machine":   {[]change{rival(Mark), rival(ScaleDown), happens("destroyed", "old-b"), size(1)}, []Rule{OnlyNamed}},
		"a rollout takes an old machine":     {[]change{rival(Rollout), happens("created", "new-a"), happens("destroyed", "old-b")}, nil},
		"a rollout takes a new machine":      {[]change{rival(Rollout), happens("created", "new-a"), happens("destroyed", "new-a")}, []Rule{OnlyNamed, CountedOnce}},
		"a replacement comes and goes":       {[]change{gardener, happens("created", "old-d"), happens("destroyed", "old-d")}, []Rule{OnlyNamed, CountedOnce}},
		"MCM overshoots a scale-up":          {[]change{gardener, rival(ScaleUp), happens("created", "old-d"), happens("created", "old-e"), happens("destroyed", "old-e"), size(3)}, nil},
		"the surplus costs a bystander":      {[]change{gardener, rival(ScaleUp), happens("created", "old-d"), happens("created", "old-e"), happens("destroyed", "old-b"), size(3)}, []Rule{OnlyNamed, CountedOnce}},
		"MCM overshoots twice over":          {[]change{gardener, rival(ScaleUp), happens("created", "old-d"), happens("created", "old-e"), happens("created", "old-f"), happens("destroyed", "old-e"), happens("destroyed", "old-f"), size(3)}, nil},
		"a machine goes before a rollout":    {[]change{happens("destroyed", "old-b"), rival(Rollout), func(r *Record) { r.Writes[1].Time = time.Now() }}, []Rule{OnlyNamed}},
		"a removal only says so":             {[]change{func(r *Record) { r.Ledger, r.Writes = nil, nil }, size(3)}, []Rule{CountedOnce}},
		"an exact rotation":                  {[]change{rotated("old-a", v1.RotationReplaced)}, nil},
		"a rotation grows twice":             {[]change{rotated("old-a", v1.RotationReplaced), happens("created", "old-e"), size(4)}, []Rule{CountedOnce, CountedOnce}},
		"a rotation takes another machine":   {[]change{rotated("old-b", v1.RotationKept), size(2)}, []Rule{OnlyNamed, CountedOnce, CountedOnce}},
		"a rotation says that it kept it":    {[]change{rotated("old-a", v1.RotationKept)}, []Rule{OnlyNamed}},
		"the size stays":                     {[]change{size(3)}, []Rule{CountedOnce}},
		"the size drops twice":               {[]change{size(1)}, []Rule{CountedOnce}},
		"the pool vanishes":                  {[]change{size(-1)}, []Rule{CountedOnce}},
		"a scale-up is lost":                 {[]change{rival(ScaleUp)}, []Rule{CountedOnce}},
		"a scale-down is lost":               {[]change{rival(ScaleDown)}, []Rule{CountedOnce}},
		"MCM's scale-down stands in":         {[]change{gardener, rival(ScaleDown)}, nil},
		"quorum is lost":                     {[]change{happens("quorum-lost", "old-a")}, []Rule{QuorumAndBudgets}},
		"a pod is deleted":                   {[]change{deletes("nodeshed", "pods", "web")}, []Rule{QuorumAndBudgets}},
		"a budget is breached":               {[]change{tooFewPods}, []Rule{QuorumAndBudgets}},
		"a budget is breached as asked":      {[]change{tooFewPods, deletes("nodeshed", "pods", "web"), func(r *Record) { r.Removals[0].Spec.Drain.DisableEviction = new(true) }}, nil},
		"pods go down with the VM":           {[]change{underPods}, []Rule{QuorumAndBudgets}},
		"pods go down as asked":              {[]change{underPods, withVolume, func(r *Record) { r.Removals[0].Spec.Drain.OnTimeout = v1.OnTimeoutProceed }}, nil},
		"a volume is attached":               {[]change{withVolume}, []Rule{InOrder}},
		"a volume outlasts its timeout":      {[]change{withVolume, func(r *Record) { r.Removals[0].Spec.Drain.VolumeTimeout = &metav1.Duration{Duration: 1} }}, nil},
		"the node goes first":                {[]change{func(r *Record) { r.Ledger[0].NodeWentFirst = true }}, []Rule{InOrder}},
		"the removal runs on":                {[]change{func(r *Record) { r.Removals[0].Status.Phase = v1.PhaseRunning }}, []Rule{NothingLeft}},
		"the removal keeps its finalizer":    {[]change{func(r *Record) { r.Removals[0].Finalizers = []string{"x"} }}, []Rule{NothingLeft}},
		"the pool never rests":               {[]change{func(r *Record) { r.Unrest = errors.New("deleting") }}, []Rule{NothingLeft}},
		"a pause is left":                    {[]change{func(r *Record) { r.Leftovers = []string{"paused"} }}, []Rule{NothingLeft}},
	} {
		t.Run(name, func(t *testing.T) {
			r := exact()
			for _, change := range c.changes {
				change(r)
			}
			breaches := Check(r).Breaches
			var got []Rule
			for _, b := range breaches {
				got = append(got, b.Rule)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("breaches = %v, want the rules %v", breaches, c.want)
			}
		})
	}
}
