package cloud

import (
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"
)

// The things that can happen to a VM.
const (
	Created   = "created"
	Stopped   = "stopped"
	Destroyed = "destroyed"
)

// The things that can happen to a cluster's etcd. The entry names the VM that caused it.
const (
	MemberLeaving = "member-leaving"
	MemberLeft    = "member-left"
	QuorumLost    = "quorum-lost"
)

// Entry is one line of the ledger.
type Entry struct {
	Time       time.Time `json:"time"`
	Event      string    `json:"event"`
	Cluster    string    `json:"cluster"`
	Pool       string    `json:"pool"`
	Machine    string    `json:"machine"`
	Node       string    `json:"node,omitempty"`
	ProviderID string    `json:"providerID"`
	Casualties
	// Etcd is the membership after one of etcd's events.
	Etcd *Census `json:"etcd,omitempty"`
}

// Census counts a cluster's etcd members.
type Census struct {
	Members int `json:"members"`
	Healthy int `json:"healthy"`
}

func (v *vm) entry(event string) Entry {
	return Entry{Event: event, Cluster: v.cluster, Pool: v.spec.Pool, Machine: v.machine, Node: v.node, ProviderID: v.providerID}
}

// Casualties is the state that a VM was in when it was destroyed.
// An entry for an etcd member has the pods alone, as of when it began to leave.
type Casualties struct {
	// Pods were still running, DaemonSet and mirror pods aside.
	Pods []string `json:"pods,omitempty"`
	// Volumes were still attached.
	Volumes []string `json:"volumes,omitempty"`
	// NodeWentFirst means that the Node was deleted while the VM ran.
	NodeWentFirst bool `json:"nodeWentFirst,omitempty"`
}

// Ledger records what happens to every VM. Tests judge by it.
type Ledger struct {
	mu      sync.Mutex
	file    *json.Encoder
	entries []Entry
}

// NewLedger returns a ledger that also writes each entry to w, as a line of JSON.
func NewLedger(w io.Writer) *Ledger { return &Ledger{file: json.NewEncoder(w)} }

func (l *Ledger) record(e Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time = time.Now()
	if err := l.file.Encode(e); err != nil {
		return err
	}
	l.entries = append(l.entries, e)
	return nil
}

// Entries returns the ledger, oldest entry first.
func (l *Ledger) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}
