// Package metrics describes the operator's work to Prometheus. Gauges are worked out from the
// watched objects at each scrape, so a restart loses nothing. No label names a removal, a machine or a pod.
package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/shard"
)

const scrapeTimeout = 8 * time.Second

// Source is what a scrape reads.
type Source struct {
	Fleet     fleet.Fleet
	Cached    client.Reader
	Rotations func(context.Context, fleet.Query) ([]v1.NodeRotation, error)
	// Namespaces limits it to these; none means all.
	Namespaces []string
	Shard      shard.Shard
	// Elected is closed once the operator leads. Until then it reports nothing, or sums would count twice.
	Elected <-chan struct{}
	// Reachable tells of each workload cluster that is in use.
	Reachable func() map[fleet.Key]bool
}

func (s *Source) leading() bool {
	select {
	case <-s.Elected:
		return true
	default:
		return false
	}
}

// Describe implements prometheus.Collector.
func (*Source) Describe(to chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{leader, removals, lastFinished, machines, longestInState, blockers, longestBlocked, reachable, poolHeld,
		rotations, rotatedMachines, extraMachines, rotationBlocked, inMaintenance} {
		to <- d
	}
}

// Collect implements prometheus.Collector.
func (s *Source) Collect(to chan<- prometheus.Metric) {
	g, leading := gauges{}, s.leading()
	if g.add(leader, number(leading)); leading {
		if err := s.read(g); err != nil {
			to <- prometheus.NewInvalidMetric(removals, err)
		}
	}
	for series, value := range g {
		to <- prometheus.MustNewConstMetric(series.desc, prometheus.GaugeValue, value, series.labels[:series.count]...)
	}
}

func (s *Source) read(g gauges) error {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	namespaces := s.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		clusters, err := s.Fleet.Clusters(ctx, fleet.Query{Namespace: namespace, Cached: true})
		if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
			return err
		}
		var list v1.NodeRemovalList
		if err := s.Cached.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		g.addFleet(s.Shard, clusters, list.Items, time.Now())
		// A role from before there were rotations may not list them.
		running, err := s.Rotations(ctx, fleet.Query{Namespace: namespace, Cached: true})
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		g.addRotations(s.Shard.Selector, clusters, running, time.Now())
	}
	for cluster, up := range s.Reachable() {
		g.add(reachable, number(up), cluster.Namespace, cluster.Name)
	}
	return nil
}
