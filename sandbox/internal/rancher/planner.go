package rancher

import (
	"cmp"
	"context"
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

// planner looks after a cluster's machines: their IDs, their etcd members and their plan Secrets.
type planner struct {
	client client.Client
	cloud  *cloud.Cloud
}

func (p planner) Reconcile(ctx context.Context, c *Cluster) (ctrl.Result, error) {
	var list clusterv1.MachineList
	if err := p.client.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{clusterLabel: c.Name}); err != nil {
		return ctrl.Result{}, err
	}
	machines := list.Items
	slices.SortFunc(machines, func(a, b clusterv1.Machine) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})

	// Without a machine in each role, Rancher lets etcd machines go and leaves their members behind.
	etcd := p.cloud.Etcd(c.Name)
	if !hasEveryRole(machines) {
		etcd = nil
	}
	var next time.Duration
	for i := range machines {
		wait, err := p.tend(ctx, &machines[i], etcd)
		if err != nil {
			return ctrl.Result{}, err
		}
		if wait > 0 {
			next = min(cmp.Or(next, wait), wait)
		}
	}
	return ctrl.Result{RequeueAfter: next}, p.writePlans(ctx, c, machines)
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
	err := api.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
