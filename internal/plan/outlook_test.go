package plan

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// row is a plan for w-1 and w-2, out of four nodes.
type row struct {
	objects objects
	change  func(*fixture)
	// want has a ! after each verdict whose workload goes down.
	want, says string
	blocked    bool
}

func (c row) plan(t *testing.T) *v1.Plan {
	t.Helper()
	p := Make(newFixture("w-1 w-2 w-3 w-4", "w-1 w-2", c.objects, c.change).Input)
	var rows []string
	said, down := strings.Join(p.Warnings, "\n"), false
	for _, w := range p.Workloads {
		rows, said = append(rows, fmt.Sprint(w.Verdict, map[bool]string{true: "!"}[w.Down], " ", w.Count)), said+"\n"+w.Reason+"\n"+w.Remedy
		down = down || w.Down
	}
	if got := strings.Join(rows, ", "); got != c.want || !strings.Contains(said, c.says) || p.Blocked != c.blocked || down != (len(p.Downtime) > 0) {
		t.Errorf("got %q, blocked %t, downtime %v, saying %q\nwant %q, blocked %t, saying %q", got, p.Blocked, p.Downtime, said, c.want, c.blocked, c.says)
	}
	return p
}

func expectRows(t *testing.T, rows map[string]row) {
	for name, c := range rows {
		t.Run(name, func(t *testing.T) { c.plan(t) })
	}
}

func web(n int, options ...func(*corev1.Pod)) *corev1.Pod {
	return build.Pod(fmt.Sprint("web-", n), fmt.Sprint("w-", n), options...)
}

func draining(d v1.DrainSettings) func(*fixture) { return func(s *fixture) { s.Spec.Drain = d } }

var surging = draining(v1.DrainSettings{Surge: new(true)})

func TestDowntime(t *testing.T) {
	two := append(build.Deployment("web", 2), web(1), web(2))
	with := func(more ...runtime.Object) objects { return slices.Concat(two, more) }
	recreated := with()
	recreated[0] = recreated[0].DeepCopyObject()
	recreated[0].(*appsv1.Deployment).Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	inTurns := func(protect ...v1.Protection) func(*fixture) {
		return func(s *fixture) {
			s.Spec.Action, s.Policies = v1.ActionReplace, []v1.PoolPolicy{build.Policy("p", v1.PoolPolicySpec{MaxParallel: new(int32(1)), Protect: protect})}
		}
	}
	minute := &metav1.Duration{Duration: time.Minute}
	expectRows(t, map[string]row{
		"every replica is on the targets":  {objects: two, want: "GoesDown! 2", says: "--surge"},
		"one is elsewhere":                 {objects: with(web(3)), want: "Moves 2"},
		"that one is not ready":            {objects: with(web(3, build.Unready)), want: "GoesDown! 2"},
		"that one is terminating":          {objects: with(web(3, build.Terminating)), want: "GoesDown! 2"},
		"that one's node is dead":          {objects: with(web(3), build.Node("w-3", build.Unreachable)), want: "GoesDown! 2"},
		"that one's node is being drained": {objects: with(web(3)), change: inFlight(v1.ActionDrain, "w-3"), want: "GoesDown! 2"},
		"that one's node waits to be replaced": {objects: with(web(3)), want: "GoesDown! 2", change: func(s *fixture) {
			s.Removals = append(s.Removals, build.Running("other", v1.ActionReplace, v1.StateRemoving, "w-3"))
		}},
		"a replacement in turns":             {objects: two, change: inTurns(), want: "GoesDown! 2"},
		"which is protected":                 {objects: two, change: inTurns(v1.ProtectDowntime), want: "Moves 2"},
		"none is ready now":                  {objects: objects{web(1, build.Unready)}, want: "Moves 1"},
		"a budget keeps one":                 {objects: with(build.Budget("web", 1, 2, 2)), want: "Waits 1, Moves 1"},
		"a budget needs none":                {objects: with(build.Budget("web", 0, 2, 2)), want: "GoesDown! 2"},
		"another workload can meet a budget": {objects: with(build.Pod("db-1", "w-3"), build.Budget("", 1, 3, 3, build.ForAll)), want: "GoesDown! 2"},
		"a surge keeps one":                  {objects: two, change: surging, want: "Moves 2", says: "surge of 1 replica"},
		"a surge under an HPA":               {objects: with(build.Autoscaler("web", 3)), change: surging, want: "Moves 2"},
		"a surge is declined":                {objects: recreated, change: surging, want: "GoesDown! 2", says: "no surge: its strategy is Recreate"},
		"drain is off":                       {objects: with(web(3)), change: draining(v1.DrainSettings{Enabled: new(false)}), want: "Forced 2", says: "goes down with the machine"},
		"a budget is overridden": {objects: with(web(3), build.Budget("web", 2, 3, 3)), change: draining(v1.DrainSettings{DisableEviction: new(true)}),
			want: "Forced 2", says: "past budget"},
		"a timeout overrides a closed budget": {objects: with(build.Budget("web", 2, 2, 2)), want: "Never! 2", blocked: true,
			change: draining(v1.DrainSettings{Timeout: minute, OnTimeout: v1.OnTimeoutProceed})},
		"a timeout that cancels does not": {objects: with(build.Budget("web", 2, 2, 2)), change: draining(v1.DrainSettings{Timeout: minute}), want: "Never 2", blocked: true},
		"a pinned pod dies with its VM":   {objects: objects{web(1, build.Pinned)}, want: "GoesDown! 1"},
		"and outlives a mere drain":       {objects: objects{web(1, build.Pinned)}, change: acting(v1.ActionDrain), want: "Stays 1"},
		"a DaemonSet is never down":       {objects: objects{web(1, build.OwnedBy("DaemonSet"))}, want: "Stays 1"},
	})
}

