// Package fault holds the proxies through which the sandbox makes things go wrong.
package fault

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Lagging are the resources whose watches can be delayed.
var Lagging = []string{"machines", "machinesets", "machinedeployments", "kubeadmcontrolplanes", "nodeclaims", "nodepools"}

// Lag stands between the machine controllers and their API server, and makes
// their watches run late, as a busy cache does.
type Lag struct {
	Address string
	delays  atomic.Pointer[map[string]time.Duration]
}

// StartLag serves TLS with the tls.crt and tls.key in certDir. Callers bring their own token.
func StartLag(upstream *rest.Config, certDir string) (*Lag, error) {
	l := &Lag{}
	l.Set(0)
	var err error
	l.Address, err = l.Also(upstream, certDir)
	return l, err
}

// Also puts the same lag in front of another API server, and returns the address for that.
func (l *Lag) Also(upstream *rest.Config, certDir string) (string, error) {
	return startProxy(upstream, certDir, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && req.URL.Query().Get("watch") == "true" && slices.Contains(Lagging, path.Base(req.URL.Path)) {
			resp.Body = l.late(req.Context(), path.Base(req.URL.Path), resp.Body)
		}
		return resp, err
	})
}

// Set delays the events of some resources from now on, and those of no other.
func (l *Lag) Set(d time.Duration, resources ...string) {
	delays := map[string]time.Duration{}
	for _, resource := range resources {
		delays[resource] = d
	}
	l.delays.Store(&delays)
}

// late shifts a stream in time. It reads ahead, so that delays do not add up.
func (l *Lag) late(ctx context.Context, resource string, body io.ReadCloser) io.ReadCloser {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1<<14)
	go func() {
		defer close(chunks)
		defer body.Close()
		buf := make([]byte, 64<<10)
		for {
			n, err := body.Read(buf)
			select {
			case chunks <- chunk{bytes.Clone(buf[:n]), time.Now().Add((*l.delays.Load())[resource])}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	r, w := io.Pipe()
	go func() {
		defer w.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if _, err := w.Write(c.data); err != nil {
				return
			}
		}
	}()
	return r
}
