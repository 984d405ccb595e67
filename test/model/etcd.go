package model

import (
	"time"

	"github.com/nodeshed/nodeshed/test/record"
)

// noticedWithin is how long a death may take to reach the operator. Nobody could act on one sooner.
const noticedWithin = 2 * time.Second

// letDeathsShow allows for a deletionTimestamp that is rounded down.
func (w *world) letDeathsShow() { w.run(noticedWithin + time.Second) }

const controlPlaneLabel = "cluster.x-k8s.io/control-plane"

func runsEtcd(m *resource) bool {
	_, kubeadm := m.Labels[controlPlaneLabel]
	return kubeadm || m.Labels[etcdRole] != ""
}

type census struct{ all, up int }

func (c census) quorate() bool { return 2*c.up > c.all }

// upAsOf reports whether a VM serves, or nobody who acted at some time could know that it does not.
func (v *vm) upAsOf(then time.Time) bool {
	return v.serving() || (v != nil && v.joined && !v.destroyed && v.stoppedAt.Add(noticedWithin).After(then))
}

func (w *world) etcdAsOf(then time.Time) (c census) {
	for _, v := range w.vms {
		if v.member {
			c.all++
			if v.upAsOf(then) {
				c.up++
			}
		}
	}
	return c
}

// keepingQuorum enters a loss of quorum in the ledger, if a change that was asked for at some time causes one.
func (w *world) keepingQuorum(v *vm, asked time.Time, change func()) {
	before := w.etcdAsOf(asked)
	change()
	if before.quorate() && !w.etcdAsOf(asked).quorate() {
		w.enter(record.Entry{Event: "quorum-lost"}, v)
	}
}

// leaveEtcd starts to take a deleting machine's member out, and reports whether it is out.
func (w *world) leaveEtcd(m *resource) bool {
	v := w.vms[m.Name]
	if v == nil {
		return true
	}
	if v.member && !v.leaving {
		w.enter(record.Entry{Event: "member-leaving"}, v)
		w.slowly(w.teardown, func() {
			w.keepingQuorum(v, m.DeletionTimestamp.Time, func() { v.member = false })
			w.changed(v)
		})
	}
	v.leaving = true
	return !v.member
}
