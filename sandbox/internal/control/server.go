// Package control lets other processes give orders to a running sandbox, over
// HTTP on loopback. The address and the token are in the sandbox's control.json.
package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodeshed/nodeshed/sandbox/internal/fault"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

// endpoint is the content of control.json.
type endpoint struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

// Serve takes orders until the process ends. Each order is a POST to its
// name, with its argument as the body.
func Serve(s *site.Site, dir site.Dir) error {
	mux := http.NewServeMux()
	order := func(name string, do func(ctx context.Context, arg string) error) {
		mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
			arg, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
			if err == nil {
				err = do(r.Context(), string(arg))
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	order("apply", func(ctx context.Context, file string) error {
		f, err := fleetfile.Parse([]byte(file))
		if err != nil {
			return err
		}
		return s.Apply(ctx, f)
	})
	order("lag", func(_ context.Context, arg string) error {
		d, resources, err := parseLag(arg)
		if err == nil {
			s.SetLag(d, resources...)
		}
		return err
	})
	order("restart", func(_ context.Context, cluster string) error { return s.RestartControllers(cluster) })
	order("stop-vm", s.StopVM)
	order("cut", func(_ context.Context, cluster string) error { return s.SetCut(cluster, true) })
	order("mend", func(_ context.Context, cluster string) error { return s.SetCut(cluster, false) })
	order("wait", func(ctx context.Context, _ string) error { <-ctx.Done(); return nil })
	mux.HandleFunc("POST /ledger", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(s.Ledger()) })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	e := endpoint{URL: "http://" + listener.Addr().String(), Token: rand.Text()}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+e.Token)) != 1 {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()

	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(dir.Control(), data, 0o600)
}

// parseLag reads a delay, and then the resources that it is for.
func parseLag(arg string) (time.Duration, []string, error) {
	delay, rest, _ := strings.Cut(strings.ToLower(strings.TrimSpace(arg)), " ")
	d, err := time.ParseDuration(delay)
	if err != nil || d < 0 {
		return 0, nil, fmt.Errorf("%q is not a delay such as 2s, or 0 for none", delay)
	}
	resources := strings.Fields(cmp.Or(rest, "machines"))
	for _, resource := range resources {
		if !slices.Contains(fault.Lagging, resource) {
			return 0, nil, fmt.Errorf("%q is none of %s", resource, strings.Join(fault.Lagging, ", "))
		}
	}
	return d, resources, nil
}
