package autoscaler

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
)

// inFlight returns the namespace's removals. Those of the autoscaler's that have
// yet to be accepted count as running: they have passed the same guards here.
func (p *Provider) inFlight(ctx context.Context, v view) ([]v1.NodeRemoval, error) {
	removals, err := p.removals.ListWithCreated(ctx, v.Namespace)
	for i := range removals {
		r := &removals[i]
		if r.Labels[requesterLabel] != requester || r.Status.Phase != "" && r.Status.Phase != v1.PhasePending {
			continue
		}
		r.Status = v1.NodeRemovalStatus{Phase: v1.PhaseRunning}
		for _, t := range r.Spec.Targets {
			if m := v.Machine(t.UID); m != nil {
				r.Status.Machines = append(r.Status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateRemoving})
			}
		}
	}
	return removals, err
}

// sized is a pool with its size as it is now, and the removals that go with that size.
type sized struct {
	plan.Input
	pool   *fleet.Pool
	target int32
}

// measure reads the size past the cache, between two looks at the removals. If those
// disagree, a decrement was recorded meanwhile, and could be counted twice or not at all.
func (p *Provider) measure(ctx context.Context, id string) (*sized, error) {
	v, seen, err := p.lookAt(ctx, id)
	if err != nil {
		return nil, err
	}
	cluster, pool := *v.Cluster, *seen
	cluster.Pools = slices.Clone(cluster.Pools)
	cluster.Pools[slices.Index(cluster.Pools, seen)] = &pool
	s := &sized{Input: plan.Input{Cluster: &cluster, Policies: v.policies, Spec: &v1.NodeRemovalSpec{}}, pool: &pool}
	for {
		before, err := p.inFlight(ctx, v)
		if err == nil {
			err = v.Driver.ReadSize(ctx, v.Key, &pool)
		}
		if err == nil {
			s.Removals, err = p.inFlight(ctx, v)
		}
		s.target = plan.Settled(s.Removals, v.Key, &pool)
		if err != nil || s.target == plan.Settled(before, v.Key, &pool) {
			return s, err
		}
	}
}

// NodeGroupTargetSize returns a pool's size once the removals in flight are done.
func (p *Provider) NodeGroupTargetSize(ctx context.Context, q *wire.GroupQuery) (*wire.TargetSize, error) {
	s, err := p.measure(ctx, q.GetId())
	if err != nil {
		return nil, err
	}
	return &wire.TargetSize{Size: s.target}, nil
}

// change runs one change of a pool at a time, and runs it again if the size moved under it.
func (p *Provider) change(ctx context.Context, id string, do func(*sized) error) (*wire.Nothing, error) {
	done, err := p.lockChanges(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	// Not retry.OnError: that turns a deadline's error into a success.
	for {
		s, err := p.measure(ctx, id)
		if err == nil {
			err = do(s)
		}
		if !apierrors.IsConflict(err) && !errors.Is(err, fleet.ErrSizeChanged) {
			return &wire.Nothing{}, err
		}
	}
}

// NodeGroupIncreaseSize adds machines to a pool.
func (p *Provider) NodeGroupIncreaseSize(ctx context.Context, c *wire.SizeChange) (*wire.Nothing, error) {
	if c.GetDelta() <= 0 || c.GetDelta() > largestDelta {
		return nil, status.Errorf(codes.InvalidArgument, "an increase takes a delta from 1 to %d, not %d", largestDelta, c.GetDelta())
	}
	return p.change(ctx, c.GetId(), func(s *sized) error {
		if err := refusal(plan.GrowForAutoscaler(s.Input, s.pool, c.GetDelta()).Refusals); err != nil {
			return err
		}
		p.log.Info("Growing a pool for the autoscaler", "pool", s.pool.Name, "from", s.target, "by", c.GetDelta())
		if err := s.Cluster.Driver.Resize(ctx, s.Cluster.Key, s.pool, s.pool.Desired+c.GetDelta()); err != nil {
			return err
		}
		go p.recordGrowth(context.WithoutCancel(ctx), audit.Growth(s.Cluster.Key, s.pool, c.GetDelta(), "the cluster-autoscaler asked"))
		return nil
	})
}

// recordGrowth runs in the background, since the autoscaler gives each call only a few seconds.
func (p *Provider) recordGrowth(ctx context.Context, change *v1.ClusterChange) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := p.removals.Record(ctx, change); err != nil {
		audit.OfChange(change).Log(p.log.WithValues("unrecorded", err.Error()))
	}
}

const largestDelta = 100_000

// NodeGroupDecreaseTargetSize takes back machines that were asked for and have not come:
// first those that were never created, then, by a removal, those without a node.
func (p *Provider) NodeGroupDecreaseTargetSize(ctx context.Context, c *wire.SizeChange) (*wire.Nothing, error) {
	if c.GetDelta() >= 0 || c.GetDelta() < -largestDelta {
		return nil, status.Errorf(codes.InvalidArgument, "a decrease takes a delta from -1 to -%d, not %d", largestDelta, c.GetDelta())
	}
	return p.change(ctx, c.GetId(), func(s *sized) error {
		if err := p.connect(s); err != nil {
			return err
		}
		missing, nodeless, err := plan.DecreaseTargetSize(s.Input, s.pool, -c.GetDelta())
		if err != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		var removal *v1.NodeRemoval
		if len(nodeless) > 0 {
			if removal, err = draft(s, nodeless, "the cluster-autoscaler no longer waits for them to join"); err != nil {
				return err
			}
		}
		if missing > 0 {
			if err := s.Cluster.Driver.Resize(ctx, s.Cluster.Key, s.pool, s.pool.Desired-missing); err != nil {
				return err
			}
		}
		if removal == nil {
			return nil
		}
		return p.record(ctx, removal)
	})
}

func refusal(refusals []v1.Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "refused by %s: %s", refusals[0].Guard, refusals[0].Message)
}
