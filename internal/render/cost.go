package render

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Cost says in one sentence what a plan takes down or loses. It is empty if there is nothing.
func Cost(p *v1.Plan) string {
	var parts []string
	if len(p.Downtime) > 0 {
		parts = append(parts, "takes down "+few(p.Downtime, p.MoreDowntime))
	}
	if len(p.LostVolumes) > 0 {
		var names []string
		for _, v := range p.LostVolumes {
			names = append(names, fmt.Sprintf("volume %s (claim %s)", v.Name, v.Claim))
		}
		parts = append(parts, "destroys "+few(names, p.MoreLostVolumes))
	}
	if p.PodsLosingData > 0 {
		parts = append(parts, "deletes the local data of "+text.Count(p.PodsLosingData, "pod"))
	}
	if unseen := Unseen(p); len(unseen) > 0 && p.Action.Deletes() {
		parts = append(parts, "stops whatever still runs on "+few(unseen, 0))
	}
	if len(parts) == 0 {
		return ""
	}
	return "This " + strings.Join(parts, "; it ") + "."
}

// Cost writes what a plan takes down or loses, if anything.
func (s *Screen) Cost(p *v1.Plan) {
	if cost := Cost(p); cost != "" {
		s.print(s.hang("", s.paint(red, cost))...)
	}
}

// few names the first two, since the plan above has them all.
func few(names []string, more int32) string {
	const most = 2
	if rest := max(len(names)-most, 0) + int(more); rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:min(len(names), most)], ", "), rest)
	}
	return strings.Join(names, " and ")
}

// Unseen names the machines whose Node is gone.
func Unseen(p *v1.Plan) (nodes []string) {
	for _, m := range p.Machines {
		if m.NodeMissing {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// Protections words them as --protect takes them.
func Protections(on []v1.Protection) string {
	var names []string
	for _, p := range on {
		names = append(names, string(p.Guard()))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

func (s *Screen) volumeRows(p *v1.Plan) (rows [][]string) {
	for _, v := range p.LostVolumes {
		rows = append(rows, []string{s.paint(plain, v.Name), s.paint(plain, "claim "+v.Claim), s.paint(plain, "only on "+v.Node)})
	}
	if p.MoreLostVolumes > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d more", p.MoreLostVolumes), "", ""})
	}
	return rows
}
