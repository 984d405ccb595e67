package audit

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

const mostEdits = 50

// Signers are the authors of some generations of a spec.
type Signers struct {
	Authors v1.Authors
	// Unsigned is set if one of those generations has none.
	Unsigned bool
}

// SignersOf returns the authors of the generations after one, up to and including another.
func SignersOf(authors v1.Authors, after, upTo int64) (s Signers) {
	for generation := upTo; generation > after; generation-- {
		i := slices.IndexFunc(authors, func(a v1.Author) bool { return a.Generation == generation })
		if i < 0 {
			s.Unsigned = true
		} else {
			s.Authors = slices.Insert(s.Authors, 0, authors[i])
		}
	}
	return s
}

func (s Signers) users() (users []string) {
	for _, a := range s.Authors {
		if user := text.Clip(a.User, 253); !slices.Contains(users, user) {
			users = append(users, user)
		}
	}
	return users
}

// Begin records the terms on which a request is accepted.
func Begin(trail *v1.Trail, generation int64, terms v1.Terms, made *v1.Plan) {
	trail.InForce = &v1.InForce{Generation: generation, Terms: Encode(terms)}
	waive(trail, made.Waived)
	// These are waits and no refusals, so no plan lists them.
	waive(trail, slices.DeleteFunc(slices.Clone(terms.Allow), func(g v1.Guard) bool { return g != v1.GuardChecks && g != v1.GuardNodeBudget }))
}

// EditedEarly records the writes to a request before its acceptance, or before an end that came first. Only its last terms are known.
func EditedEarly(trail *v1.Trail, generation int64, terms v1.Terms, authors v1.Authors, now time.Time) {
	e := &Edit{Signers: SignersOf(authors, 1, generation), generation: generation, changes: Changes("", Encode(terms))}
	if terms.Cancel {
		e.changes = []string{"cancel=true"}
	}
	if generation > 1 && trail.InForce == nil && !e.Empty() {
		e.note(trail, "", now)
	}
}

func waive(trail *v1.Trail, guards []v1.Guard) {
	for _, g := range guards {
		if !slices.Contains(trail.Waived, g) {
			trail.Waived = append(trail.Waived, g)
		}
	}
}

// Edit is the difference between the terms in force and those of the spec. It may stem from several writes.
type Edit struct {
	Before, After v1.Terms
	Signers       Signers

	generation int64
	changes    []string
}

// Unreviewed returns the edit of a running request that is not yet in force, if there is one.
// observed is the generation that its status answers, and made the plan that it was accepted on.
func Unreviewed(trail *v1.Trail, made *v1.Plan, generation, observed int64, terms v1.Terms, authors v1.Authors) *Edit {
	// An older operator has accepted it. If it has been edited since, all its settings count as new.
	if trail.InForce == nil {
		known := terms
		if generation > observed {
			known.Drain, known.Allow, known.Cancel = v1.DrainSettings{}, nil, false
		}
		Begin(trail, observed, known, cmp.Or(made, &v1.Plan{}))
	}
	if generation <= trail.InForce.Generation {
		return nil
	}
	e := &Edit{After: terms, Signers: SignersOf(authors, trail.InForce.Generation, generation), generation: generation, changes: Changes(trail.InForce.Terms, Encode(terms))}
	_ = json.Unmarshal([]byte(trail.InForce.Terms), &e.Before) // Encode wrote it
	return e
}

// Empty reports whether it changes no term, as after a refused edit has been taken back.
func (e *Edit) Empty() bool { return len(e.changes) == 0 }

// Permit puts the edit in force. It returns the entry in words, or nothing for an empty edit.
func (e *Edit) Permit(trail *v1.Trail, now time.Time) string {
	trail.InForce = &v1.InForce{Generation: e.generation, Terms: Encode(e.After)}
	if e.Empty() {
		return ""
	}
	waive(trail, slices.DeleteFunc(slices.Clone(e.After.Allow), func(g v1.Guard) bool { return slices.Contains(e.Before.Allow, g) }))
	for _, p := range e.Before.Protect {
		if !slices.Contains(e.After.Protect, p) {
			waive(trail, []v1.Guard{p.Guard()})
		}
	}
	return e.note(trail, "", now)
}

// Refuse returns the entry in words, or nothing if the refusal is on record already.
func (e *Edit) Refuse(trail *v1.Trail, why string, now time.Time) string {
	if e.Refused(trail) {
		return ""
	}
	return e.note(trail, text.Clip(why, 500), now)
}

// Refused reports whether the edit's refusal is on record.
func (e *Edit) Refused(trail *v1.Trail) bool {
	return slices.ContainsFunc(trail.Edits, func(have v1.Edit) bool { return have.Generation == e.generation && have.Refused != "" })
}

func (e *Edit) note(trail *v1.Trail, refused string, now time.Time) string {
	entry := v1.Edit{By: e.Signers.users(), Time: metav1.NewTime(now).Rfc3339Copy(), Generation: e.generation, Changes: e.changes, Refused: refused}
	trail.Edits = append(trail.Edits, entry)
	if len(trail.Edits) > mostEdits {
		trail.Edits = slices.Delete(trail.Edits, mostEdits/2, mostEdits/2+1)
	}
	return EditWords(entry)
}

// Unknown stands for an author whom nothing has recorded.
const Unknown = "someone unknown"

// EditWords says who changed what.
func EditWords(e v1.Edit) string {
	who, what := cmp.Or(strings.Join(e.By, " and "), Unknown), strings.Join(e.Changes, ", ")
	switch {
	case e.Refused != "":
		return who + " tried to set " + what + ", which was refused: " + e.Refused
	case what == "cancel=true":
		return who + " cancelled it"
	case what == "paused=true":
		return who + " paused it"
	}
	return who + " set " + what
}

// TooLate returns the message of a finished request that has been edited since.
func TooLate(message, kind string) string {
	advice := "; an edit changes nothing now, so create a new " + kind
	return strings.TrimSuffix(message, advice) + advice
}
