package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// episode is what happens to one pool between two times of rest.
type episode struct {
	*rig.Pool
	// apps is nil if the pool has no pods.
	apps   *rig.Apps
	began  time.Time
	record referee.Record
	// fewest gives each of the record's budgets its figure.
	fewest   []func() int
	replicas map[string]int32
	names    []string
	// cordoned are the machines that it is to leave drained.
	cordoned []rig.Machine
	// rotation is the name of its one NodeRotation, if it has one, and resumes whether that may stop and be resumed.
	rotation string
	resumes  bool
	// follows is whether the pool has a policy under which the operator creates removals.
	// earlier are those from before the episode, and followed counts the rest.
	follows  bool
	earlier  []string
	followed int
}

// begin takes stock of a pool that is at rest.
func begin(t *testing.T, pool *rig.Pool, apps *rig.Apps) *episode {
	t.Helper()
	e := &episode{Pool: pool.In(t), began: time.Now()}
	e.TakeStock()
	e.record = referee.Record{Gardener: e.Gardener(), Karpenter: e.Karpenter(), Sets: e.Sets(), SizeBefore: e.Size()}
	for _, m := range e.M {
		e.record.Machines = append(e.record.Machines, m.Name)
	}
	if apps != nil {
		e.apps = &rig.Apps{Pool: e.Pool, NS: apps.NS}
		e.replicas, _ = e.counts()
	}
	return e
}

// guard follows an app whose budget needs so many ready pods.
func (e *episode) guard(app string, needed int) {
	e.T.Helper()
	e.record.Budgets = append(e.record.Budgets, referee.Budget{Name: app, Needed: needed})
	e.fewest = append(e.fewest, e.apps.WatchReady(app))
}

// request records a removal of some machines, and returns its name.
func (e *episode) request(spec v1.NodeRemovalSpec, machines ...rig.Machine) string {
	e.T.Helper()
	spec.Cluster, spec.Allow = e.KnownAs(), append(spec.Allow, v1.GuardLastWorker, v1.GuardSingleEtcd)
	for _, m := range machines {
		spec.Targets = append(spec.Targets, v1.Target{Name: m.Name, UID: m.UID})
	}
	name := e.Name + "-" + rig.Unique("r")
	rig.Check(e.T, e.Management.Create(e.T.Context(), &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: name}, Spec: spec}))
	e.names = append(e.names, name)
	return name
}

func (e *episode) remove(machines ...rig.Machine) string {
	return e.request(v1.NodeRemovalSpec{Action: v1.ActionRemove}, machines...)
}

// cancel may be called from a proxy's goroutine.
func (e *episode) cancel(name string) {
	removal := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: name}}
	if err := e.Management.Patch(context.Background(), removal, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))); err != nil {
		e.T.Errorf("cancelling %s: %v", name, err)
	}
}

func (e *episode) get(name string) (removal v1.NodeRemoval) {
	e.T.Helper()
	rig.Check(e.T, e.Management.Get(e.T.Context(), client.ObjectKey{Namespace: e.Namespace, Name: name}, &removal))
	return removal
}

// ended reports whether the operator is done with every request.
func (e *episode) ended() bool {
	e.catchUp()
	return e.rotationEnded() && !slices.ContainsFunc(e.names, func(name string) bool {
		removal := e.get(name)
		return !removal.Status.Phase.Finished() || len(removal.Finalizers) > 0
	})
}

// settles reports whether the removals end and the pool comes to rest in time.
func (e *episode) settles(limit time.Duration) bool {
	ended := within(limit, e.ended)
	return within(limit, func() bool {
		e.record.Unrest = e.unrest()
		// An adoption can start after the requests have ended.
		return e.record.Unrest == nil && (!e.follows || e.ended()) || !ended
	}) && ended
}

func (e *episode) unrest() error {
	rolled := slices.ContainsFunc(e.writes(), func(w referee.Write) bool { return w.Deed() == referee.Rollout })
	if rolled && slices.ContainsFunc(e.Machines(), func(m rig.Machine) bool { return slices.Contains(e.record.Sets, m.Set) }) {
		return fmt.Errorf("the rollout of %s goes on", e.Name)
	}
	return e.Unrest()
}

func (e *episode) writes() []referee.Write {
	if e.apps == nil {
		return audit.since(e.T, e.began, e.Name)
	}
	return audit.since(e.T, e.began, e.Name, e.apps.NS)
}

