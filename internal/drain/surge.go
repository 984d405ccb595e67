package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// minimum is an autoscaler to hold at a surge's count, or it would take the new pod away again.
type minimum struct {
	scaler Scalable
	to     int32
}

// holdForSurge starts a surge if the pod needs one, and reports whether the pod waits for one.
func (p *Pass) holdForSurge(t *Target, pod verdict.Pod, ruling verdict.Ruling) bool {
	d := p.Workload.DeploymentOf(pod.Pod)
	if d == nil || !workload.Live(pod.Pod) || (!pod.Guarded() && !t.Settings.Surge) {
		return false
	}
	wait := p.surgeWait(t, d, pod, ruling)
	if wait == "" {
		return false
	}
	b := v1.Blocker{Cause: v1.CauseDowntime, Object: deployment(d).String(), Message: deployment(d).String() + " " + wait}
	safe, drastic := fleet.Manually("see why the new pod is not ready"), p.byEditing(v1.RemedyNoSurge, "to accept the downtime, ", "--surge=false")
	if wait == settling {
		safe = fleet.ByWaiting("wait for Kubernetes to count its pods again")
	}
	if pod.Guarded() && (ruling.Answer > verdict.Charged || !t.Settings.Surge && wait == settling) {
		b.Cause, b.Object = v1.CauseBudget, pod.BudgetNames()[0]
		drastic = p.byDisablingEviction("")
	} else if by := d.Labels[surgedByLabel]; by != "" && by != string(p.Removal.UID) {
		safe, drastic = fleet.ByWaiting("wait for that removal, or run nodeshed doctor if there is none"), p.byDisablingEviction("")
	}
	t.block(pod, b, safe, drastic)
	// No watch covers the new pod, and its Deployment's status may have reached the cache first.
	p.wakeAt(p.Now.Add(slowRetry))
	return true
}

func (p *Pass) surgeWait(t *Target, d *appsv1.Deployment, pod verdict.Pod, ruling verdict.Ruling) string {
	by := types.UID(d.Labels[surgedByLabel])
	if by != "" && by != p.Removal.UID {
		// The extra replica belongs to another removal, which may scale it down at any moment.
		return "is surged by another removal, which goes first"
	}
	if by == "" && p.countsSurplus(d, pod, ruling) {
		return settling
	}
	if !t.Settings.Surge {
		return ""
	}
	exposed := p.availability.Exposed(pod)
	switch {
	case by != "":
		return p.surgeUnderWay(d, pod, exposed || ruling.Answer > verdict.Charged)
	case (pod.Guarded() || exposed) && unsettled(d):
		// The budget may still count a pod that the end of a surge is taking away.
		return settling
	case ruling.Answer != verdict.Never && !exposed:
		return ""
	}
	surge := verdict.SurgeFor(p.Workload, pod)
	if surge.Declined != "" {
		return ""
	}
	if !slices.ContainsFunc(p.surges, func(s verdict.Surge) bool { return s.Deployment == d }) {
		p.surges = append(p.surges, surge)
	}
	return "is being surged"
}

const settling = "has yet to settle at its replica count"

// countsSurplus reports whether a budget's room may be only a replica that is being scaled away, as at the end of
// another removal's surge. The Eviction API would allow the eviction, and the workload would lose both pods.
func (p *Pass) countsSurplus(d *appsv1.Deployment, pod verdict.Pod, ruling verdict.Ruling) bool {
	// A paused rollout keeps its extra replica for good.
	if ruling.Answer == verdict.Free || len(pod.Budgets) != 1 || d.Status.UpdatedReplicas != d.Status.Replicas {
		return false
	}
	open := pod.Budgets[0].Status.DisruptionsAllowed > 0
	return (open || unsettled(d)) && p.availability.BudgetNeedsAll(pod, ptr.Deref(d.Spec.Replicas, 1))
}

func unsettled(d *appsv1.Deployment) bool {
	shrinking := d.Status.Replicas > ptr.Deref(d.Spec.Replicas, 1) && d.Status.UpdatedReplicas == d.Status.Replicas
	return shrinking || d.Status.ObservedGeneration < d.Generation
}