func TestJobsAndMarks(t *testing.T) {
	job := func(change func(*batchv1.Job)) objects {
		j := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: build.Namespace, Name: "web"}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(2))}}
		change(j)
		return objects{j, web(1, build.OwnedBy("Job")), web(2, build.OwnedBy("Job"))}
	}
	spent := func(j *batchv1.Job) { j.Status.Failed = 1 }
	disrupted := func(action batchv1.PodFailurePolicyAction, failed int32) objects {
		return job(func(j *batchv1.Job) {
			j.Status.Failed, j.Spec.PodFailurePolicy = failed, &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: action,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}}}}
		})
	}
	marked := func(value string) objects {
		return objects{web(1, build.Annotated("karpenter.sh/do-not-disrupt", value), func(p *corev1.Pod) { p.Status.StartTime = new(metav1.Unix(0, 0)) }), web(3)}
	}
	waiting := func(after time.Duration) func(*fixture) {
		return func(s *fixture) { s.Spec.Drain.WaitForDoNotDisrupt, s.Now = new(true), time.Unix(0, 0).Add(after) }
	}
	expectRows(t, map[string]row{
		"retries for both":                {objects: job(func(*batchv1.Job) {}), want: "Moves 2"},
		"one retry too few":               {objects: job(spent), want: "Lost 2", says: "--wait-for-jobs"},
		"it is waited for":                {objects: job(spent), change: draining(v1.DrainSettings{WaitForJobs: new(true)}), want: "Waits 2"},
		"disruptions are ignored":         {objects: disrupted(batchv1.PodFailurePolicyActionIgnore, 2), want: "Moves 2"},
		"a disruption fails it":           {objects: disrupted(batchv1.PodFailurePolicyActionFailJob, 0), want: "Lost 2"},
		"no retry for an index":           {objects: job(func(j *batchv1.Job) { j.Spec.BackoffLimitPerIndex = new(int32(0)) }), want: "Lost 2"},
		"do-not-disrupt":                  {objects: marked("true"), want: "Moves 1", says: "marked do-not-disrupt=true, and is evicted all the same"},
		"the mark is waited for":          {objects: marked("30m"), change: waiting(29 * time.Minute), want: "Waits 1"},
		"a mark that never expires":       {objects: marked("true"), change: waiting(0), want: "Blocked 1", blocked: true},
		"a closed budget behind the mark": {objects: append(marked("30m"), build.Budget("web", 2, 2, 2)), change: waiting(0), want: "Never 1", blocked: true},
		"the mark has expired":            {objects: marked("30m"), change: waiting(30 * time.Minute), want: "Moves 1"},
		"a grace period of six hours":     {objects: objects{web(1, func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(21600)) }), web(3)}, want: "Waits 1", says: "6h"},
		"another scheduler":               {objects: objects{web(1, func(p *corev1.Pod) { p.Spec.SchedulerName = "volcano" }), web(3)}, want: "Unknown 1", says: "volcano, is not modelled"},
		"a resource claim":                {objects: objects{web(1, func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{}} }), web(3)}, want: "Unknown 1", says: "resource claims"},
		"preemption": {objects: objects{web(1, build.Requests("cpu", "4"), func(p *corev1.Pod) { p.Spec.Priority = new(int32(9)) }), web(3, build.Requests("cpu", "1")), web(4, build.Requests("cpu", "1"))},
			want: "Unschedulable 1", says: "may preempt"},
	})
}

