package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeshed/nodeshed/test/record"
)

// Proxy stands between nodeshed and the management cluster, to make chosen requests go wrong.
type Proxy struct {
	// Kubeconfig leads through the proxy.
	Kubeconfig string

	server *httptest.Server
	faults sync.Map
	lag    atomic.Pointer[Lag]
	// workloads is nil unless the proxy stands before the workload clusters too.
	workloads *sync.Map
}

// Request is a request that a fault may take over.
type Request struct {
	Method, Path, Query, Body string
	// Token is its bearer token.
	Token string
	// Workload is set if it is for a workload cluster.
	Workload bool
	// Watch tells a watch from a list, whose path is the same.
	Watch bool

	w       http.ResponseWriter
	forward func(context.Context, http.ResponseWriter)
}

// Send passes the request on, even if its client has given up, and keeps the answer back.
func (r Request) Send() *httptest.ResponseRecorder {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	answer := httptest.NewRecorder()
	r.forward(ctx, answer)
	return answer
}

// Answer gives the client what Send has kept back.
func (r Request) Answer(answer *httptest.ResponseRecorder) {
	maps.Copy(r.w.Header(), answer.Header())
	r.w.WriteHeader(answer.Code)
	_, _ = r.w.Write(answer.Body.Bytes())
}

// Land passes the request on, throws the answer away, and reports whether it succeeded.
func (r Request) Land() bool { return r.Send().Code < http.StatusMultipleChoices }

// Drop breaks the request off with no answer. It does not return.
func (r Request) Drop() { panic(http.ErrAbortHandler) }

// Fail answers with an error.
func (r Request) Fail(err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(r.w).Encode(status)
}

// Throttle answers as an API server's fairness does.
func (r Request) Throttle() {
	r.w.Header().Set("Retry-After", "1")
	r.Fail(apierrors.NewTooManyRequests("injected", 1))
}

// Fault reports whether it has answered the request. If none has, the request goes through.
type Fault func(Request) bool

// Inject adds a fault, until remove is called.
func (p *Proxy) Inject(fault Fault) (remove func()) {
	p.faults.Store(&fault, nil)
	return func() { p.faults.Delete(&fault) }
}

// NewProxy starts a proxy on loopback, for the life of the process.
func (s *Sandbox) NewProxy() (*Proxy, error) { return s.startProxy(&Proxy{}) }

func (s *Sandbox) startProxy(p *Proxy) (*Proxy, error) {
	cfg, err := s.Config(s.home)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(cfg.Host)
	if err != nil {
		return nil, err
	}
	upstream := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, ModifyResponse: p.modify, ErrorLog: log.New(io.Discard, "", 0)}
	// A dialer gives it connections of its own. On shared ones, many operators' watches reach the server's limit of streams.
	cfg.Dial = (&net.Dialer{}).DialContext
	if upstream.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(cfg)); err != nil {
		return nil, err
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.URL.Scheme, r.URL.Host, r.Host = target.Scheme, target.Host, ""
		workload := p.route(r)
		request := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery, Body: string(body), Workload: workload, Watch: watches(r), w: w,
			Token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}
		request.forward = func(ctx context.Context, w http.ResponseWriter) {
			r.Body = io.NopCloser(bytes.NewReader(body))
			upstream.ServeHTTP(w, r.WithContext(ctx))
		}
		for fault := range p.faults.Range {
			if !record.Rehearses(r.Method, r.URL.RawQuery) && (*fault.(*Fault))(request) {
				return
			}
		}
		request.forward(r.Context(), w)
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, upstream.ErrorLog
	p.server.StartTLS()

	file, err := clientcmd.LoadFromFile(s.Kubeconfig())
	if err != nil {
		return nil, err
	}
	file.Clusters[s.home].Server = p.server.URL
	file.Clusters[s.home].CertificateAuthorityData = CertificateOf(p.server)
	out, err := os.CreateTemp(s.Dir, "proxy-*.kubeconfig")
	if err != nil {
		return nil, err
	}
	p.Kubeconfig = out.Name()
	_ = out.Close()
	return p, clientcmd.WriteToFile(*file, p.Kubeconfig)
}

func watches(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func (p *Proxy) modify(resp *http.Response) error {
	switch {
	case p.workloads == nil || resp.StatusCode != http.StatusOK:
	case watches(resp.Request):
		resp.Body = p.late(resp.Request, resp.Body)
	case readsSecrets(resp.Request):
		return p.redirect(resp)
	}
	return nil
}

// CertificateOf returns a test server's certificate, to be trusted.
func CertificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}
