package audit

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Outcome is what a search can ask of how a record ended.
type Outcome string

// OutcomeForced matches whatever waived a guard or went past a protection, however it ended.
const OutcomeForced Outcome = "forced"

// Outcomes lists what a search takes.
func Outcomes() []Outcome {
	return []Outcome{"succeeded", "refused", "cancelled", "failed", "running", OutcomeForced}
}

// Search narrows the history. What is empty matches all, and letter case does not matter.
type Search struct {
	Cluster string
	// Node is a part of the name of a node, a machine or a pool, and Person a part of the name of whoever asked or edited.
	Node, Person string
	Outcomes     []Outcome
	// Since and Until keep the records that ran at some time between them.
	Since, Until time.Time
}

// Find returns the entries that match, the newest first. It reuses their slice.
func (s Search) Find(entries []Entry) []Entry {
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return !s.matches(&e) })
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(b.Created.Compare(a.Created), b.Finished.Compare(a.Finished), cmp.Compare(a.Name, b.Name))
	})
	return entries
}

func (s Search) matches(e *Entry) bool {
	has := func(part string, lists ...[]string) bool {
		return part == "" || slices.ContainsFunc(slices.Concat(lists...), func(name string) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(part)) })
	}
	people := []string{e.RequestedBy}
	for _, edit := range e.Edits {
		people = append(people, edit.By...)
	}
	ended := func(o Outcome) bool {
		return strings.EqualFold(string(o), string(e.Outcome)) || (o == OutcomeForced && e.Forced) || (o == "running" && e.Outcome == v1.PhasePending)
	}
	switch {
	// A policy without a cluster is for each.
	case s.Cluster != "" && e.Cluster != "" && !strings.EqualFold(s.Cluster, e.Cluster),
		!s.Since.IsZero() && !e.Finished.IsZero() && e.Finished.Before(s.Since),
		!s.Until.IsZero() && !e.Created.Before(s.Until),
		len(s.Outcomes) > 0 && !slices.ContainsFunc(s.Outcomes, ended):
		return false
	}
	return has(s.Node, e.Nodes, e.Machines, e.Pools) && has(s.Person, people)
}

// WriteCSV writes a row for each entry. No cell is taken for a formula.
func WriteCSV(w io.Writer, entries []Entry) error {
	stamp := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	out := csv.NewWriter(w)
	// Flush reports an error of any write.
	_ = out.Write(strings.Fields("created finished kind namespace name cluster action pools nodes requestedBy reason outcome forced waived losses edits message"))
	for i := range entries {
		e := &entries[i]
		var losses, edits []string
		for _, l := range e.Losses {
			losses = append(losses, LossLine(l))
		}
		if e.MoreLosses {
			losses = append(losses, "and more")
		}
		for _, edit := range e.Edits {
			edits = append(edits, stamp(edit.Time.Time)+" "+EditWords(edit))
		}
		row := []string{stamp(e.Created), stamp(e.Finished), e.Kind, e.Namespace, e.Name, e.Cluster, e.Action, strings.Join(e.Pools, " "), strings.Join(e.Nodes, " "),
			e.RequestedBy, e.Reason, string(e.Outcome), strconv.FormatBool(e.Forced), text.Join(e.Waived), strings.Join(losses, "; "), strings.Join(edits, "; "), e.Message}
		for j := range row {
			row[j] = text.Cell(row[j])
		}
		_ = out.Write(row)
	}
	out.Flush()
	return out.Error()
}
