package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/text"
)

// retryWrite repeats a conditional write after a conflict with a controller's write.
func retryWrite(write func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		return retry.OnConflict(func() error { return write(ctx) })
	}
}

func (e *exam) marks() {
	for _, m := range e.Cluster.Machines {
		if m.Mark == nil || m.Deleting {
			continue
		}
		f := Finding{Check: CheckMark, Object: "machine " + m.Name}
		if why := plan.WhyMarkStays(e.Input, m, e.now, e.staleAfter); why != "" {
			f.Note, f.Message = true, fmt.Sprintf("has the mark %s, which may still be meant: %s", m.Mark.What, why)
		} else {
			f.Message = fmt.Sprintf("has had the mark %s for %s, so the next scale-down of pool %s takes it, whichever machine is meant",
				m.Mark.What, text.Age(m.Mark.Since, e.now), m.Pool)
			f.Repair = "clear the mark"
			f.repair = retryWrite(func(ctx context.Context) error { return e.Cluster.Driver.ClearMark(ctx, e.Cluster.Key, m) })
		}
		e.report(f)
	}
}

func ownerless(by fleet.Owner) string {
	if fleet.InProcess(by.UID) {
		return "a drain that was killed"
	}
	return "removal " + cmp.Or(by.Name, string(by.UID)) + ", which is gone or has ended"
}

// leftOnPools finds the commits of removals that were deleted by force, and pieces their orders together again.
func (e *exam) leftOnPools() {
	for _, pool := range e.Cluster.Pools {
		machines := slices.DeleteFunc(e.Cluster.MachinesOf(pool.Name), func(m *fleet.Machine) bool { return m.Deleting && !m.Held })
		for _, m := range machines {
			pool.Hold(m.CommittedBy)
		}
		for _, by := range pool.Holders {
			if !e.owned(by.UID) {
				e.leftOnPool(pool, by)
			}
		}
	}
}

func (e *exam) leftOnPool(pool *fleet.Pool, by fleet.Owner) {
	// It deletes no machine: with Abandon, a commit only finishes for those that are deleting.
	order := &fleet.Commit{Removal: by, Cluster: e.Cluster.Key, Pool: pool.Object, Shrink: true, Abandon: true,
		Current: func(context.Context) error { return nil }}
	var marked []string
	for _, m := range e.Cluster.MachinesOf(pool.Name) {
		if m.CommittedBy.UID == by.UID {
			order.Machines, marked = append(order.Machines, m.MachineRef), append(marked, fleet.DisplayName(m.MachineRef))
		}
	}
	f := Finding{Check: CheckLeftover, Object: "pool " + pool.Name, Message: "has markers of " + ownerless(by),
		Repair: "take the hooks and markers of removal " + cmp.Or(by.Name, string(by.UID)) + " off"}
	midway := pool.LockedBy.UID == by.UID
	if midway {
		f.Message = "is paused or fenced by " + ownerless(by) + ", and can neither grow nor heal"
		f.Repair = "lower its size for any machine that was deleted and not yet subtracted, then lift the pause and " + f.Repair
	}
	if len(marked) > 0 {
		f.Message += "; that removal also claims " + text.List(marked)
	}
	if midway && pool.AtomicBatch && len(marked) > 0 {
		f.Repair = ""
		f.Remedies = manually("finishing it could delete a control-plane machine, which doctor never does; compare the etcd members with the machines, then remove nodeshed's keys by hand")
	} else {
		f.repair = func(ctx context.Context) error {
			if midway {
				if err := e.finish(ctx, *order); err != nil {
					return err
				}
			}
			return retryWrite(func(ctx context.Context) error { return e.Cluster.Driver.Release(ctx, order) })(ctx)
		}
	}
	e.report(f)
}

// finish makes a commit's decrement. Lifting the pause without it would replace the machine, or cost another.
func (e *exam) finish(ctx context.Context, order fleet.Commit) error {
	const patience = 5 * time.Minute
	// A commit releases the pool before it removes its markers. Once the pool is released, a missing marker does not mean a missing decrement.
	order.Current = func(ctx context.Context) error {
		c, err := e.platforms.Cluster(ctx, order.Cluster, false)
		if err == nil && (c == nil || !slices.ContainsFunc(c.Pools, func(p *fleet.Pool) bool { return p.Object == order.Pool && p.LockedBy.UID == order.Removal.UID })) {
			return ErrNoLongerStale
		}
		return err
	}
	var last fleet.Wait
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		progress, err := e.Cluster.Driver.Commit(ctx, &order)
		if apierrors.IsConflict(err) {
			return false, nil
		}
		last = progress.Wait
		if err == nil && last.Cause != "" {
			err = errors.New(last.For)
		}
		return !last.Waiting(), err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("still %s; run it again to go on", cmp.Or(last.For, "at work"))
	}
	return err
}

