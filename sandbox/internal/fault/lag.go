// Package fault holds the proxies through which the sandbox makes things go wrong.
package fault

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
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
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(upstream))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Lag{Address: listener.Addr().String()}
	quiet := log.New(io.Discard, "", 0)
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport,
		ErrorLog:  quiet,
		ModifyResponse: func(resp *http.Response) error {
			if u := resp.Request.URL; u.Query().Get("watch") == "true" && strings.HasSuffix(u.Path, "/machines") {
				resp.Body = l.late(resp.Request.Context(), resp.Body)
			}
			return nil
		},
	}}
	go func() {
		_ = server.ServeTLS(listener, filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	}()
	return l, nil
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