func (p *Pass) surgeUnderWay(d *appsv1.Deployment, pod verdict.Pod, needed bool) string {
	if d.Labels[surgedFromLabel] == d.Labels[surgedToLabel] {
		return "" // it has been withdrawn
	}
	surged := fmt.Sprintf("is surged from %s to %s replicas", d.Labels[surgedFromLabel], d.Labels[surgedToLabel])
	to, _ := strconv.ParseInt(d.Labels[surgedToLabel], 10, 32) // a mere reservation has none
	for _, hpa := range p.Workload.AutoscalersOf(d) {
		if ptr.Deref(hpa.Spec.MinReplicas, 1) < int32(to) {
			m := minimum{scalerOf(hpa), int32(to)}
			if !slices.Contains(p.minimums, m) {
				p.minimums = append(p.minimums, m)
			}
			return fmt.Sprintf("%s, and the minimum of %s has yet to follow", surged, m.scaler)
		}
	}
	if !needed {
		return ""
	}
	pending := verdict.Unschedulable(p.Workload, func(pod *corev1.Pod) bool { return p.Workload.DeploymentOf(pod) == d })
	if pending == "" {
		return surged + ", and the new pod is not ready yet"
	}
	// With no room for a surge, only a downtime that the plan has shown is accepted.
	if p.PlannedDown.Has(deployment(d).String()) && !needsEveryReplica(pod, d) && !slices.Contains(p.withdrawals, d) {
		p.withdrawals = append(p.withdrawals, d)
	}
	return surged + ", and " + pending
}

// needsEveryReplica reports whether a pod's budget allows no eviction without the surge.
func needsEveryReplica(pod verdict.Pod, d *appsv1.Deployment) bool {
	if len(pod.Budgets) == 0 || pod.Budgets[0].Spec.MinAvailable == nil {
		return false
	}
	from, _ := strconv.Atoi(d.Labels[surgedFromLabel]) // we wrote it
	needed, err := intstr.GetScaledValueFromIntOrPercent(pod.Budgets[0].Spec.MinAvailable, from, true)
	return err != nil || needed >= from
}

// Surges lists the surges that Act starts.
func (p *Pass) Surges() []verdict.Surge { return p.surges }

// Scales reports whether Act writes to a Deployment or its autoscaler.
func (p *Pass) Scales() bool { return len(p.surges)+len(p.minimums)+len(p.withdrawals) > 0 }

