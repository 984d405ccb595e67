package audit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// mostNotices leaves room for the ending, and keeps one request from flooding a channel.
const mostNotices = 30

const quietFor = 10 * time.Minute

// Notices puts a record's messages in its status. They are then saved in the same write as what they tell of, and outlast a restart.
type Notices struct {
	// BlockedAfter keeps the waits of a healthy drain out of them.
	BlockedAfter time.Duration
}

type outbox struct {
	*v1.Trail
	uid    types.UID
	now    time.Time
	wakeAt time.Time
}

// add leaves out a notice whose event, cause and key it has had.
func (o *outbox) add(event v1.NoticeEvent, cause, key string, nodes []string, message, remedy string) {
	sum := sha256.Sum256(fmt.Append(nil, o.uid, event, cause, key))
	id := fmt.Sprintf("%x", sum[:8])
	if slices.ContainsFunc(o.Notices, func(n v1.Notice) bool { return n.ID == id }) || (event != v1.NoticeEnded && len(o.Notices) >= mostNotices) {
		return
	}
	o.Notices = append(slices.Clip(o.Notices), v1.Notice{ID: id, Event: event, Time: metav1.NewTime(o.now).Rfc3339Copy(), Nodes: nodes[:min(len(nodes), 10)],
		Cause: cause, Message: text.Clip(message, 1024), Remedy: text.Clip(remedy, 1024)})
}

func (n Notices) blocked(o *outbox, b v1.Blocker, key string, nodes []string) {
	if due := b.Since.Add(n.BlockedAfter); o.now.Before(due) {
		if o.wakeAt.IsZero() || due.Before(o.wakeAt) {
			o.wakeAt = due
		}
		return
	}
	message := strings.TrimPrefix(text.List(b.Pods)+": "+b.Message, ": ")
	o.add(v1.NoticeBlocked, string(b.Cause), b.Object+key, nodes, message, b.Remedy)
	// The same thing can hold many nodes. Each further one gets a message only once the channel has been quiet.
	if len(nodes) > 0 && !slices.ContainsFunc(o.Notices, func(n v1.Notice) bool {
		return n.Event == v1.NoticeBlocked && n.Cause == string(b.Cause) && (slices.Contains(n.Nodes, nodes[0]) || o.now.Sub(n.Time.Time) < quietFor)
	}) {
		o.add(v1.NoticeBlocked, string(b.Cause), b.Object+key+nodes[0], nodes, message, b.Remedy)
	}
}

func (o *outbox) waivedAndEnded(e Entry) {
	look := fmt.Sprintf("nodeshed status %s -n %s", e.Name, e.Namespace)
	for _, guard := range e.Waived {
		o.add(v1.NoticeForced, "Waived", string(guard), e.Nodes, "the guard "+string(guard)+" is waived", strings.Replace(look, "status", "cancel", 1)+" stops it")
	}
	switch {
	case e.Outcome == v1.PhaseSucceeded:
		o.add(v1.NoticeEnded, string(e.Outcome), "", e.Nodes, e.Message, "")
	case e.Outcome.Finished():
		o.add(v1.NoticeEnded, string(e.Outcome), "", e.Nodes, e.Message, "see "+look+", and ask again if it is still wanted")
	}
}

// OfRemoval adds what is due, and returns when more may be. A rotation speaks for its removals, apart from what they force.
func (n Notices) OfRemoval(r *v1.NodeRemoval, now time.Time) (wakeAt time.Time) {
	if r.Spec.DryRun {
		return wakeAt
	}
	o, e := &outbox{Trail: &r.Status.Trail, uid: r.UID, now: now}, OfRemoval(r)
	for _, k := range lossKinds {
		losses := slices.DeleteFunc(slices.Clone(e.Losses), func(l v1.Loss) bool { return l.Kind != k.kind || !Forces(l) })
		var nodes []string
		for _, l := range losses {
			nodes = append(nodes, l.Node)
		}
		if slices.Sort(nodes); len(nodes) > 0 {
			nodes = slices.Compact(nodes)
			o.add(v1.NoticeForced, string(k.kind), fmt.Sprint(nodes), nodes, LossWords(losses)[0],
				fmt.Sprintf("that cannot be undone; see nodeshed status %s -n %s, and look at those workloads", r.Name, r.Namespace))
		}
	}
	if e.Rotation != "" {
		return wakeAt
	}
	for _, m := range r.Status.Machines {
		for _, b := range m.Blockers {
			n.blocked(o, b, "", []string{fleet.DisplayName(m.MachineRef)})
		}
	}
	o.waivedAndEnded(e)
	return o.wakeAt
}

// OfRotation is OfRemoval for a rotation, each of whose batches can block anew.
func (n Notices) OfRotation(r *v1.NodeRotation, now time.Time) (wakeAt time.Time) {
	if r.Spec.DryRun {
		return wakeAt
	}
	o, e := &outbox{Trail: &r.Status.Trail, uid: r.UID, now: now}, OfRotation(r)
	var batch []string
	for _, m := range r.Status.Machines {
		if m.State == v1.RotationWaiting || m.State == v1.RotationRemoving {
			batch = append(batch, fleet.DisplayName(m.MachineRef))
		}
	}
	if len(batch) == 0 {
		batch = e.Nodes
	}
	for _, b := range r.Status.Blockers {
		n.blocked(o, b, fmt.Sprint(" ", cmp.Or(r.Status.Batches, 1)), batch)
	}
	o.waivedAndEnded(e)
	return o.wakeAt
}
