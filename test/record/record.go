// Package record has the lines of a ledger of VMs and of an audit log, which the sandbox and the model both keep.
package record

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// Entry is a line of the ledger.
type Entry struct {
	Time                                time.Time
	Event, Cluster, Pool, Machine, Node string
	Pods, Volumes                       []string
	NodeWentFirst                       bool
}

// Write is a line of an audit log.
type Write struct {
	Verb, UserAgent, RequestURI string
	ObjectRef                   struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus              struct{ Code int }
	Time                        time.Time `json:"requestReceivedTimestamp"`
}

// Ours reports whether nodeshed made the write.
func (w Write) Ours() bool { return w.UserAgent == "nodeshed" }

// Changes reports whether it is neither a read nor a rehearsal.
func (w Write) Changes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, w.Verb) && !Rehearses(w.Verb, w.RequestURI)
}

// Rehearses reports whether a request is the dry run of a patch. That is no write, so faults and audits leave it out.
func Rehearses(verb, address string) bool {
	return strings.EqualFold(verb, http.MethodPatch) && strings.Contains(address, "dryRun=All")
}
