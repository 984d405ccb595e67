package request

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Stakes are what a person agrees to in a plan, each in words under a short hash.
type Stakes map[string]string

// Stakes returns the machines and their settings, the downtime and losses, what each waiver covers, and the size that a pool grows from.
func (d *Draft) Stakes() Stakes {
	p, stakes := d.Plan, Stakes{}
	add := func(words string, identity ...string) {
		if len(identity) == 0 {
			identity = []string{words}
		}
		sum := sha256.Sum256(fmt.Append(nil, p.Action, identity))
		stakes[fmt.Sprintf("%x", sum[:6])] = words
	}
	if g := d.Growth; g != nil {
		add(fmt.Sprintf("pool %s grows from %d to %d", g.Pool.Name, g.Pool.Desired, g.Pool.Desired+g.By))
	}
	for _, m := range p.Machines {
		add("it takes "+fleet.DisplayName(m.MachineRef)+" with other settings than were shown", fmt.Sprint(m.UID, m.Settings, m.DeletedFirst))
		if m.NodeMissing {
			add("it stops whatever still runs on " + m.Node + ", whose Node is gone")
		}
	}
	if p.Rotation != nil {
		for _, pace := range p.Rotation.Pools {
			add("pool "+pace.Name+" goes at another pace", fmt.Sprint(pace.Name, pace.Extra, pace.MaxUnavailable, pace.Windows))
		}
	}
	for _, name := range p.Downtime {
		add("it takes down " + name)
	}
	for _, v := range p.LostVolumes {
		add("it destroys volume " + v.Name)
	}
	for _, w := range p.Workloads {
		name := w.Kind + " " + w.Namespace + "/" + w.Name
		switch w.Verdict {
		case v1.VerdictForced:
			add("it forces off " + name)
		case v1.VerdictUnschedulable:
			add(name + " has nowhere to go")
		}
		if w.Loses || w.Verdict == v1.VerdictLost {
			add("it loses " + name + ", or its local data")
		}
	}
	for _, w := range p.AllWarnings() {
		switch {
		case w.Kind == v1.WarningWaived:
			add(w.Message, string(w.Guard), w.Fingerprint)
		case w.Kind == v1.WarningBudgetOverridden, w.Kind == "" && len(p.Waived) > 0: // an older operator's warning may be a waiver
			add(w.Message)
		}
	}
	return stakes
}

// Keys returns the hashes, in order.
func (s Stakes) Keys() []string { return slices.Sorted(maps.Keys(s)) }

// Beyond returns, in words, the stakes that are not among those that were shown.
func (s Stakes) Beyond(shown []string) (added []string) {
	rest := maps.Clone(s)
	for _, key := range shown {
		delete(rest, key)
	}
	return slices.Sorted(maps.Values(rest))
}

// Fingerprint hashes the stakes. A front end that drafts again before it submits compares the two.
func (d *Draft) Fingerprint() string {
	sum := sha256.Sum256(fmt.Append(nil, d.Plan.Action, d.Stakes().Keys()))
	return fmt.Sprintf("%x", sum[:12])
}

// Changed means that more is at stake than in the plan that was confirmed.
type Changed struct {
	Added []string
	Now   *Draft
}

func (c *Changed) Error() string {
	return "things have changed since this plan was shown: " + strings.Join(c.Added[:min(len(c.Added), 5)], "; ") +
		map[bool]string{true: "; and " + text.Count(len(c.Added)-5, "other")}[len(c.Added) > 5]
}

// CheckUnchanged plans a draft again, for the same machines, and returns a *Changed if more is at stake now.
func (s *Session) CheckUnchanged(ctx context.Context, d *Draft) error {
	if d.Growth != nil {
		return nil // its one write fails if the size has changed
	}
	key := fleet.Key{Namespace: d.Plan.Namespace, Name: d.Plan.Cluster}
	now, err := s.Within(key).redraft(ctx, key, d)
	if err != nil {
		return fmt.Errorf("planning once more before the start: %w; nothing was changed", err)
	}
	if added := now.Stakes().Beyond(d.Stakes().Keys()); len(added) > 0 {
		return &Changed{added, now}
	}
	if now.unchecked != nil {
		return &PodsUnchecked{now.unchecked}
	}
	return nil
}

func (s *Session) redraft(ctx context.Context, key fleet.Key, d *Draft) (*Draft, error) {
	c, err := s.Fleet.Cluster(ctx, key, false)
	switch {
	case err != nil:
		return nil, err
	case c == nil:
		return nil, fmt.Errorf("cluster %s is gone", key)
	case d.Rotation != nil:
		return s.DraftRotation(ctx, c, d.Rotation.Spec)
	}
	sel := &Selection{Cluster: c}
	var uids []types.UID
	for _, m := range d.Plan.Machines {
		uids = append(uids, m.UID)
	}
	// An empty pool has none.
	if len(uids) > 0 {
		if sel, err = ByUID(c, uids); err != nil {
			return nil, err
		}
	}
	return s.Draft(ctx, sel, d.Removal.Spec)
}
