package request

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/retry"
)

// Refused is a guard's refusal, as an error.
type Refused struct{ v1.Refusal }

func (r *Refused) Error() string { return fmt.Sprintf("refused by %s: %s", r.Guard, r.Message) }

func refused(guard v1.Guard, message string) error {
	return &Refused{v1.Refusal{Guard: guard, Message: message}}
}

// PodsUnchecked means that neither the user nor the operator could read the workload cluster.
type PodsUnchecked struct{ Cause error }

func (e *PodsUnchecked) Error() string { return "pods not checked: " + e.Cause.Error() }

func (e *PodsUnchecked) Unwrap() error { return e.Cause }

// Denied means that an admission policy or a webhook does not let the request be recorded.
type Denied struct{ Quote string }

func (e *Denied) Error() string {
	return "the cluster's admission control denies the request: " + e.Quote
}

// CheckPlan returns a *Refused, a *Denied or a *PodsUnchecked if the plan cannot go ahead. It needs nothing installed.
func (d *Draft) CheckPlan() error {
	switch {
	case len(d.Plan.Refusals) > 0:
		return &Refused{d.Plan.Refusals[0]}
	case d.denied != nil:
		return d.denied
	case d.unchecked != nil:
		return &PodsUnchecked{d.unchecked}
	}
	return nil
}

// Check says why the draft cannot be submitted: install.ErrMissing, or what CheckPlan returns.
func (d *Draft) Check() error {
	// Installing would not help where the machine cannot be deleted at all.
	hopeless := len(d.Plan.Refusals) > 0 && d.Plan.Cluster == fleet.OwnCluster
	if d.Growth == nil && !d.installed && !d.RunsHere() && !hopeless {
		return install.ErrMissing
	}
	return d.CheckPlan()
}

// NameToType is what must be typed to confirm a change that could cost a pool, a control plane,
// a volume, or pods that the plan cannot see. It is empty if a plain yes will do.
func (d *Draft) NameToType() string {
	p := d.Plan
	risky := func(m v1.PlannedMachine) bool { return fleet.IsControlPlaneOrEtcd(m.Roles) || m.NodeMissing }
	switch {
	case p.Action == v1.ActionDeletePool && len(p.Pools) > 0:
		return p.Pools[0].Name
	case len(p.LostVolumes) > 0, p.Action.Deletes() && slices.ContainsFunc(p.Machines, risky):
		return p.Cluster
	}
	return ""
}

// NameMatches reports whether an answer is the name that had to be typed.
func NameMatches(answer, name string) bool { return strings.EqualFold(strings.TrimSpace(answer), name) }

// Confirmed is a draft that has passed Check, and that the user has agreed to. Only Confirm makes one.
type Confirmed struct{ draft *Draft }

// Confirm checks the draft, and only then has the front end ask. An error from ask means no.
func (d *Draft) Confirm(ask func() error) (*Confirmed, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	if err := ask(); err != nil {
		return nil, err
	}
	return &Confirmed{d}, nil
}

// Submit carries out any draft but a rotation's. A growth is one write, and returns no removal.
//
// A removal is recorded, and returned once an operator has accepted or refused it. onWait is given
// the reason for any long wait. A request that no operator takes up is withdrawn, so that it cannot
// fire days later. With any other error, the removal is returned too if it stands.
func (s *Session) Submit(ctx context.Context, c *Confirmed, onWait func(reason string)) (*v1.NodeRemoval, error) {
	if g := c.draft.Growth; g != nil {
		// A conflict is a controller's unrelated write. Resize itself fails if the size has changed.
		err := retry.OnConflict(func() error { return g.cluster.Driver.Resize(ctx, g.cluster.Key, g.Pool, g.Pool.Desired+g.By) })
		if err == nil {
			s.note(ctx, audit.Growth(g.cluster.Key, g.Pool, g.By, g.reason))
		}
		return nil, err
	}
	if c.draft.RunsHere() {
		return nil, install.ErrMissing
	}
	return record(ctx, s, removals, c.draft.Removal.DeepCopy(), onWait)
}
