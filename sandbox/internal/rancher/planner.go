package rancher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

// planner looks after a cluster's machines: their IDs, their etcd members, their plan Secrets and their conditions.
type planner struct {
	client client.Client
	cloud  *cloud.Cloud
}

func (p planner) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	c := &Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
	err := p.client.Get(ctx, req.NamespacedName, c)
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	gone := err != nil
	var list clusterv1.MachineList
	if err := p.client.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{clusterLabel: c.Name}); err != nil {
		return ctrl.Result{}, err
	}
	machines := list.Items
	slices.SortFunc(machines, func(a, b clusterv1.Machine) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})

	// In a cluster that is being deleted, and without a machine in each role, Rancher lets etcd machines go and leaves their members behind.
	etcd := p.cloud.Etcd(c.Name)
	if gone || !hasEveryRole(machines) {
		etcd = nil
	}
	plans, err := p.readPlans(ctx, c)
	if err != nil {
		return ctrl.Result{}, err
	}
	var next time.Duration
	for i := range machines {
		// Its hook holds an etcd machine for as long as another is joined to it.
		if m := &machines[i]; !m.DeletionTimestamp.IsZero() && etcd != nil && m.Labels[etcdLabel] != "" && anyJoinedTo(m, machines, plans) {
			continue
		}
		wait, err := p.tend(ctx, &machines[i], etcd)
		if err != nil {
			return ctrl.Result{}, err
		}
		if wait > 0 {
			next = min(cmp.Or(next, wait), wait)
		}
	}
	if gone {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{RequeueAfter: next}, errors.Join(p.writePlans(ctx, c, machines, plans), p.writeConditions(ctx, c, machines))
}

// tend returns how long the machine's member still needs to leave. It starts
// at the deletionTimestamp: Rancher waits for no drain and no other hook.
func (p planner) tend(ctx context.Context, m *clusterv1.Machine, etcd *cloud.Etcd) (time.Duration, error) {
	before := m.DeepCopy()
	if m.DeletionTimestamp.IsZero() {
		m.Labels[machineIDLabel] = cmp.Or(m.Labels[machineIDLabel], digest(string(m.UID))[:63])
		if m.Labels[etcdLabel] != "" {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, hook, hookOwner)
		}
	} else {
		if etcd != nil {
			if wait, err := etcd.Leave(ctx, m.Name); err != nil || wait > 0 {
				return wait, err
			}
		}
		delete(m.Annotations, hook)
	}
	if equality.Semantic.DeepEqual(before.ObjectMeta, m.ObjectMeta) {
		return 0, nil
	}
	return 0, patchUnchanged(ctx, p.client, before, m)
}

func hasEveryRole(machines []clusterv1.Machine) bool {
	for _, role := range []string{etcdLabel, controlPlaneLabel, workerLabel} {
		if !slices.ContainsFunc(machines, func(m clusterv1.Machine) bool { return m.Labels[role] != "" && m.DeletionTimestamp.IsZero() }) {
			return false
		}
	}
	return true
}

// patchUnchanged drops the patch if the object has changed, which brings another
// reconcile. A patch that empties a map would also clear keys that the cache has yet to see.
func patchUnchanged(ctx context.Context, api client.Client, before, after client.Object) error {
	return unlessChanged(api.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

func unlessChanged(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