// startSurges raises only the Deployment at first. That write is the surge's record, from which the next pass raises the autoscaler.
func (p *Pass) startSurges(ctx context.Context) error {
	for _, s := range p.surges {
		if err := countOf(s.Deployment).raise(ctx, p.API, p.Removal.UID, ptr.Deref(s.Deployment.Spec.Replicas, 1)+s.By); err != nil {
			return err
		}
	}
	for _, m := range p.minimums {
		c, err := m.scaler.read(ctx, p.API)
		if err == nil && c.Labels[surgedToLabel] == "" && ptr.Deref(c.value(), 0) < m.to {
			err = c.raise(ctx, p.API, p.Removal.UID, m.to)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	for _, d := range p.withdrawals {
		if err := restoreScalers(ctx, p.API, p.Workload, d, p.Removal); err != nil {
			return err
		}
		if err := countOf(d).withdraw(ctx, p.API); err != nil {
			return err
		}
	}
	return nil
}

func restoreScalers(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, d *appsv1.Deployment, removal fleet.Owner) error {
	for _, s := range scalersOf(snapshot, d) {
		// Where reading it is denied, it was never raised.
		if err := EndSurge(ctx, api, s, removal.UID); err != nil && !retry.Denied(err) {
			return err
		}
	}
	return nil
}

// ReserveSurges names the removal on all that it might surge for a node, for EndSurges to take back.
func ReserveSurges(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, node verdict.Node, leaving sets.Set[string], removal fleet.Owner) error {
	availability := verdict.NewAvailability(snapshot, leaving)
	for _, pod := range node.Judge(snapshot, snapshot.PodsOn(node.Name)) {
		d := snapshot.DeploymentOf(pod.Pod)
		if d == nil {
			continue
		}
		scalers := scalersOf(snapshot, d)
		if !pod.Guarded() && !availability.Exposed(pod) && len(scalers) == 0 {
			continue
		}
		for _, s := range append([]Scalable{deployment(d)}, scalers...) {
			c, err := s.read(ctx, api)
			if err == nil && c.Labels[surgedByLabel] == "" {
				err = c.reserve(ctx, api, removal.UID)
			}
			// Where this is denied, so is a surge.
			if client.IgnoreNotFound(err) != nil && !retry.Denied(err) {
				return err
			}
		}
	}
	return nil
}

// SpentSurges returns the Deployments that the removal has surged, and that have no pod left on the nodes.
func SpentSurges(snapshot *workload.Snapshot, removal fleet.Owner, nodes []string) (spent []*appsv1.Deployment) {
	for _, d := range snapshot.Deployments {
		if d.Labels[surgedByLabel] == string(removal.UID) && !hasPodOn(snapshot, d, nodes) {
			spent = append(spent, d)
		}
	}
	slices.SortFunc(spent, func(a, b *appsv1.Deployment) int {
		return strings.Compare(workload.Key(a).String(), workload.Key(b).String())
	})
	return spent
}

// RestoreDeployments ends the surge of each Deployment, after its autoscaler's.
func RestoreDeployments(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, removal fleet.Owner, surged []*appsv1.Deployment) error {
	for _, d := range surged {
		if err := restoreScalers(ctx, api, snapshot, d, removal); err != nil {
			return err
		}
		if err := countOf(d).restore(ctx, api); err != nil {
			return err
		}
	}
	return nil
}

func hasPodOn(snapshot *workload.Snapshot, d *appsv1.Deployment, nodes []string) bool {
	for _, node := range nodes {
		for _, pod := range snapshot.Pods[node] {
			if snapshot.DeploymentOf(pod) == d {
				return true
			}
		}
	}
	return false
}

// EndSurges restores all that the removal has surged, whatever a cache shows.
func EndSurges(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, removal fleet.Owner) error {
	if snapshot != nil && snapshot.Missing[workload.Deployments] != nil {
		return nil // it has seen none to surge
	}
	selector := surgedByLabel + "=" + string(removal.UID)
	counts, err := listCounts(ctx, api, snapshot, selector)
	if err != nil && !errors.Is(err, workload.ErrNoAnswer) {
		// A Deployment is named before its autoscalers, so a removal that named none has nothing to restore.
		if surged, unlisted := listKinds(ctx, api, selector, deployments); unlisted == nil && len(surged) == 0 {
			return nil
		}
	}
	for i := 0; i < len(counts) && err == nil; i++ {
		err = counts[i].restore(ctx, api)
	}
	return err
}

// EndSurge restores one object, if that removal has surged it.
func EndSurge(ctx context.Context, api kubernetes.Interface, s Scalable, removal types.UID) error {
	c, err := s.read(ctx, api)
	if err != nil || c.Labels[surgedByLabel] != string(removal) {
		return client.IgnoreNotFound(err)
	}
	return c.restore(ctx, api)
}

// Surged is an object that a removal has raised. From is its count before that.
type Surged struct {
	Scalable
	By   types.UID
	From string
}

// ListSurged returns all that any removal has surged, autoscalers first.
func ListSurged(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot) (all []Surged, err error) {
	if snapshot.Missing[workload.Deployments] != nil {
		return nil, nil
	}
	counts, err := listCounts(ctx, api, snapshot, surgedByLabel)
	for _, c := range counts {
		all = append(all, Surged{c.id(), types.UID(c.Labels[surgedByLabel]), c.Labels[surgedFromLabel]})
	}
	return all, err
}
