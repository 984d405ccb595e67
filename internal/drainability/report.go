// Package drainability answers whether every node of a cluster could be drained today. It sums up the plan of
// a drain for each node, by workload, and writes that in forms to hand on. It is pure.
package drainability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Report is what `nodeshed check` prints. Its JSON keys, and those of its parts, are a contract.
type Report struct {
	Clusters []Cluster `json:"clusters"`
}

// Cluster is one cluster's part.
type Cluster struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Error says why the cluster could not be checked.
	Error string `json:"error,omitempty"`
	// Incomplete is set if its PodDisruptionBudgets could not be read, so that a node that is called drainable may not be.
	Incomplete bool `json:"incomplete,omitempty"`
	// Skipped are the nodes that are being drained or deleted already.
	Skipped  []string  `json:"skipped,omitempty"`
	Nodes    []Node    `json:"nodes"`
	Pools    []Pool    `json:"pools"`
	Findings []Finding `json:"findings"`
	Warnings []string  `json:"warnings,omitempty"`

	namespaces []string
}

// Node is drainable if `nodeshed plan --action drain` of it alone exits with 0.
type Node struct {
	Name      string `json:"name"`
	Pool      string `json:"pool,omitempty"`
	Drainable bool   `json:"drainable"`
	// Why names the workloads that block it, and the guards that refuse it.
	Why []string `json:"why,omitempty"`
}

// Pool counts the nodes that were checked, which leaves out those that are going already.
type Pool struct {
	Name      string `json:"name"`
	Nodes     int    `json:"nodes"`
	Drainable int    `json:"drainable"`
	// Spare is how many can go at once and leave room for their pods. A control plane has no such number.
	Spare *int `json:"spare,omitempty"`
}

// Problem is a kind of finding.
type Problem string

// The problems.
const (
	Blocks      Problem = "blocks"
	NowhereToGo Problem = "nowhere-to-go"
	GoesDown    Problem = "goes-down"
	LosesData   Problem = "loses-data"
	Forced      Problem = "forced"
	Unknown     Problem = "unknown"
)

// Problems lists them, the gravest first.
func Problems() []Problem {
	return []Problem{Blocks, NowhereToGo, GoesDown, LosesData, Forced, Unknown}
}

var problemOf = map[v1.Verdict]Problem{v1.VerdictNever: Blocks, v1.VerdictBlocked: Blocks, v1.VerdictUnschedulable: NowhereToGo,
	v1.VerdictGoesDown: GoesDown, v1.VerdictLost: LosesData, v1.VerdictForced: Forced, v1.VerdictUnknown: Unknown}

// Words is the problem as people read it.
func (p Problem) Words() string {
	return map[Problem]string{Blocks: "blocks", NowhereToGo: "has nowhere to go", GoesDown: "goes down", LosesData: "loses data",
		Forced: "is forced off", Unknown: "cannot be foreseen"}[p]
}

// Finding is one problem of one workload. Its reason and its fix are those of the first node on which it shows.
type Finding struct {
	Namespace string   `json:"namespace"`
	Kind      string   `json:"kind"`
	Name      string   `json:"name"`
	Problem   Problem  `json:"problem"`
	Nodes     []string `json:"nodes"`
	Pods      []string `json:"pods"`
	Reason    string   `json:"reason"`
	Fix       string   `json:"fix,omitempty"`
	Patch     *Patch   `json:"patch,omitempty"`
	// Refused is set if a policy's protection refuses a drain for it.
	Refused bool `json:"refused,omitempty"`
}

// Patch is a strategic merge patch that makes a finding's fix.
type Patch struct {
	Resource string `json:"resource"`
	Name     string `json:"name"`
	Body     string `json:"body"`
	// Command applies it. In a fleet, it has a placeholder for the workload cluster's context.
	Command string `json:"command"`
}

// Unreadable is the part of a cluster that could not be checked.
func Unreadable(c *fleet.Cluster, err error) Cluster {
	return Cluster{Namespace: c.Namespace, Name: c.Name, Error: err.Error(), Nodes: []Node{}, Pools: []Pool{}, Findings: []Finding{}}
}

