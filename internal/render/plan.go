package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

var verdicts = map[v1.Verdict]struct {
	word  string
	style ansi.Style
}{
	v1.VerdictMoves:   {"moves", green},
	v1.VerdictStays:   {"stays", faint},
	v1.VerdictLost:    {"is lost", amber},
	v1.VerdictWaits:   {"waits", cyan},
	v1.VerdictBlocked: {"is blocked", red},
	v1.VerdictNever:   {"can never be evicted", red},

	v1.VerdictGoesDown:      {"goes down", red},
	v1.VerdictUnschedulable: {"has nowhere to go", red},
	v1.VerdictOperatorMoves: {"its operator moves it", cyan},
	v1.VerdictForced:        {"is forced off", amber},
	v1.VerdictUnknown:       {"cannot be foreseen", amber},
}

// Verdict words what happens to a pod.
func Verdict(v v1.Verdict) string { return cmp.Or(verdicts[v].word, string(v)) }

// Plan writes a plan. why may explain the choice of each machine, by its name.
func (s *Screen) Plan(p *v1.Plan, why map[string]string) {
	s.print(s.hang("", s.paint(bold, Headline(p)))...)
	s.section(bold, "Machines", s.machineRows(p, why))

	var pools [][]string
	for _, pool := range p.Pools {
		size := fmt.Sprintf("%d → %d", pool.Before, pool.After)
		if p.Action == v1.ActionDeletePool {
			size += ", then deleted"
		}
		if p.Rotation != nil {
			if i := slices.IndexFunc(p.Rotation.Pools, func(pace v1.PlannedPace) bool { return pace.Name == pool.Name }); i >= 0 {
				size += ", " + Pace(p.Rotation.Pools[i])
			}
		}
		pools = append(pools, []string{s.paint(plain, pool.Name), size})
	}
	s.section(bold, "Pools", pools)
	if e := p.Etcd; e != nil && e.MembersAfter > 0 {
		s.section(bold, "etcd", [][]string{{Quorum(e)}})
	}
	if len(p.Machines) > 0 {
		s.section(bold, "Drain", s.settingRows(p))
		s.section(bold, "Pods", s.workloadRows(p))
	}

	s.section(red, "Volumes destroyed", s.volumeRows(p))

	var warnings, refusals [][]string
	for _, w := range p.Warnings {
		warnings = append(warnings, []string{"!", s.paint(plain, w)})
	}
	for _, r := range p.Refusals {
		if r.Waivable && !slices.Contains(p.Forbidden, v1.RestrictWaiveGuards) {
			r.Message += "; or waive it with --allow " + string(r.Guard)
		}
		refusals = append(refusals, []string{s.paint(red, string(r.Guard)), s.paint(plain, r.Message)})
	}
	s.section(amber, "Warnings", warnings)
	s.section(red, "Refused", refusals)
	if forbidden := Forbidden(p); forbidden != "" {
		s.section(amber, "Restricted", [][]string{{forbidden}})
	}
}

// Headline says in one line what a plan does.
func Headline(p *v1.Plan) string {
	machines, cluster := text.Count(len(p.Machines), "machine"), fmt.Sprintf("cluster %s/%s", p.Namespace, p.Cluster)
	switch {
	case p.Rotation != nil && len(p.Machines) > 1:
		return fmt.Sprintf("Rotate %s of %s, in %s", machines, cluster, batches(p.Machines[len(p.Machines)-1].Batch))
	case p.Rotation != nil:
		return fmt.Sprintf("Rotate %s of %s", machines, cluster)
	case p.Action == v1.ActionRemove:
		return fmt.Sprintf("Remove %s from %s, for good", machines, cluster)
	case p.Action == v1.ActionReplace:
		return fmt.Sprintf("Replace %s of %s with new ones", machines, cluster)
	case p.Action == v1.ActionDeletePool && len(p.Pools) > 0:
		return fmt.Sprintf("Delete pool %s and its %s from %s", p.Pools[0].Name, machines, cluster)
	case p.Action == "":
		return "Add machines to " + cluster
	}
	return fmt.Sprintf("%s %s of %s", p.Action, machines, cluster)
}