func TestOperators(t *testing.T) {
	custom, closed := build.OperatorsOwn[*corev1.Pod], build.Budget("web", 1, 1, 1)
	owned := build.Budget("web", 1, 1, 1, build.OperatorsOwn[*policyv1.PodDisruptionBudget])
	answers := func(denial *verdict.Denial) func(*fixture) {
		return func(s *fixture) {
			s.Rehearsals = verdict.Rehearsals{workload.Owner{Kind: "Widget", NamespacedName: types.NamespacedName{Namespace: build.Namespace, Name: "web"}}: denial}
		}
	}
	vm, postgres := web(1, custom, build.Labelled("kubevirt.io", "virt-launcher")), build.Labelled("cnpg.io/cluster", "db")
	primary := build.Budget("web", 1, 1, 1, func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector.MatchLabels["role"] = "primary" })
	hook := func(narrow bool, more ...runtime.Object) objects {
		return append(build.Webhook(narrow, "pods/eviction"), more...)
	}
	expectRows(t, map[string]row{
		"a dry run is denied with 429":      {objects: objects{vm}, change: answers(&verdict.Denial{Code: 429, Message: "evacuating"}), want: "OperatorMoves 1", says: "evacuating"},
		"a VM cannot migrate":               {objects: objects{vm}, change: answers(&verdict.Denial{Code: 429, Message: "is not live-migratable"}), want: "Never 1", blocked: true},
		"a policy forbids it":               {objects: objects{vm}, change: answers(&verdict.Denial{Code: 403, Message: "frozen"}), want: "Blocked 1", says: "frozen", blocked: true},
		"a dry run passes":                  {objects: hook(false, vm), change: answers(nil), want: "GoesDown! 1"},
		"no dry run is allowed":             {objects: hook(false, vm), want: "OperatorMoves 1"},
		"the only broker is restarted":      {objects: hook(false, web(1, custom, build.Labelled("strimzi.io/kind", "Kafka"))), want: "OperatorMoves! 1", says: "webhook hook"},
		"a namespace's webhook":             {objects: hook(true, web(1), closed), want: "OperatorMoves! 1"},
		"everybody's webhook is no sign":    {objects: hook(false, web(1), closed), want: "Never 1", blocked: true},
		"nor is a policy engine's":          {objects: append(build.Webhook(true, "pods", "pods/eviction"), web(1, custom), closed), want: "Never 1", blocked: true},
		"a custom resource owns the budget": {objects: objects{web(1, custom), owned}, want: "OperatorMoves! 1", says: "belongs to Widget web"},
		"a pinned storage engine": {objects: objects{web(1, custom, build.Pinned, build.Labelled("longhorn.io/component", "instance-manager")), closed},
			want: "OperatorMoves 1", says: "Longhorn"},
		"a primary with a replica": {objects: objects{web(1, custom, postgres, build.Labelled("role", "primary")), web(3, custom, postgres), primary}, want: "OperatorMoves 1", says: "switches over"},
		"a primary on its own":     {objects: objects{web(1, custom, postgres), owned}, want: "Never 1", says: "add an instance", blocked: true},
	})
}