// strays leaves a pool alone while a removal has something on it, since its decrement may be still to make.
func (e *exam) strays() {
	for _, stray := range e.Cluster.Strays {
		if slices.ContainsFunc(e.Cluster.Pools, func(p *fleet.Pool) bool { return p.Object == stray.Object && len(p.Holders) > 0 }) {
			continue
		}
		f := Finding{Check: CheckLeftover, Object: stray.Object.Kind + " " + stray.Object.Name, Message: "has " + stray.Key + ", which belongs to no removal", Repair: "take that off",
			repair: retryWrite(func(ctx context.Context) error { return e.Cluster.Driver.ClearStray(ctx, e.Cluster.Key, stray) })}
		if stray.Holds {
			f.Message, f.Repair = "is paused by nodeshed, and its "+stray.Key+" names no removal; it can neither grow nor heal", "lift the pause, and take that off"
		}
		e.report(f)
	}
}

func (e *exam) leftByPolicies() {
	for _, m := range e.Cluster.Machines {
		want := policy.AnnotationsIn(e.Cluster, policy.Governing(e.Policies, e.Cluster.Key, e.Cluster.Pool(m.Pool)))
		keep := fleet.PolicyAnnotations{Hook: m.PolicyAnnotations.Hook && want.Hook, NoDrain: m.PolicyAnnotations.NoDrain && want.NoDrain}
		if keep == m.PolicyAnnotations || m.CommittedBy.UID != "" {
			continue
		}
		what := "hook, which would hold its deletion for good"
		if keep.Hook == m.PolicyAnnotations.Hook {
			what = "annotations, which turn its drain off"
		}
		e.report(Finding{Check: CheckLeftover, Object: "machine " + m.Name, Message: "no PoolPolicy asks for nodeshed's " + what, Repair: "take that off",
			repair: retryWrite(func(ctx context.Context) error {
				return e.Cluster.Driver.SetPolicyAnnotations(ctx, e.Cluster.Key, m.MachineRef, keep)
			})})
	}
}

// leftByProcesses comes before leftOnNodes, so that a drain which only slept finds out before its nodes are restored.
func (e *exam) leftByProcesses() {
	if e.Workload == nil {
		return
	}
	for _, h := range drain.Heartbeats(e.Workload) {
		if !e.owned(h.Process) {
			e.report(Finding{Check: CheckLeftover, Object: "node " + h.Node, Message: "has the heartbeat of a drain that was killed", Repair: "take that off",
				repair: retryWrite(func(ctx context.Context) error { return h.Stop(ctx, e.api) })})
		}
	}
}

func (e *exam) leftOnNodes() {
	if e.Workload == nil {
		return
	}
	for _, m := range e.Cluster.Machines {
		node := e.Workload.NodeOf(m.MachineRef)
		if node == nil || (m.Deleting && !e.final) {
			continue
		}
		by, changed := drain.CordonedBy(node)
		if !changed || e.owned(by.UID) {
			continue
		}
		f := Finding{Check: CheckLeftover, Object: "node " + node.Name, Message: "is tainted by " + ownerless(by), Repair: "take the taint off, and the cordon if it was nodeshed's",
			repair: retryWrite(func(ctx context.Context) error { return drain.Restore(ctx, e.api, node.Name, by, m.Deleting) })}
		if by.UID == "" {
			f.Message = "has nodeshed's taint, and no record of a removal"
		}
		e.report(f)
	}
}

func (e *exam) listSurged(ctx context.Context) []drain.Surged {
	if e.Workload == nil {
		return nil
	}
	surged, err := drain.ListSurged(ctx, e.api, e.Workload)
	if err != nil {
		e.report(Finding{Check: CheckUnreachable, Object: "cluster " + e.Cluster.Name, Message: err.Error() + "; its surges were not checked", Remedies: manually("run it again")})
	}
	return surged
}

func (e *exam) leftSurged(surged []drain.Surged) {
	for _, s := range surged {
		if e.owned(s.By) {
			continue
		}
		f := Finding{Check: CheckLeftover, Object: s.String(), Message: "is surged by " + ownerless(fleet.Owner{UID: s.By})}
		if e.allNamespaces || fleet.InProcess(s.By) {
			f.Repair = "take the labels off"
			if s.From != "" {
				f.Repair = fmt.Sprintf("set its %s back to %s, unless someone has scaled it since, and take the labels off", s.Field(), s.From)
			}
			f.repair = retryWrite(func(ctx context.Context) error { return drain.EndSurge(ctx, e.api, s.Scalable, s.By) })
		} else {
			f.Note, f.Message = true, "is surged by no removal of this namespace, and you may not list those of others"
		}
		e.report(f)
	}
}
