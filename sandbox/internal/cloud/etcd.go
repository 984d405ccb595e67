package cloud

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Etcd is the membership of one cluster's etcd. It holds no data: the
// cluster's API server carries on whatever happens here.
type Etcd struct {
	ledger *Ledger

	mu        sync.Mutex
	leaveTime time.Duration
	members   []*member
	lastID    uint64
	lost      bool
}

// Member is one etcd member. One whose VM is stopped or destroyed is
// unhealthy, and still counts toward the majority that is needed.
type Member struct {
	ID      uint64
	Machine string
	Node    string
	Healthy bool
}

type member struct {
	Member
	vm *vm
	// leavesAt and pods are set when the member starts to leave.
	leavesAt time.Time
	pods     []string
}

// SetLeaveTime sets how long members take to leave from now on.
func (e *Etcd) SetLeaveTime(d time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leaveTime = d
}

// Members returns the members, oldest first, and whether they have quorum.
func (e *Etcd) Members() (members []Member, quorum bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range e.members {
		members = append(members, m.Member)
	}
	return members, e.census().quorum()
}

// Leave starts or finishes the removal of a machine's member. It returns how
// long to wait before the next call, or 0 once the machine has no member.
func (e *Etcd) Leave(ctx context.Context, machine string) (time.Duration, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := slices.IndexFunc(e.members, func(m *member) bool { return m.Machine == machine })
	if i < 0 {
		return 0, nil
	}
	m := e.members[i]
	if m.leavesAt.IsZero() {
		var err error
		if m.pods, err = m.vm.runningPods(ctx); err != nil {
			return 0, err
		}
		if err := e.record(MemberLeaving, m); err != nil {
			return 0, err
		}
		m.leavesAt = time.Now().Add(e.leaveTime)
	}
	if wait := time.Until(m.leavesAt); wait > 0 {
		return wait, nil
	}
	e.members = slices.Delete(e.members, i, i+1)
	return 0, errors.Join(e.record(MemberLeft, m), e.judge(m))
}

func (e *Etcd) join(v *vm) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.memberOn(v) != nil {
		return
	}
	e.lastID++
	e.members = append(e.members, &member{Member: Member{ID: e.lastID, Machine: v.machine, Node: v.node, Healthy: true}, vm: v})
	e.lost = e.lost && !e.census().quorum()
}

// fail makes the VM's member, if it has one, unhealthy for good.
func (e *Etcd) fail(v *vm) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := e.memberOn(v)
	if m == nil {
		return nil
	}
	m.Healthy = false
	return e.judge(m)
}

func (e *Etcd) memberOn(v *vm) *member {
	for _, m := range e.members {
		if m.vm == v {
			return m
		}
	}
	return nil
}

// judge records each loss of quorum once, against the member that caused it.
func (e *Etcd) judge(cause *member) error {
	was := e.lost
	e.lost = !e.census().quorum()
	if e.lost && !was {
		return e.record(QuorumLost, cause)
	}
	return nil
}

func (e *Etcd) record(event string, m *member) error {
	entry := m.vm.entry(event)
	entry.Pods, entry.Etcd = m.pods, new(e.census())
	return e.ledger.record(entry)
}

func (e *Etcd) census() Census {
	c := Census{Members: len(e.members)}
	for _, m := range e.members {
		if m.Healthy {
			c.Healthy++
		}
	}
	return c
}

func (c Census) quorum() bool { return c.Healthy > c.Members/2 }
