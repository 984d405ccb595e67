// Package operator wires the controllers into one process, with leader election, health endpoints and metrics.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/autoscaler"
	"github.com/nodeshed/nodeshed/internal/controller/change"
	"github.com/nodeshed/nodeshed/internal/controller/maintenance"
	"github.com/nodeshed/nodeshed/internal/controller/poolpolicy"
	"github.com/nodeshed/nodeshed/internal/controller/removal"
	"github.com/nodeshed/nodeshed/internal/controller/rotation"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/metrics"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/store"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Options are the operator's settings.
type Options struct {
	// Namespaces limits it to these; none means all.
	Namespaces []string
	// Selector limits it to the clusters with these labels.
	Selector       labels.Selector
	LeaderElect    bool
	LeaseNamespace string
	// LeaseName replaces the name that the shard gives its lease.
	LeaseName     string
	HealthAddress string
	// MetricsAddress is empty if no metrics are to be served.
	MetricsAddress string
	Logger         logr.Logger
	Autoscaler     autoscaler.Options
	// InternalAccess prefers a platform's kubeconfig whose address works only inside the management cluster.
	InternalAccess bool
	// OwnNodes says whether it serves the cluster that it runs in. Unset, it does unless that is a management cluster.
	OwnNodes  *bool
	Retention audit.Retention
	// NotifySecret, in the lease's namespace, has a webhook's address. NotifyAfter is how long a blocker must last to be told of.
	NotifySecret string
	NotifyAfter  time.Duration
}

// Run works until ctx ends, or it loses its lease.
func Run(ctx context.Context, conn *management.Conn, opts Options) error {
	ctrl.SetLogger(opts.Logger)
	klog.SetLogger(opts.Logger)
	served, totals := opts.shard(), metrics.NewTotals()
	if ptr.Deref(opts.OwnNodes, false) && len(opts.Namespaces) > 0 && !slices.Contains(opts.Namespaces, opts.LeaseNamespace) {
		opts.Namespaces = append(opts.Namespaces, opts.LeaseNamespace)
	}
	if err := checkAccess(ctx, conn, opts.Namespaces); err != nil {
		return err
	}
	listener, address, err := opts.listenEarly(ctx)
	if err != nil {
		return err
	}
	var guard transport.WrapperFunc
	var lock resourcelock.Interface
	if opts.LeaderElect {
		held, err := newFencedLeaseLock(conn.Config, served.Lease, advertised(address))
		if err != nil {
			return err
		}
		guard, lock = held.guard, held
	}
	local, cfg := conn.Config, rest.CopyConfig(conn.Config)
	cfg.Wrap(guard)
	cfg.Wrap(logWrites("management"))
	own, err := opts.ownAccess(ctx, conn)
	if err != nil {
		return err
	}
	if conn, err = management.ConnectWith(cfg, own); err != nil {
		return err
	}
	conn.Sign()
	mgr, err := ctrl.NewManager(conn.Config, ctrl.Options{
		Scheme:                              conn.Scheme(),
		MapperProvider:                      func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return conn.RESTMapper(), nil },
		Cache:                               cache.Options{DefaultNamespaces: crd.CacheNamespaces(opts.Namespaces), DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:                             metricsserver.Options{BindAddress: "0"},
		HealthProbeBindAddress:              opts.HealthAddress,
		LeaderElection:                      opts.LeaderElect,
		LeaderElectionID:                    served.Lease.Name,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(leaseDuration),
		RenewDeadline:                       new(renewDeadline),
	})
	if err != nil {
		return err
	}
	records := store.New(conn, mgr.GetCache(), clock.RealClock{})
	configure := opts.workloadConfig(conn, local, guard)
	removals, err := removal.Add(ctx, mgr, removal.Options{Store: records, Live: totals.CountingOverrides(conn), Cached: mgr.GetCache(),
		Fleet: conn.Fleet, Shard: served, Clock: clock.RealClock{}, Configure: configure, OwnCluster: opts.ownCluster(),
		Retention: opts.Retention, Notices: opts.notices()})
	if err != nil {
		return err
	}
	rotations, err := rotation.Add(mgr, rotation.Options{Store: records, Connections: removals.Connections(), Live: conn, Cached: mgr.GetCache(),
		Rotations: conn.ListRotations, Fleet: conn.Fleet, Selector: opts.Selector, Clock: clock.RealClock{}, Retention: opts.Retention, Notices: opts.notices()})
	if err != nil {
		return err
	}
	drained, err := maintenance.Add(mgr, conn.Fleet.Only(opts.Selector), configure, clock.RealClock{})
	if err != nil {
		return err
	}
	policies, err := poolpolicy.Add(mgr, conn, opts.Selector)
	if err != nil {
		return err
	}
	changes := &change.Reconciler{Live: conn, Store: records, Fleet: conn.Fleet, Selector: opts.Selector, Configure: configure, Retention: opts.Retention}
	notifyOf, err := opts.addNotifier(mgr, conn, served)
	if err := errors.Join(err, changes.Add(mgr)); err != nil {
		return err
	}
	provider := autoscaler.New(opts.Autoscaler, opts.Logger.WithName("autoscaler"), conn.Fleet.Only(opts.Selector), mgr.GetCache(), records, removals.Connections())
	if opts.Autoscaler.Listen != "" {
		if listener != nil {
			relayed := newRelay(listener, opts.Logger.WithName("autoscaler"), opts.Autoscaler.CertFile == "", leaderAt(conn, served.Lease))
			go relayed.run(ctx, mgr.Elected())
			provider.Listener = relayed
		}
		err = mgr.Add(provider)
	}
	if err := errors.Join(err,
		serveMetrics(ctx, mgr, opts.MetricsAddress, totals, &metrics.Source{Fleet: conn.Fleet, Rotations: conn.ListRotations, Cached: mgr.GetCache(),
			Namespaces: opts.Namespaces, Shard: served, Elected: mgr.Elected(), Reachable: removals.Connections().Reachable}),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("management-cluster", func(r *http.Request) error { return checkAccess(r.Context(), conn, opts.Namespaces) }),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			go awaitOwnCluster(ctx, conn.Fleet, opts)
			return conn.Fleet.Watch(ctx, opts.Namespaces, func(cluster fleet.Key) {
				removals.WakeCluster(cluster)
				rotations.WakeCluster(cluster)
				drained.WakeCluster(cluster)
				policies.WakeCluster(cluster)
				provider.WakeCluster(cluster)
			})
		})),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			return conn.RotationKind.Watch(ctx, opts.Namespaces, func(obj client.Object) {
				rotations.OnChange(obj)
				notifyOf(obj)
			})
		})),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return conn.ChangeKind.Watch(ctx, opts.Namespaces, changes.OnChange) })),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// listenEarly opens the provider's port before the election, so that a standby can pass calls on. It leaves