// Check takes the input of plan.EachNode.
func Check(in plan.Input) Cluster {
	survey := plan.EachNode(in)
	c := Cluster{Namespace: in.Cluster.Namespace, Name: in.Cluster.Name, Nodes: []Node{}, Pools: []Pool{}, Findings: findings(survey.Nodes, in.Cluster.Access.Local),
		Warnings: survey.Warnings, Skipped: survey.Skipped, Incomplete: in.Workload.Missing[workload.Budgets] != nil, namespaces: slices.Collect(maps.Keys(in.Workload.Namespaces))}
	if len(c.Skipped) > 0 {
		c.Warnings = append(c.Warnings, "left out, as they are being drained or deleted already: "+text.List(c.Skipped))
	}
	checked, drainable := map[string]int{}, map[string]int{}
	for _, forecast := range survey.Nodes {
		node := nodeOf(forecast)
		if checked[node.Pool]++; node.Drainable {
			drainable[node.Pool]++
		}
		c.Nodes = append(c.Nodes, node)
	}
	slices.SortFunc(c.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, p := range in.Cluster.Pools {
		pool := Pool{Name: p.Name, Nodes: checked[p.Name], Drainable: drainable[p.Name]}
		if spare, ok := survey.Spare[p.Name]; ok {
			pool.Spare = &spare
		}
		c.Pools = append(c.Pools, pool)
	}
	return c
}

func nodeOf(f plan.NodeForecast) Node {
	node := Node{Name: fleet.DisplayName(f.Machine.MachineRef), Pool: f.Machine.Pool, Drainable: !f.Blocked && len(f.Refusals) == 0}
	for _, t := range f.Troubles {
		if why := t.Owner.String() + " blocks"; problemOf[t.Verdict] == Blocks && !slices.Contains(node.Why, why) {
			node.Why = append(node.Why, why)
		}
	}
	for _, r := range f.Refusals {
		node.Why = append(node.Why, fmt.Sprintf("refused by %s: %s", r.Guard, r.Message))
	}
	if f.Blocked && len(node.Why) == 0 {
		node.Why = []string{"a pod that finds no node keeps its budget closed"}
	}
	return node
}

var protectedBy = map[Problem]v1.Guard{GoesDown: v1.GuardDowntime, LosesData: v1.GuardLocalData}

func findings(nodes []plan.NodeForecast, local bool) []Finding {
	type key struct {
		namespace, kind, name string
		problem               Problem
	}
	all, index := []Finding{}, map[key]int{}
	for _, node := range nodes {
		for _, t := range node.Troubles {
			k := key{t.Owner.Namespace, t.Owner.Kind, t.Owner.Name, problemOf[t.Verdict]}
			if _, known := index[k]; !known {
				index[k] = len(all)
				all = append(all, Finding{Namespace: k.namespace, Kind: k.kind, Name: k.name, Problem: k.problem, Reason: t.Reason, Fix: t.Fix.Text, Patch: patchOf(k.namespace, t.Fix.Patch, local)})
			}
			f := &all[index[k]]
			f.Nodes, f.Pods = append(f.Nodes, fleet.DisplayName(node.Machine.MachineRef)), append(f.Pods, t.Pod)
			f.Refused = f.Refused || slices.ContainsFunc(node.Refusals, func(r v1.Refusal) bool { return r.Guard == protectedBy[f.Problem] })
		}
	}
	for i := range all {
		slices.Sort(all[i].Nodes)
		slices.Sort(all[i].Pods)
		all[i].Nodes, all[i].Pods = slices.Compact(all[i].Nodes), slices.Compact(all[i].Pods)
	}
	order := Problems()
	slices.SortFunc(all, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(slices.Index(order, a.Problem), slices.Index(order, b.Problem)))
	})
	return all
}

func patchOf(namespace string, p plan.Patch, local bool) *Patch {
	if p.Body == "" {
		return nil
	}
	command := fmt.Sprintf("kubectl patch %s %s -n %s -p %s", p.Resource, text.ShellQuote(p.Name), text.ShellQuote(namespace), text.ShellQuote(p.Body))
	if !local {
		command += " --context CONTEXT" // as it stands, it would change the management cluster
	}
	return &Patch{p.Resource, p.Name, p.Body, command}
}

// Stuck returns the nodes that could not be drained.
func (c Cluster) Stuck() []Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return n.Drainable })
}

// Answer is the cluster's result in one sentence.
func (c Cluster) Answer() string {
	switch stuck := len(c.Stuck()); {
	case c.Error != "":
		return "It could not be checked: " + c.Error + "."
	case len(c.Nodes) == 0:
		return "It has no node to drain."
	case stuck > 0:
		return fmt.Sprintf("%d of %s could not be drained today.", stuck, text.Count(len(c.Nodes), "node"))
	case c.Incomplete:
		return "Whether its nodes could be drained is not known, since its PodDisruptionBudgets could not be read."
	case len(c.Skipped) > 0, slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Problem == Unknown }):
		return fmt.Sprintf("Nothing that can be foreseen keeps any of %s from being drained.", text.Count(len(c.Nodes), "node"))
	}
	return fmt.Sprintf("Every node could be drained today, one at a time (%s).", text.Count(len(c.Nodes), "node"))
}

// ByNamespace returns the findings in runs of one namespace each.
func (c Cluster) ByNamespace() (runs [][]Finding) {
	for i, f := range c.Findings {
		if i == 0 || f.Namespace != c.Findings[i-1].Namespace {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], f)
	}
	return runs
}

// Only keeps the findings of some namespaces, and nothing that tells of other teams' workloads.
func (r Report) Only(namespaces []string) Report {
	clusters := slices.Clone(r.Clusters)
	for i := range clusters {
		c := &clusters[i]
		c.Findings = slices.DeleteFunc(slices.Clone(c.Findings), func(f Finding) bool { return !slices.Contains(namespaces, f.Namespace) })
		c.Nodes = slices.Clone(c.Nodes)
		for j := range c.Nodes {
			c.Nodes[j].Why = nil
		}
	}
	return Report{clusters}
}

// Lacks reports whether it is known that no cluster has a namespace.
func (r Report) Lacks(namespace string) bool {
	return !slices.ContainsFunc(r.Clusters, func(c Cluster) bool { return len(c.namespaces) == 0 || slices.Contains(c.namespaces, namespace) })
}

// Count returns how many findings have one of these problems, or are refused.
func (r Report) Count(problems ...Problem) (n int) {
	for _, c := range r.Clusters {
		for _, f := range c.Findings {
			if f.Refused || slices.Contains(problems, f.Problem) {
				n++
			}
		}
	}
	return n
}