func batches(n int32) string {
	if n == 1 {
		return "1 batch"
	}
	return fmt.Sprintf("%d batches", n)
}

func (s *Screen) machineRows(p *v1.Plan, why map[string]string) [][]string {
	var rows [][]string
	for _, m := range p.Machines {
		notes := []string{"pool " + cmp.Or(m.Pool, "none")}
		if m.Batch > 0 {
			notes = slices.Insert(notes, 0, Turn(m))
		}
		if fleet.IsControlPlaneOrEtcd(m.Roles) {
			notes = append(notes, "runs "+Roles(m.Roles))
		}
		if reason := why[m.Name]; reason != "" {
			notes = append(notes, "chosen: "+reason)
		} else if m.NodeMissing {
			notes = append(notes, "its pods cannot be seen")
		} else if p.PodsChecked && m.Node != "" {
			notes = append(notes, text.Count(m.Pods, "pod")+" to move")
		}
		rows = append(rows, []string{s.paint(bold, cmp.Or(m.Node, "(no node)")), s.paint(plain, "machine "+m.Name), s.paint(plain, strings.Join(notes, ", "))})
	}
	return rows
}

// settingRows has one row if all machines share their settings, and else one for each group.
func (s *Screen) settingRows(p *v1.Plan) [][]string {
	var order []string
	machines := map[string][]string{}
	for _, m := range p.Machines {
		words := Settings(m.Settings)
		if machines[words] == nil {
			order = append(order, words)
		}
		machines[words] = append(machines[words], fleet.DisplayName(m.MachineRef))
	}
	if len(order) == 1 {
		return [][]string{{s.paint(plain, order[0])}}
	}
	var rows [][]string
	for _, words := range order {
		rows = append(rows, []string{s.paint(plain, text.List(machines[words])+": "+words)})
	}
	return rows
}

// Quorum words the etcd membership before and after.
func Quorum(e *v1.PlannedEtcd) string {
	return fmt.Sprintf("%s, %d healthy → %s, %d healthy; quorum needs %d",
		text.Count(e.Members, "member"), e.Healthy, text.Count(e.MembersAfter, "member"), e.HealthyAfter, e.MembersAfter/2+1)
}

// Settings words drain settings with their sources.
func Settings(given []v1.Setting) string {
	var parts []string
	for _, g := range given {
		parts = append(parts, fmt.Sprintf("%s=%s (%s)", g.Name, g.Value, g.Source))
	}
	has := func(name string) bool {
		return slices.ContainsFunc(given, func(g v1.Setting) bool { return g.Name == name })
	}
	if !has(policy.NameDrain) {
		parts = slices.Insert(parts, 0, "drain=true (default)")
	}
	if !has(policy.NameTimeout) && !policy.DrainOff(given) {
		parts = append(parts, "no timeout (default)")
	}
	return strings.Join(parts, ", ")
}

// Roles joins a machine's or a pool's roles.
func Roles(roles []v1.Role) string {
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return strings.Join(names, ",")
}

func (s *Screen) workloadRows(p *v1.Plan) [][]string {
	switch {
	case !p.PodsChecked:
		return [][]string{{s.paint(red, "pods not checked")}}
	case len(p.Workloads) == 0 && len(Unseen(p)) > 0:
		return [][]string{{s.paint(red, "cannot be seen, since the Node is gone")}}
	case len(p.Workloads) == 0:
		return [][]string{{"none"}}
	}
	var rows [][]string
	for _, w := range p.Workloads {
		detail := w.Reason
		if w.Remedy != "" {
			detail += ". Way out: " + w.Remedy
		}
		rows = append(rows, []string{s.paint(verdicts[w.Verdict].style, Verdict(w.Verdict)), fmt.Sprint(w.Count),
			s.paint(plain, fmt.Sprintf("%s %s/%s", w.Kind, w.Namespace, w.Name)), s.paint(plain, detail)})
	}
	if p.MoreWorkloads > 0 {
		rows = append(rows, []string{"", "", fmt.Sprintf("and %d more", p.MoreWorkloads), ""})
	}
	return rows
}
