package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/shard"
)

var (
	leader = prometheus.NewDesc("nodeshed_leader", "1 if this operator is at work, 0 while it waits for its lease.", nil, nil)

	removals       = perCluster("nodeshed_removals", "NodeRemovals on record, without dry runs.", "action", "phase")
	lastFinished   = perCluster("nodeshed_removal_last_finished_timestamp_seconds", "When the latest removal on record with this outcome ended.", "outcome")
	machines       = perCluster("nodeshed_machines", "Machines that removals are working on.", "state")
	longestInState = perCluster("nodeshed_machine_longest_in_state_seconds", "The longest that one of those machines has been in its state.", "state")
	blockers       = perCluster("nodeshed_blockers", "Blockers that running removals list.", "cause")
	longestBlocked = perCluster("nodeshed_blocker_longest_seconds", "The age of the oldest of those blockers.", "cause")
	reachable      = perCluster("nodeshed_cluster_reachable", "Whether a workload cluster answers. It is absent while nothing uses the cluster.")
	poolHeld       = perCluster("nodeshed_pool_held", "1 for a pool that has a removal's pause, fence or marker on it.", "pool")
)

// The labels avoid "namespace" and "cluster", which Prometheus setups give to the scraped pod's own.
func perCluster(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"cluster_namespace", "cluster_name"}, labels...), nil)
}

type series struct {
	desc   *prometheus.Desc
	labels [4]string
	count  int
}

// gauges are the values of one scrape.
type gauges map[series]float64

func seriesOf(desc *prometheus.Desc, labels []string) series {
	s := series{desc: desc, count: len(labels)}
	copy(s.labels[:], labels)
	return s
}

func (g gauges) add(desc *prometheus.Desc, value float64, labels ...string) {
	g[seriesOf(desc, labels)] += value
}

func (g gauges) raise(desc *prometheus.Desc, value float64, labels ...string) {
	s := seriesOf(desc, labels)
	g[s] = max(g[s], value)
}

func number(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

func (g gauges) addFleet(served shard.Shard, clusters []*fleet.Cluster, records []v1.NodeRemoval, now time.Time) {
	byKey := map[fleet.Key]*fleet.Cluster{}
	for _, c := range clusters {
		byKey[c.Key] = c
	}
	ours, theirs := sets.New[types.UID](), sets.New[types.UID]()
	for i := range records {
		r := &records[i]
		switch cluster := byKey[fleet.Key{Namespace: r.Namespace, Name: r.Spec.Cluster}]; {
		case !served.Counts(r, cluster):
			theirs.Insert(r.UID)
		case r.Spec.DryRun:
		case cluster == nil:
			g.addRemoval(r, "", now) // or every typing error would make a series
		default:
			ours.Insert(r.UID)
			g.addRemoval(r, cluster.Name, now)
		}
	}
	for _, c := range clusters {
		for _, pool := range c.Pools {
			// What a vanished removal has left is reported by the cluster's operator.
			if slices.ContainsFunc(pool.Holders, func(by fleet.Owner) bool { return ours.Has(by.UID) || !theirs.Has(by.UID) && c.In(served.Selector) }) {
				g.add(poolHeld, 1, c.Namespace, c.Name, pool.Name)
			}
		}
	}
}

func (g gauges) addRemoval(r *v1.NodeRemoval, cluster string, now time.Time) {
	phase := r.Status.Phase
	if phase == "" {
		phase = v1.PhasePending
	}
	g.add(removals, 1, r.Namespace, cluster, string(r.Spec.Action), string(phase))
	if at := r.Status.FinishedAt; at != nil {
		g.raise(lastFinished, float64(at.Unix()), r.Namespace, cluster, string(phase))
		return
	}
	for i := range r.Status.Machines {
		m := &r.Status.Machines[i]
		if m.State.InFlight() {
			g.add(machines, 1, r.Namespace, cluster, string(m.State))
			g.raise(longestInState, now.Sub(m.Since(m.State)).Seconds(), r.Namespace, cluster, string(m.State))
		}
		for _, b := range m.Blockers {
			g.add(blockers, 1, r.Namespace, cluster, string(b.Cause))
			g.raise(longestBlocked, now.Sub(b.Since.Time).Seconds(), r.Namespace, cluster, string(b.Cause))
		}
	}
}
