package web

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// row is one machine in a table. It can be compared, to tell whether a page has it already.
type row struct {
	uid                            types.UID
	label, machine, pool           string
	roles, addresses, version, age string
	created                        int64
	state, node                    badge
	outdated                       bool
	// removal is the URL of the one that has the machine, and trail the states that it has been through there.
	removal, trail string
	blocked        bool
	// note is about its maintenance, or its place in a rotation.
	note string
	// usage is known if hasNode is set.
	hasNode bool
	usage   plan.Usage
}

func (r row) id() string { return "machine-" + string(r.uid) }

func (r row) gone() bool { return r.state.text == string(v1.StateDeleted) }

func (r row) cpu() int { return percent(r.usage.CPU.Requested, r.usage.CPU.Allocatable) }

func (r row) memory() int { return percent(r.usage.Memory.Requested, r.usage.Memory.Allocatable) }

// deletedRowTTL is how long a deleted machine keeps its row.
const deletedRowTTL = 5 * time.Minute

func rowsOf(view *clusterView, machines []request.MachineItem) []row {
	rows, at := make([]row, len(machines)), make(map[types.UID]int, len(machines))
	for i, m := range machines {
		ref := v1.MachineRef{Name: m.Name, Node: m.Node, ProviderID: m.ProviderID}
		r := row{uid: m.UID, label: fleet.DisplayName(ref), machine: m.Name, pool: m.Pool, roles: render.Roles(m.Roles), addresses: strings.Join(m.Addresses, ", "),
			version: m.Version, age: coarseAge(m.Created), created: m.Created.Unix(), state: stateBadge(m.State), outdated: m.Outdated,
			note: render.Maintenance(m.Maintenance)}
		if m.State == v1.StateActive && !m.Ready {
			r.state = badge{cmp.Or(strings.TrimPrefix(m.Phase, "Running"), "Unhealthy"), toneWarn}
		}
		switch {
		case view.unreachable != nil:
			r.node = badge{"Unknown", toneQuiet}
		case view.Workload == nil:
			r.node = badge{"Loading", toneQuiet}
		default:
			r.describeNode(view.Workload, view.Workload.NodeOf(ref))
		}
		rows[i], at[m.UID] = r, i
	}
	for _, rotation := range view.inventory.Rotations {
		for _, m := range rotation.Status.Machines {
			if k, listed := at[m.UID]; listed && rotation.Status.Phase == v1.PhaseRunning {
				rows[k].note = cmp.Or(rows[k].note, "waits for its turn in rotation "+rotation.Name)
			}
		}
	}
	for i := range view.Removals {
		removal := &view.Removals[i]
		for j := range removal.Status.Machines {
			m := &removal.Status.Machines[j]
			k, listed := at[m.UID]
			switch {
			case m.State == v1.StateDeleted && time.Since(m.Since(m.State)) > deletedRowTTL, m.State != v1.StateDeleted && (removal.Status.Phase.Finished() || m.State == v1.StateActive):
				continue
			case !listed:
				k, at[m.UID] = len(rows), len(rows)
				rows = append(rows, row{uid: m.UID, label: fleet.DisplayName(m.MachineRef), machine: m.Name, pool: m.Pool, node: badge{"Gone", toneQuiet}})
			}
			rows[k].state, rows[k].removal, rows[k].trail, rows[k].blocked = stateBadge(m.State), removalURL(removal.Namespace, removal.Name), trailOf(removal.Spec.Action, m), len(lastingBlockers(m)) > 0
			rows[k].state.text = render.State(removal.Spec.Action, m.State)
		}
	}
	return rows
}

func trailOf(action v1.Action, m *v1.MachineStatus) string {
	states := make([]string, len(m.History))
	for i, t := range m.History {
		states[i] = render.State(action, t.State)
	}
	return strings.Join(states, " → ")
}

