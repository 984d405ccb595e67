package removal

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/shard"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// review reads what the guards of a new request need, and leaves the cluster locked.
func (r *run) review(ctx context.Context, a lifecycle.Review) *lifecycle.ReviewResult {
	o, result := &r.observed, &lifecycle.ReviewResult{}
	// Before the lock, since a webhook may be slow to answer.
	if o.Workload != nil {
		result.Rehearsals, result.Resizes = drain.Rehearse(ctx, r.conn.Client, o.Workload, a.Machines), r.rehearseForReview(ctx, a.Machines)
	}
	if result.Err = r.lock(ctx); result.Err != nil {
		return result
	}
	if result.Err = r.readForReview(ctx); result.Err != nil {
		return result
	}
	if rival := r.Shard.Rival(r.saved, o.Peers); rival != nil {
		result.Rival, result.RivalOperator, result.Err = rival.Name, shard.OwnerOf(rival), r.giveUpOwnership(ctx)
		return result
	}
	result.Permissions, result.Err = r.permissions(ctx)
	return result
}

// permissions asks what a new request's authors may do. It finds the targets again, since the cluster has just been read anew.
func (r *run) permissions(ctx context.Context) (policy.Answers, error) {
	o, spec := &r.observed, &r.saved.Spec
	if o.Cluster == nil {
		return policy.Answers{}, nil
	}
	machines, _ := plan.Targets(o.Cluster, spec, o.Workload) // an unknown one is refused
	request := plan.RequestOf(o.Cluster, spec, machines)
	asked := request.Needs(o.Policies, o.Cluster)
	if spec.DryRun {
		asked = request.Restrictions(o.Policies, o.Cluster) // its plan shows all that is forbidden
	}
	return audit.Authorize(ctx, r.Live, r.saved.Namespace, audit.SignersOf(spec.Authors, 0, r.saved.Generation), asked)
}

// reviewRead is what the guards of new requests read past the caches.
type reviewRead struct {
	removals []v1.NodeRemoval
	platformRead
}

// readForReview shares its read with the requests that were waiting for their review when that read began.
func (r *run) readForReview(ctx context.Context) (err error) {
	o, shared, since := &r.observed, r.state.reads.review, r.state.awaitsReviewSince
	r.state.awaitsReviewSince = 0
	// The autoscaler's requests were planned on these caches, with the size read past them. Reading
	// every machine for each would slow its next call, and Recheck does so before the deletion.
	if r.Store.CreatedHere(r.saved) {
		shared.invalidate()
		if o.Peers, err = r.Store.Peers(ctx, r.saved, r.Shard.Partial()); err != nil {
			return err
		}
		return r.readCluster(ctx, false)
	}
	if r.Shard.Partial() {
		since = tick() // another operator may have accepted a removal at any moment
	}
	// This has what was accepted since a shared read. Like that read's list, it must not be newer than a commit that the cluster lacks.
	known, err := r.Store.Peers(ctx, r.saved, false)
	if err != nil {
		return err
	}
	read, err := shared.get(ctx, since, r.Clock.Now, func() (read reviewRead, err error) {
		// Removals first: a machine that one has just deleted then shows in at least one of the two reads.
		if read.removals, err = r.Store.List(ctx, r.saved.Namespace, true); err == nil {
			read.platformRead, err = r.readPlatform(ctx, true)
		}
		return read, err
	})
	if err != nil {
		return err
	}
	o.Peers = r.Store.MergePeers(r.saved, read.removals, known)
	return r.use(read.platformRead, true)
}

// refresh shares its read with the removals that asked while the one before was on its way.
func (r *run) refresh(ctx context.Context) error {
	read, err := r.state.reads.refresh.get(ctx, tick(), r.Clock.Now, func() (platformRead, error) { return r.readPlatform(ctx, true) })
	if err != nil {
		return err
	}
	return r.use(read, true)
}

func (r *run) giveUpOwnership(ctx context.Context) error {
	saved, err := r.acquirer.Release(ctx, r.saved)
	if err == nil {
		r.saved = saved
	}
	return err
}

func (r *run) recheck(ctx context.Context, a lifecycle.Recheck) *lifecycle.RecheckResult {
	result := &lifecycle.RecheckResult{}
	if result.Peers, result.Err = r.Store.Peers(ctx, r.saved, true); result.Err == nil {
		result.Err = r.readCluster(ctx, true)
	}
	if result.Err != nil || r.observed.Cluster == nil {
		return result
	}
	var machines []*fleet.Machine
	for _, ref := range a.Machines {
		if m := r.observed.Cluster.Machine(ref.UID); m != nil {
			machines = append(machines, m)
		}
	}
	result.Resizes = r.rehearseShrink(ctx, machines)
	result.Pods = *r.readNodes(ctx, a.Machines, true)
	return result
}

// rehearseForReview shares the dry run for one machine with the requests for others of its pool, which would send the very same.
func (r *run) rehearseForReview(ctx context.Context, machines []*fleet.Machine) plan.Resizes {
	if len(machines) != 1 || !r.saved.Spec.Action.Shrinks() {
		return r.rehearseShrink(ctx, machines)
	}
	pool := r.observed.Cluster.Pool(machines[0].Pool)
	if pool == nil || pool.RollingOut || machines[0].Outdated {
		return r.rehearseShrink(ctx, machines)
	}
	byPool := r.state.reads.rehearsals
	if byPool[pool.Object] == nil {
		byPool[pool.Object] = newSharedRead[plan.Resizes]()
	}
	resizes, err := byPool[pool.Object].get(ctx, r.state.awaitsReviewSince, r.Clock.Now, func() (plan.Resizes, error) {
		return r.rehearseShrink(ctx, machines), nil
	})
	if err != nil {
		return plan.Resizes{pool.Name: err}
	}
	return resizes
}

func (r *run) rehearseShrink(ctx context.Context, machines []*fleet.Machine) plan.Resizes {
	if !r.saved.Spec.Action.Shrinks() {
		return nil
	}
	return r.observed.Cluster.RehearseShrinks(ctx, machines)
}

func (r *run) readNodes(ctx context.Context, machines []v1.MachineRef, withPods bool) *lifecycle.NodeReads {
	nodes := make([]lifecycle.LiveNode, len(machines))
	err := inParallel(machines, func(i int, m v1.MachineRef) error {
		if m.Node == "" {
			return nil
		}
		node, err := r.conn.Client.CoreV1().Nodes().Get(ctx, m.Node, metav1.GetOptions{})
		if err != nil {
			return client.IgnoreNotFound(err)
		}
		nodes[i].Node = node
		if withPods && workload.Belongs(node, m) {
			nodes[i].Pods, err = workload.ReadPods(ctx, r.conn.Client, m.Node)
		}
		return err
	})
	reads := &lifecycle.NodeReads{Nodes: map[types.UID]lifecycle.LiveNode{}, Err: err}
	for i, m := range machines {
		reads.Nodes[m.UID] = nodes[i]
	}
	return reads
}
