// Package web is the dashboard. It renders every view on the server, keeps
// pages current by server-sent events, and acts only through package request.
package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/a-h/templ"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
)

//go:embed assets
var assets embed.FS

// Options are the dashboard's settings.
type Options struct {
	Listen   string
	ReadOnly bool
}

// Check refuses an address that others could reach: the dashboard has the user's credentials, and no TLS.
func (o Options) Check() error {
	host, _, err := net.SplitHostPort(o.Listen)
	if err != nil {
		return fmt.Errorf("%q is no address; give one such as 127.0.0.1:8080", o.Listen)
	}
	if !loopback(host) {
		return fmt.Errorf("%q is not on loopback; give one such as 127.0.0.1:8080, and forward that port to reach it from elsewhere", o.Listen)
	}
	return nil
}

type server struct {
	Options
	// base is never used itself: each request gets a session of its own from it.
	base        *request.Session
	hub         *hub
	workloads   *workloadWatches
	permissions *permissions
	handovers   handovers
	checks      checks
}

// Serve runs the dashboard until ctx ends. ready is given the link.
func Serve(ctx context.Context, base *request.Session, opts Options, ready func(link string)) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", opts.Listen)
	if err != nil {
		return fmt.Errorf("serving the dashboard: %w", err)
	}
	s := &server{Options: opts, base: base, hub: &hub{}, permissions: &permissions{}, checks: checks{latest: map[fleet.Key]datedCheck{}}}
	s.workloads = newWorkloadWatches(ctx, base, s.hub)
	base.Watched = s.workloads.watched
	go func() { _ = base.WatchAll(ctx, strings.Fields(base.Namespace), s.hub.changed) }() // without it, reads go past the caches
	go s.hub.probe(ctx, base)

	gate := newGate(listener.Addr())
	web := &http.Server{Handler: gate.guard(s.routes()), ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	ready(gate.link())
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) routes() http.Handler {
	const cluster, removal, rotation = "/clusters/{namespace}/{name}", "/removals/{namespace}/{name}", "/rotations/{namespace}/{name}"
	mux := http.NewServeMux()
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.Handle("GET /{$}", s.live(s.fleetPage))
	mux.Handle("GET "+cluster, s.live(s.clusterPage))
	mux.Handle("GET "+cluster+"/check", s.live(s.checkPage))
	mux.HandleFunc("GET "+cluster+"/check/{format}", s.exportCheck)
	mux.Handle("GET /history", s.live(s.historyPage))
	mux.HandleFunc("GET /history/{format}", s.exportHistory)
	mux.Handle("GET "+removal, s.live(s.removalPage))
	mux.Handle("GET "+rotation, s.live(s.rotationPage))
	mux.Handle("GET /", s.live(func(context.Context, *http.Request) (page, error) {
		return page{}, fleet.BadInput("there is no such page")
	}))

	mux.Handle("POST "+cluster+"/offers", fragment(s.actions))
	mux.Handle("POST "+cluster+"/details", fragment(s.details))
	for path, act := range map[string]fragmentHandler{
		cluster + "/plan": s.showPlan, cluster + "/run": s.runPlan,
		cluster + "/settings": s.showSettings, cluster + "/settings/save": s.saveSettings,
		removal + "/ask": s.showEdit, removal + "/run": s.runEdit,
		rotation + "/ask": s.showControl, rotation + "/run": s.runControl,
	} {
		if s.ReadOnly {
			act = func(context.Context, *http.Request) (answer, error) { return answer{}, errReadOnly }
		}
		mux.Handle("POST "+path, fragment(act))
	}
	return mux
}

// session is for one request. It stays within the namespace and cluster that the dashboard was started for.
func (s *server) session(key fleet.Key, cached bool) (*request.Session, error) {
	otherNamespace := s.base.Namespace != "" && key.Namespace != s.base.Namespace
	otherCluster := s.base.Cluster != "" && key.Name != "" && key.Name != s.base.Cluster
	if otherNamespace || otherCluster {
		return nil, fleet.BadInput("that is outside the namespace or cluster that the dashboard was started for")
	}
	session := s.base.Within(key)
	session.Cached = cached
	return session, nil
}

// answer is a part of a page. If it tells of a problem, that sets the response's status.
type answer struct {
	body    templ.Component
	problem error
}

type fragmentHandler func(context.Context, *http.Request) (answer, error)

// maxFormSize is ample for a thousand machines.
const maxFormSize = 256 << 10

func fragment(ask fragmentHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
		var a answer
		err := r.ParseForm()
		if err != nil {
			err = fleet.BadInput("the form cannot be read: %v", err)
		} else {
			a, err = ask(r.Context(), r)
		}
		if err != nil {
			a = answer{problemDialog(err), err}
		}
		templ.Handler(a.body, templ.WithStatus(statusOf(a.problem, http.StatusBadRequest))).ServeHTTP(w, r)
	})
}

// statusOf is given the status for bad input, which for a page is its URL and for a dialog its form.
func statusOf(err error, badInput int) int {
	var invalid *fleet.InputError
	var refused *request.Refused
	switch {
	case err == nil:
		return http.StatusOK
	case errors.As(err, &invalid):
		return badInput
	case apierrors.IsInvalid(err):
		return http.StatusBadRequest
	case errors.Is(err, errReadOnly), apierrors.IsForbidden(err):
		return http.StatusForbidden
	case errors.As(err, &refused), errors.Is(err, errChanged), errors.As(err, new(*request.Changed)), errors.Is(err, fleet.ErrSizeChanged):
		return http.StatusConflict
	}
	return http.StatusBadGateway
}