func TestData(t *testing.T) {
	byName := func(v *corev1.PersistentVolume) {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"w-1"}}}}}}}
	}
	labelled := func(node, key, value string) *corev1.Node {
		return build.Node(node, func(n *corev1.Node) { n.Labels[key] = value })
	}
	const lvm, zone = "topology.topolvm.io/node", "topology.ebs.csi.aws.com/zone"
	local := build.Volume("data", build.Only(corev1.LabelHostname, "w-1"))
	hostPath := func(v *corev1.PersistentVolume) { v.Spec.CSI, v.Spec.HostPath = nil, &corev1.HostPathVolumeSource{} }
	scratch := func(medium corev1.StorageMedium) func(*corev1.Pod) {
		return build.WithVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}})
	}
	host := build.WithVolume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/app"}})
	for name, c := range map[string]struct {
		row
		lost bool
	}{
		"a local volume with its pod":  {row{objects: append(objects{web(1, build.Mounts("data"))}, local...), want: "Lost! 1", says: "local volume data"}, true},
		"without a pod":                {row{objects: local}, true},
		"tied by a driver's own label": {row{objects: append(build.Volume("data", build.Only(lvm, "x")), labelled("w-1", lvm, "x"))}, true},
		"tied by the node's name":      {row{objects: build.Volume("data", byName)}, true},
		"a hostPath volume":            {row{objects: append(build.Volume("data", hostPath), web(1, build.Mounts("data"))), want: "Lost! 1"}, true},
		"on both targets":              {row{objects: append(build.Volume("data", build.Only(lvm, "x")), labelled("w-1", lvm, "x"), labelled("w-2", lvm, "x"))}, true},
		"on a node that stays too":     {row{objects: append(build.Volume("data", build.Only(lvm, "x")), labelled("w-1", lvm, "x"), labelled("w-3", lvm, "x"))}, false},
		"never claimed":                {row{objects: build.Volume("data", byName, func(v *corev1.PersistentVolume) { v.Spec.ClaimRef = nil })}, false},
		"the last node of its zone":    {row{objects: append(build.Volume("data", build.Only(zone, "a")), labelled("w-1", zone, "a")), says: "its data is kept"}, false},
		"only drained": {row{objects: append(objects{web(1, build.Mounts("data"))}, local...), change: acting(v1.ActionDrain),
			want: "Unschedulable! 1", says: "down until the node is back"}, false},
		"an emptyDir":               {row{objects: objects{web(1, scratch("")), web(3)}, want: "Lost 1"}, true},
		"an emptyDir in memory":     {row{objects: objects{web(1, scratch(corev1.StorageMediumMemory)), web(3)}, want: "Moves 1"}, false},
		"an emptyDir declared safe": {row{objects: objects{web(1, scratch(""), build.Annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "a, tmp")), web(3)}, want: "Moves 1"}, false},
		"a hostPath":                {row{objects: objects{web(1, host), web(3)}, want: "Moves 1", says: "writes to hostPath /var/lib/app"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.plan(t)
			expectRefusal(t, p, "", "")
			if losses := len(p.LostVolumes) + int(p.PodsLosingData); losses != map[bool]int{true: 1}[c.lost] {
				t.Errorf("it loses %v, and the data of %d pods", p.LostVolumes, p.PodsLosingData)
			}
			s := newFixture("w-1 w-2 w-3 w-4", "w-1 w-2", c.objects, c.change)
			s.Policies = []v1.PoolPolicy{build.Policy("careful", v1.PoolPolicySpec{Protect: []v1.Protection{v1.ProtectLocalData}})}
			expectRefusal(t, Make(s.Input), map[bool]v1.Guard{true: v1.GuardLocalData}[c.lost], "")
			s.Spec.Allow = []v1.Guard{v1.GuardLocalData}
			expectRefusal(t, Make(s.Input), "", "")
		})
	}
}

func TestWarnings(t *testing.T) {
	service := func(policy corev1.ServiceExternalTrafficPolicy) *corev1.Service {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: build.Namespace, Name: "lb"},
			Spec: corev1.ServiceSpec{ExternalTrafficPolicy: policy, Selector: map[string]string{"app": "web"}}}
	}
	daemon, cpu := build.OwnedBy("DaemonSet"), build.Requests("cpu", "3")
	zones := func(names ...string) (nodes objects) {
		for i, zone := range names {
			nodes = append(nodes, build.Node(fmt.Sprint("w-", i+1), build.InZone(zone)))
		}
		return nodes
	}
	for name, c := range map[string]struct {
		objects objects
		change  func(*fixture)
		warns   string
	}{
		"a Local Service loses its last node": {objects{service("Local"), web(1, daemon)}, nil, "Service shop/lb"},
		"it has another":                      {objects{service("Local"), web(1, daemon), web(3, daemon)}, nil, ""},
		"a Cluster Service":                   {objects{service("Cluster"), web(1, daemon)}, nil, ""},
		"a drain that leaves it in":           {objects{service("Local"), web(1, daemon)}, both(acting(v1.ActionDrain), draining(v1.DrainSettings{ExcludeFromLoadBalancers: new(false)})), ""},
		"no node to spare":                    {objects{web(1, cpu), web(2, cpu)}, nil, "no node to spare"},
		"one to spare":                        {objects{web(1, cpu)}, nil, ""},
		"a zone is emptied":                   {zones("a", "b", "b"), nil, "no machine in zone a"},
		"every zone keeps one":                {zones("a", "a", "b"), nil, ""},
		"a replacement empties none":          {zones("a", "b", "b"), acting(v1.ActionReplace), ""},
		"the Node is gone":                    {nil, func(s *fixture) { delete(s.Workload.Nodes, "w-1") }, "cannot see what still runs"},
		"a list is forbidden": {nil, func(s *fixture) {
			s.Workload.Missing = map[string]error{"jobs": apierrors.NewForbidden(schema.GroupResource{}, "", os.ErrPermission)}
		}, "may not list jobs"},
		"a list hangs": {nil, func(s *fixture) { s.Workload.Missing = map[string]error{"jobs": workload.ErrNoAnswer} }, "listing jobs failed, so the forecast does without them: no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			expectWarning(t, Make(newFixture("w-1 w-2 w-3", "w-1", c.objects, c.change).Input), c.warns)
		})
	}
}
