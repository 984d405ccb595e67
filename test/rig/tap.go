package rig

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Tap shows what nodeshed reads from an API server, which the audit logs leave out.
type Tap struct {
	// Kubeconfig is the path of one that leads through the tap.
	Kubeconfig string

	mu    sync.Mutex
	reads []*Read
}

// Read is a GET request.
type Read struct {
	// Last is the end of its path: the resource, for a list or a watch.
	Last        string
	Query       url.Values
	Watch, Open bool
}

// NewTap stands before the server of a kubeconfig's current context, on loopback, until the test ends.
func NewTap(t testing.TB, kubeconfig []byte) *Tap {
	t.Helper()
	cfg, file := Must(clientcmd.RESTConfigFromKubeConfig(kubeconfig))(t), Must(clientcmd.Load(kubeconfig))(t)
	target := Must(url.Parse(cfg.Host))(t)
	upstream := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, ErrorLog: log.New(io.Discard, "", 0),
		Transport: Must(rest.TransportFor(rest.AnonymousClientConfig(cfg)))(t)}
	tap := &Tap{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.HasPrefix(r.UserAgent(), "nodeshed") && !strings.HasPrefix(r.UserAgent(), "nodeshed-sandbox") {
			defer tap.open(r.URL)()
		}
		upstream.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, upstream.ErrorLog
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() }) // server.Close would wait for the watches

	cluster := file.Clusters[file.Contexts[file.CurrentContext].Cluster]
	cluster.Server, cluster.CertificateAuthorityData = server.URL, CertificateOf(server)
	Check(t, os.WriteFile(tap.Kubeconfig, Must(clientcmd.Write(*file))(t), 0o600))
	return tap
}

func (tap *Tap) open(u *url.URL) (closed func()) {
	read := &Read{Last: path.Base(u.Path), Query: u.Query(), Watch: u.Query().Get("watch") == "true", Open: true}
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.reads = append(tap.reads, read)
	return func() {
		tap.mu.Lock()
		defer tap.mu.Unlock()
		read.Open = false
	}
}

// Reads returns those so far that match.
func (tap *Tap) Reads(matches func(Read) bool) (reads []Read) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	for _, read := range tap.reads {
		reads = append(reads, *read)
	}
	return slices.DeleteFunc(reads, func(r Read) bool { return !matches(r) })
}
