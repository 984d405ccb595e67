// Package standin runs stand-ins for the operators that take part in a drain. Each has a folder beneath this one.
package standin

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Kinds are an operator's custom resources, each with the function that adds it to a scheme.
type Kinds map[schema.GroupVersionKind]func(*runtime.Scheme, schema.GroupVersionKind)

// Operator describes one stand-in.
type Operator struct {
	Kinds Kinds
	// PodLabel is a key that all of its pods have. It watches no others.
	PodLabel string
	// AddController gets a client that reads past the cache, so no stand-in acts twice on a stale pod.
	AddController func(ctrl.Manager, client.Client) error
	// Webhook is nil for an operator that does not intercept evictions.
	Webhook *Webhook
	// Resources returns the custom resources that ask for a workload.
	Resources func(fleetfile.Workload, Settings) []client.Object
	// Ready, if set, returns nil once the operator has done what ready pods do not show.
	Ready func(context.Context, client.Client, fleetfile.Workload) error
}

// Host runs the stand-ins of one API server. Each starts with its first workload, and costs nothing before.
type Host struct {
	// Life ends the stand-ins, and Fail is told when one has stopped.
	Life        context.Context
	Fail        func(error)
	Config      *rest.Config
	Client      client.Client
	Credentials *kube.Credentials

	mu sync.Mutex
	// running has an entry for each operator that has started: the URL of its webhook, if it has one.
	running map[*Operator]string
}

// Apply hands a workload to its operator.
func (h *Host) Apply(ctx context.Context, o *Operator, w fleetfile.Workload, s Settings) error {
	url, err := h.ensureRunning(o)
	if err != nil {
		return fmt.Errorf("starting the %s stand-in: %w", w.Kind, err)
	}
	// The webhook comes first, so that no pod is ever without it.
	if o.Webhook != nil {
		if err := kube.Ensure(ctx, h.Client, o.Webhook.configuration(w, url, h.Credentials.CA)); err != nil {
			return err
		}
	}
	return kube.Apply(ctx, h.Client, o.Resources(w, s)...)
}

func (h *Host) ensureRunning(o *Operator) (url string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if url, ok := h.running[o]; ok {
		return url, nil
	}
	if err := h.define(o.Kinds); err != nil {
		return "", err
	}
	if o.Webhook != nil {
		if url, err = h.serve(o.Webhook); err != nil {
			return "", err
		}
	}
	if err := h.runController(o); err != nil {
		return "", err
	}
	if h.running == nil {
		h.running = map[*Operator]string{}
	}
	h.running[o] = url
	return url, nil
}

func (h *Host) define(kinds Kinds) error {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for kind := range kinds {
		crds = append(crds, kube.SchemalessCRD(kind))
	}
	if err := kube.Define(h.Life, h.Client, crds...); err != nil {
		return err
	}
	// Discovery follows a moment after a CRD is established.
	return kube.Await(h.Life, "discovery", func(context.Context) error {
		for kind := range kinds {
			if _, err := h.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
				return err
			}
		}
		return nil
	})
}

func (h *Host) runController(o *Operator) error {
	own, err := labels.Parse(o.PodLabel)
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(h.Config, ctrl.Options{
		Scheme:     h.Client.Scheme(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Cache:      cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: own}}},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	if err := o.AddController(mgr, h.Client); err != nil {
		return err
	}
	go func() { h.Fail(mgr.Start(h.Life)) }()
	return nil
}
