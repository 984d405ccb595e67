// Package fault holds the proxies through which the sandbox makes things go wrong.
package fault

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Lag stands between the machine controllers and their API server, and makes
// their watches of Machines run late, as a busy cache does.
type Lag struct {
	Address string
	delay   atomic.Int64
}

// StartLag serves TLS with the tls.crt and tls.key in certDir. Callers bring their own token.
func StartLag(upstream *rest.Config, certDir string) (*Lag, error) {
	l := &Lag{}
	var err error
	l.Address, err = startProxy(upstream, certDir, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && req.URL.Query().Get("watch") == "true" && strings.HasSuffix(req.URL.Path, "/machines") {
			resp.Body = l.late(req.Context(), resp.Body)
		}
		return resp, err
	})
	return l, err
}

// Set changes the delay for events from now on.
func (l *Lag) Set(d time.Duration) { l.delay.Store(int64(d)) }

// late shifts a stream in time. It reads ahead, so that delays do not add up.
func (l *Lag) late(ctx context.Context, body io.ReadCloser) io.ReadCloser {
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
			case chunks <- chunk{bytes.Clone(buf[:n]), time.Now().Add(time.Duration(l.delay.Load()))}:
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