// that to the provider if the port is in use, as it is where the leader runs on the same machine.
func (o Options) listenEarly(ctx context.Context) (listener net.Listener, address string, err error) {
	if o.Autoscaler.Listen == "" || !o.LeaderElect {
		return nil, "", nil
	}
	switch listener, err = new(net.ListenConfig).Listen(ctx, "tcp", o.Autoscaler.Listen); {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, o.Autoscaler.Listen, nil
	case err != nil:
		return nil, "", fmt.Errorf("serving the autoscaler provider: %w", err)
	}
	o.Logger.Info("Listening for the autoscaler", "listen", listener.Addr().String())
	return listener, listener.Addr().String(), nil
}

func (o Options) workloadConfig(secrets client.Reader, local *rest.Config, guard transport.WrapperFunc) workload.Configure {
	return func(ctx context.Context, c *fleet.Cluster) (*rest.Config, error) {
		access := c.Access
		if o.InternalAccess {
			access.Secret.Name = cmp.Or(access.Secret.InternalName, access.Secret.Name)
		}
		cfg, err := workload.Config(ctx, secrets, local, c.Namespace, access)
		if err == nil {
			cfg.Wrap(guard)
			cfg.Wrap(logWrites(c.String()))
		}
		return cfg, err
	}
}

// checkAccess turns a missing CRD or permission into one message, where a cache would retry in silence.
func checkAccess(ctx context.Context, c client.Reader, namespaces []string) error {
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, ns := range namespaces {
		for _, list := range []client.ObjectList{&v1.NodeRemovalList{}, &v1.PoolPolicyList{}} {
			if err := c.List(ctx, list, client.InNamespace(ns), client.Limit(1)); err != nil {
				return fmt.Errorf("starting the operator: %w", install.Explain(err))
			}
		}
	}
	return nil
}
