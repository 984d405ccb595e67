package rig

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// Relay is a forwarded port that can be cut.
type Relay struct {
	Origin string
	server *httptest.Server
	cut    atomic.Bool
}

// NewRelay forwards to a server on loopback until the test ends.
func NewRelay(t testing.TB, origin string) *Relay {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(Must(url.Parse(origin))(t))
	forward.ErrorLog = log.New(io.Discard, "", 0)
	r := &Relay{}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.cut.Load() {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, req)
	}))
	r.Origin = r.server.URL
	t.Cleanup(func() {
		r.Cut(true)
		r.server.Close()
	})
	return r
}

// Cut drops every connection, and every later one until it is called with false.
func (r *Relay) Cut(cut bool) {
	if r.cut.Store(cut); cut {
		r.server.CloseClientConnections()
	}
}
