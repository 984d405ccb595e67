// Package site puts the parts together into one running sandbox.
package site

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/gofrs/flock"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fault"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/gardener"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
	"github.com/nodeshed/nodeshed/sandbox/internal/process"
	"github.com/nodeshed/nodeshed/sandbox/internal/rancher"
	"github.com/nodeshed/nodeshed/sandbox/internal/workloads"
)

// Site is a running sandbox. A process holds one, since its in-process parts end with the process.
type Site struct {
	dir  Dir
	lock *flock.Flock
	log  *os.File
	// life ends when the sandbox stops, with the cause if a part failed.
	life context.Context
	end  context.CancelCauseFunc

	serveV1beta1 bool

	host       kube.Host
	management *kube.ControlPlane
	client     client.Client
	lag        *fault.Lag
	ledger     *cloud.Ledger
	cloud      *cloud.Cloud
	// installGardener runs once, for the first Gardener cluster. Until then its CRDs are missing.
	installGardener func() error

	mu       sync.Mutex
	clusters map[string]*cluster
}

// Start runs a management cluster with Cluster API, the Rancher stand-in and the cloud, and no workload cluster yet.
func Start(ctx context.Context, dir Dir, serveV1beta1 bool) (*Site, error) {
	if err := capi.CheckBuild(); err != nil {
		return nil, err
	}
	lock, err := dir.claim()
	if err != nil {
		return nil, err
	}
	s := &Site{dir: dir, lock: lock, serveV1beta1: serveV1beta1, clusters: map[string]*cluster{}}
	s.life, s.end = context.WithCancelCause(ctx)
	s.installGardener = sync.OnceValue(func() error { return gardener.Install(s.life, s.client) })
	s.host = kube.Host{LogDir: dir.logs(), Processes: process.NewGroup(dir.logs(), s.end)}
	for _, step := range []func() error{s.openFiles, s.startManagement, s.startClusterAPI, s.startCloud, s.awaitWebhooks} {
		if err := step(); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

// Life ends when the sandbox stops. Its cause says why.
func (s *Site) Life() context.Context { return s.life }

// Stop ends every process, and leaves the logs and the ledger.
func (s *Site) Stop() {
	s.end(nil)
	s.host.Processes.Stop()
	_ = errors.Join(os.Remove(s.dir.Control()), os.RemoveAll(s.dir.etcd()), s.lock.Unlock())
}

// Ledger returns what has happened to every VM.
func (s *Site) Ledger() []cloud.Entry { return s.ledger.Entries() }

// SetLag delays the machine controllers' watches of some resources.
func (s *Site) SetLag(d time.Duration, resources ...string) { s.lag.Set(d, resources...) }

// StopVM powers a VM off.
func (s *Site) StopVM(ctx context.Context, name string) error { return s.cloud.Stop(ctx, name) }

func (s *Site) openFiles() (err error) {
	if s.log, err = os.Create(filepath.Join(s.dir.logs(), "sandbox.log")); err != nil {
		return err
	}
	logger := logr.FromSlogHandler(slog.NewTextHandler(s.log, nil))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)

	ledger, err := os.Create(s.dir.path("ledger.jsonl"))
	if err != nil {
		return err
	}
	s.ledger = cloud.NewLedger(ledger)
	s.host.Credentials, err = kube.NewCredentials(s.dir.pki())
	return err
}

func (s *Site) startManagement() (err error) {
	if s.host.EtcdURL, err = kube.StartEtcd(s.life, s.dir.etcd(), filepath.Join(s.dir.logs(), "etcd.log")); err != nil {
		return err
	}
	if s.management, err = s.host.Start(s.life, fleetfile.Management, false); err != nil {
		return err
	}
	scheme := capi.Scheme()
	rancher.AddToScheme(scheme)
	gardener.AddToScheme(scheme)
	workloads.AddToScheme(scheme)
	s.client, err = client.New(s.management.Config, client.Options{Scheme: scheme})
	return err
}

func (s *Site) startCloud() error {
	crd, err := rancher.CRD()
	if err != nil {
		return err
	}
	if err := kube.Define(s.life, s.client, append(cloud.CRDs(), crd)...); err != nil {
		return err
	}
	url, err := s.host.Credentials.ServeTLS(s.life, rancher.Webhook(), s.end)
	if err != nil {
		return err
	}
	if err := kube.Apply(s.life, s.client, rancher.WebhookConfiguration(url, s.host.Credentials.CA)); err != nil {
		return err
	}
	s.cloud = cloud.New(s.ledger)
	return s.runControllers(s.management.Config, func(mgr ctrl.Manager) error {
		return errors.Join(s.cloud.AddProvider(mgr), rancher.AddStandIn(mgr, s.cloud), kubeadm.AddBootstrap(mgr))
	})
}

// runControllers runs some of the sandbox's own controllers in this process.
func (s *Site) runControllers(cfg *rest.Config, add func(ctrl.Manager) error) error {
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Scheme: s.client.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if err := add(mgr); err != nil {
		return err
	}
	go func() { s.end(mgr.Start(s.life)) }()
	return nil
}
