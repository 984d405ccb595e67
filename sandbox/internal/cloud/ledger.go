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
}

// Casualties is the state that a VM was in when it was destroyed.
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

func (l *Ledger) record(event string, v *vm, casualties Casualties) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := Entry{Time: time.Now(), Event: event, Cluster: v.cluster, Pool: v.spec.Pool,
		Machine: v.machine, Node: v.node, ProviderID: v.providerID, Casualties: casualties}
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
