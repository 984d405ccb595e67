package web

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

type removalModel struct {
	*v1.NodeRemoval
	session *request.Session
	url     string
	// history is the cluster's other removals, and off why this one cannot be changed.
	history []*v1.NodeRemoval
	off     string
	// forbidden says why, for each restriction that keeps the user from an edit.
	forbidden map[v1.Restriction]string
}

func (s *server) readRemoval(ctx context.Context, r *http.Request, cached bool) (*removalModel, error) {
	namespace, name := r.PathValue("namespace"), r.PathValue("name")
	session, err := s.session(fleet.Key{Namespace: namespace, Name: s.base.Cluster}, cached)
	if err != nil {
		return nil, err
	}
	all, err := session.Removals(ctx, namespace)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(r v1.NodeRemoval) bool { return r.Name == name })
	if i < 0 {
		return nil, fleet.BadInput("namespace %s has no removal named %q; it may have expired", namespace, name)
	}
	m := &removalModel{NodeRemoval: all[i].DeepCopy(), session: session, url: removalURL(namespace, name), off: s.forbids(ctx, "patch", request.RemovalResource, namespace)}
	running, ended := byProgress(slices.DeleteFunc(all, func(r v1.NodeRemoval) bool { return r.UID == m.UID || r.Spec.Cluster != m.Spec.Cluster }))
	m.history, m.forbidden = slices.Concat(running, ended), s.forbiddenIn(ctx, session, m.NodeRemoval)
	return m, nil
}

func (s *server) removalPage(ctx context.Context, r *http.Request) (page, error) {
	m, err := s.readRemoval(ctx, r, true)
	if err != nil {
		return page{}, err
	}
	return page{title: titleOf(m.NodeRemoval), crumbs: []link{{m.Spec.Cluster, clusterURL(fleet.Key{Namespace: m.Namespace, Name: m.Spec.Cluster})}, {m.Name, m.url}},
		body: removalBody(m)}, nil
}

// unanswered reports whether no operator seems to be at work on it.
func (m *removalModel) unanswered() bool {
	return !m.Status.Phase.Finished() && m.Status.ObservedGeneration < m.Generation
}

// podsWords does not let a machine that went with its pods read as emptied.
func (m *removalModel) podsWords(machine *v1.MachineStatus) string {
	var forced int
	for _, l := range audit.Happened(&m.Status) {
		if l.Node == machine.Node && (l.Kind == v1.LossPodTakenDown || l.Kind == v1.LossBudgetOverridden) {
			forced++
		}
	}
	if forced > 0 && !machine.State.Reversible() {
		return text.Count(forced, "pod") + map[bool]string{true: " or more"}[m.Status.MoreLosses] + " forced off"
	}
	return fmt.Sprintf("%d of %s left", machine.PodsLeft, text.Count(machine.PodsTotal, "pod"))
}

// step is one state on a machine's timeline. at is zero for one still ahead.
type step struct {
	state   v1.State
	at      time.Time
	current bool
}

func (m *removalModel) timeline(machine *v1.MachineStatus) (steps []step) {
	for i, t := range machine.History {
		steps = append(steps, step{t.State, t.Time.Time, i == len(machine.History)-1 && t.State.InFlight()})
	}
	path := []v1.State{v1.StateRemoving, v1.StateCordoned, v1.StateDraining, v1.StateDetaching, v1.StateDeleting, v1.StateDeleted}
	if m.Spec.Action == v1.ActionDrain {
		path = append(path[:4], v1.StateDrained)
	}
	if machine.State.InFlight() {
		for _, state := range path[slices.Index(path, machine.State)+1:] {
			steps = append(steps, step{state: state})
		}
	}
	return steps
}
