package soak

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// mishap is what happens to a write.
type mishap string

const (
	// kill and lostReply come once it has landed.
	kill      mishap = "kill"
	lostReply mishap = "lost-reply"
	// upgrade is a kill, after which today's operator takes over from a released one.
	upgrade mishap = "upgrade"
	// stall freezes the operator with the write on its way. That lands after another operator has cancelled the removal.
	stall mishap = "stall"
)

// write has a name that is the same in every trial, though the order of writes varies with timing.
type write struct {
	name string
	// cosmetic is set for an Event, or a status with only other words. The operator acts on neither.
	cosmetic bool
	// change tells a write that a restart repeats from one that is new.
	change string
	// ofRotation is set for what the rotation's own controller writes.
	ofRotation bool
}

// tripwire passes on one write at a time, and has the mishap follow those that it picks.
type tripwire struct {
	operator *replica
	cluster  string
	mishap   mishap
	picks    func(write) bool
	// A stall closes stalled, and lasts until resume is closed.
	stalled, resume chan struct{}

	kills atomic.Int32
	mu    sync.Mutex
	seen  map[string]int
	// stages has the last one of each removal and rotation, by its path.
	stages map[string]string
	sprung []string
}

func (w *tripwire) fault(r rig.Request) bool {
	if !writes(r) {
		return false
	}
	life := w.kills.Load()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kills.Load() != life {
		r.Drop() // it was sent beside the write that was the operator's last
	}
	if w.mishap == stall {
		w.stall(r)
		return true
	}
	answer := r.Send()
	if answer.Code < http.StatusMultipleChoices {
		if landed := w.name(r); w.picks(landed) {
			w.sprung = append(w.sprung, landed.name)
			diary.note(w.cluster, "%s after %s", w.mishap, landed.name)
			switch w.mishap {
			case kill:
				w.operator.signal(syscall.SIGKILL)
				w.kills.Add(1)
			case upgrade:
				w.operator.restartAs(rig.Binary("nodeshed"))
				w.kills.Add(1)
			}
			r.Drop()
		}
	}
	r.Answer(answer)
	return true
}

func (w *tripwire) stall(r rig.Request) {
	if sent := w.name(r); w.picks(sent) {
		w.sprung = append(w.sprung, sent.name)
		diary.note(w.cluster, "stall before %s", sent.name)
		w.operator.signal(syscall.SIGSTOP)
		defer w.operator.signal(syscall.SIGCONT)
		close(w.stalled)
		<-w.resume
		diary.note(w.cluster, "the stall is over")
	}
	r.Answer(r.Send())
}

func (w *tripwire) name(r rig.Request) write {
	name := r.Method + " " + resource(r)
	switch resource(r) {
	case "events":
		var event corev1.Event
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode([]byte(r.Body), nil, &event) // then it has no reason
		return write{name: name, cosmetic: true, change: event.Reason}
	case "noderemovals/status":
		var removal v1.NodeRemoval
		_ = json.Unmarshal([]byte(r.Body), &removal) // the API server has taken it
		stage := stageOf(&removal.Status)
		if name += " " + stage; stage == w.stages[r.Path] {
			return write{name: name, cosmetic: true, change: stage + removal.Status.Message}
		}
		w.stages[r.Path] = stage
	case "noderotations/status":
		var rotation v1.NodeRotation
		_ = json.Unmarshal([]byte(r.Body), &rotation) // the API server has taken it
		stage := stageOfRotation(&rotation.Status)
		if name += " " + stage; stage == w.stages[r.Path] {
			return write{name: name, cosmetic: true, change: stage + rotation.Status.Message}
		}
		w.stages[r.Path] = stage
	}
	ofRotation := strings.HasPrefix(resource(r), "noderotations") || (resource(r) == "noderemovals" && r.Method == http.MethodPost)
	if mark := rotationMarks.FindString(r.Body); r.Method == http.MethodPatch && mark != "" && !strings.Contains(r.Body, "nodeshed.io/changes") {
		name, ofRotation = name+" "+mark, true
	}
	w.seen[name]++
	return write{name: fmt.Sprintf("%s #%d", name, w.seen[name]), ofRotation: ofRotation, change: name + r.Path + versions.ReplaceAllString(r.Body, "")}
}

var (
	versions      = regexp.MustCompile(`resourceVersion"(,"value")?:"\d+"`)
	rotationMarks = regexp.MustCompile(`(grown|rotating|kept-by)\b|"cancel":true`)
)

// stageOf is all of a status that an operator goes by after a restart.
func stageOf(s *v1.NodeRemovalStatus) string {
	stage := string(s.Phase)
	with := func(holds bool, word string) {
		if holds {
			stage += " " + word
		}
	}
	with(meta.IsStatusConditionTrue(s.Conditions, v1.ConditionStopping), "stopping")
	for _, m := range s.Machines {
		with(true, string(m.State))
		with(m.Admitted && m.State.Reversible(), "admitted")
		with(m.Replacement != "", "replaced")
	}
	for _, pool := range s.Pools {
		if commit := pool.Commit; commit != nil {
			with(true, "committing")
			with(commit.Settled, "settled")
			with(commit.Gathering, "gathering")
			with(commit.Host != "", "guest")
			with(commit.Leaving, "leaving")
			with(len(commit.Guests) > 0, "host")
			with(slices.ContainsFunc(commit.Guests, func(g v1.Guest) bool { return g.Deleted }), "guest-deleted")
		}
		with(pool.Deleting, "pool-deleting")
	}
	return stage
}

func (w *tripwire) result() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sprung
}