// judge gathers the records, and hands them to the referee.
func (e *episode) judge() referee.Verdict {
	e.T.Helper()
	r := &e.record
	r.SizeAfter, r.Writes = e.Size(), e.writes()
	r.Ledger = slices.Concat(e.Events("created"), e.Events("destroyed"), e.Events("quorum-lost"))
	for _, name := range e.names {
		r.Removals = append(r.Removals, e.get(name))
	}
	e.recordRotation()
	for i, fewest := range e.fewest {
		r.Budgets[i].Fewest = fewest()
	}
	var ours []rig.Machine
	for _, vm := range e.Events("destroyed") {
		if r.DeletedBy(true, vm.Machine) {
			ours = append(ours, rig.Machine{Name: vm.Machine, Node: vm.Node})
		} else if vm.Node != "" {
			// Cluster API gives up on the Node of a cluster that is cut off. In production the cloud's controller takes it.
			rig.Check(e.T, client.IgnoreNotFound(e.API.CoreV1().Nodes().Delete(e.T.Context(), vm.Node, metav1.DeleteOptions{})))
		}
	}
	r.Leftovers = e.Leftovers(rig.Outcome{Gone: ours, Cordoned: e.cordoned, Policy: e.follows})
	if e.apps != nil {
		replicas, surged := e.counts()
		if len(surged) > 0 || fmt.Sprint(replicas) != fmt.Sprint(e.replicas) {
			r.Leftovers = append(r.Leftovers, fmt.Sprintf("the replica counts went from %v to %v, and keep %v", e.replicas, replicas, surged))
		}
	}
	return referee.Check(r)
}

// counts returns all that a surge may raise, and nodeshed's labels there. Where an autoscaler owns the replicas, only its minimum counts.
func (e *episode) counts() (replicas map[string]int32, labels []string) {
	replicas = map[string]int32{}
	note := func(kind string, o metav1.Object, count int32) {
		replicas[kind+"/"+o.GetName()] = count
		for key := range o.GetLabels() {
			if strings.HasPrefix(key, "nodeshed.io/") {
				labels = append(labels, kind+"/"+o.GetName()+": "+key)
			}
		}
	}
	for _, d := range rig.Must(e.API.AppsV1().Deployments(e.apps.NS).List(e.T.Context(), metav1.ListOptions{}))(e.T).Items {
		note("deployment", &d, *d.Spec.Replicas)
	}
	for _, hpa := range rig.Must(e.API.AutoscalingV2().HorizontalPodAutoscalers(e.apps.NS).List(e.T.Context(), metav1.ListOptions{}))(e.T).Items {
		delete(replicas, "deployment/"+hpa.Spec.ScaleTargetRef.Name)
		owner := metav1.GetControllerOf(&hpa)
		if owner == nil {
			note("hpa", &hpa, *hpa.Spec.MinReplicas)
			continue
		}
		var scaled struct {
			metav1.ObjectMeta `json:"metadata"`
			Spec              struct{ MinReplicaCount int32 }
		}
		text := e.Kubectl("", "--context", e.Server, "-n", e.apps.NS, "get", "scaledobject", owner.Name, "-o", "json").Want(e.T, 0).Stdout
		rig.Check(e.T, json.Unmarshal([]byte(text), &scaled))
		note("scaledobject", &scaled, scaled.Spec.MinReplicaCount)
	}
	return replicas, labels
}

// uphold fails the test, with the timeline, if a rule is broken.
func (e *episode) uphold(context string) referee.Verdict {
	e.T.Helper()
	verdict := e.judge()
	if len(verdict.Breaches) > 0 {
		e.T.Fatalf("%s, pool %s: %v\n%s", context, e.Name, verdict.Breaches, e.timeline())
	}
	return verdict
}

// timeline merges the faults, the audit logs and the ledger, from a little before the episode.
func (e *episode) timeline() string {
	moments := diary.since(e.began.Add(-30*time.Second), e.Cluster.Name)
	for _, w := range e.record.Writes {
		moments = append(moments, moment{w.Time, "", fmt.Sprintf("%s: %s %s/%s %s %s", w.UserAgent, w.Verb, w.ObjectRef.Resource, w.ObjectRef.Name, w.ObjectRef.Subresource, w.Deed())})
	}
	for _, vm := range e.record.Ledger {
		moments = append(moments, moment{vm.Time, "", fmt.Sprintf("ledger: %s %s (%s)", vm.Event, vm.Machine, vm.Node)})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.at.Compare(b.at) })
	var out strings.Builder
	for _, m := range moments {
		fmt.Fprintln(&out, m.at.Local().Format("15:04:05.000"), m.what)
	}
	for _, r := range e.record.Removals {
		fmt.Fprintf(&out, "%s %s %v: %s: %s\n", r.Name, r.Spec.Action, r.Spec.Targets, r.Status.Phase, r.Status.Message)
	}
	for _, r := range e.record.Rotations {
		fmt.Fprintf(&out, "%s rotates %v: %s: %s\n%+v\n", r.Name, r.Spec.Targets, r.Status.Phase, r.Status.Message, r.Status.Pools)
	}
	return out.String()
}

// fill brings a pool to a size, and waits until all of its machines have nodes and it is at rest.
func fill(p *rig.Pool, size int) {
	p.T.Helper()
	if by := size - p.Size(); by != 0 {
		p.Resize(by)
	}
	rig.Eventually(p.T, "pool "+p.Name+" to fill", func() error {
		machines := p.Machines()
		if len(machines) != size || slices.ContainsFunc(machines, func(m rig.Machine) bool { return m.Node == "" }) {
			return fmt.Errorf("it has %+v", machines)
		}
		return p.Unrest()
	})
}