func (r *row) describeNode(snapshot *workload.Snapshot, node *corev1.Node) {
	if node == nil {
		r.node = badge{"No node", toneQuiet}
		return
	}
	r.hasNode, r.usage, r.version = true, plan.UsageOf(snapshot, node), cmp.Or(node.Status.NodeInfo.KubeletVersion, r.version)
	if r.addresses == "" {
		r.addresses = strings.Join(fleet.IPs(node.Status.Addresses), ", ")
	}
	switch ready := workload.Readiness(node); {
	case ready == corev1.ConditionUnknown:
		r.node = badge{"Unreachable", toneBad}
	case ready != corev1.ConditionTrue:
		r.node = badge{"Not ready", toneBad}
	case node.Spec.Unschedulable:
		r.node = badge{"Cordoned", toneWarn}
	default:
		r.node = badge{"Ready", toneGood}
	}
}

// filtered keeps the rows that have every word. A word with = in it, or ! before it, selects by the node's labels as kubectl does.
func filtered(view *clusterView, rows []row, filter string) []row {
	words := strings.Fields(filter)
	if len(words) == 0 {
		return rows
	}
	selectors := map[string]labels.Selector{}
	for _, word := range words {
		if strings.Contains(word, "=") || strings.HasPrefix(word, "!") {
			selectors[word], _ = labels.Parse(word) // one that is still being typed matches nothing
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool {
		all := strings.ToLower(strings.Join([]string{r.label, r.machine, r.pool, r.roles, r.addresses, r.version, r.state.text, r.node.text}, " "))
		return slices.ContainsFunc(words, func(word string) bool {
			if selector, isLabel := selectors[word]; isLabel {
				return selector == nil || !r.hasNode || view.Workload.Nodes[r.label] == nil || !selector.Matches(labels.Set(view.Workload.Nodes[r.label].Labels))
			}
			return !strings.Contains(all, strings.ToLower(word))
		})
	})
}

// column is one that the table can be sorted by.
type column struct {
	key, title string
	compare    func(a, b row) int
}

var columns = []column{
	{"name", "Name", func(a, b row) int { return compareNames(a.label, b.label) }},
	{"state", "State", func(a, b row) int { return cmp.Compare(a.state.text, b.state.text) }},
	{"node", "Node", func(a, b row) int { return cmp.Compare(a.node.text, b.node.text) }},
	{"roles", "Roles", func(a, b row) int { return cmp.Compare(a.roles, b.roles) }},
	{"address", "Address", func(a, b row) int { return compareNames(a.addresses, b.addresses) }},
	{"version", "Version", func(a, b row) int { return compareNames(a.version, b.version) }},
	{"age", "Age", func(a, b row) int { return cmp.Compare(b.created, a.created) }},
	{"pods", "Pods", func(a, b row) int { return cmp.Compare(a.usage.Pods, b.usage.Pods) }},
	{"cpu", "CPU", func(a, b row) int { return cmp.Compare(a.cpu(), b.cpu()) }},
	{"memory", "Memory", func(a, b row) int { return cmp.Compare(a.memory(), b.memory()) }},
}

// compareNames puts worker-9 before worker-10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	stemA, stemB := strings.TrimRight(a, digits), strings.TrimRight(b, digits)
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// sorted takes a column's key, with a minus sign for the other way round.
func sorted(rows []row, order string) []row {
	key, descending := strings.CutPrefix(order, "-")
	by := columns[max(slices.IndexFunc(columns, func(c column) bool { return c.key == key }), 0)]
	slices.SortFunc(rows, func(a, b row) int {
		first := by.compare(a, b)
		if descending {
			first = -first
		}
		if first != 0 {
			return first
		}
		return cmp.Or(compareNames(a.label, b.label), cmp.Compare(a.uid, b.uid))
	})
	return rows
}

// direction is a column's aria-sort.
func (c column) direction(order string) string {
	return cmp.Or(map[string]string{c.key: "ascending", "-" + c.key: "descending"}[cmp.Or(order, columns[0].key)], "none")
}

// next is the order after a click on the column's title.
func (c column) next(order string) string {
	if c.direction(order) == "ascending" {
		return "-" + c.key
	}
	return c.key
}
