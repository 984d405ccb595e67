package operator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/metrics"
)

// serveMetrics listens at once, so that a taken port fails the start and a free one is logged.
func serveMetrics(ctx context.Context, mgr manager.Manager, address string, totals *metrics.Totals, source *metrics.Source) error {
	if address == "" {
		return nil
	}
	own := prometheus.NewRegistry()
	own.MustRegister(append(totals.Collectors(), source)...)
	removals, err := mgr.GetCache().GetInformer(ctx, &v1.NodeRemoval{})
	if err == nil {
		_, err = removals.AddEventHandler(totals.Handler(source))
	}
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("serving metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{own, ctrlmetrics.Registry}, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return mgr.Add(&manager.Server{Name: "metrics", Listener: listener, ShutdownTimeout: new(time.Second),
		Server: &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}})
}
