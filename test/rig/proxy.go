package rig

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Proxy stands between nodeshed and the management cluster, to make chosen requests go wrong.
type Proxy struct {
	// Kubeconfig leads through the proxy.
	Kubeconfig string

	faults sync.Map
}

// Request is a request that a fault may take over.
type Request struct {
	Method, Path, Body string

	w       http.ResponseWriter
	forward func(http.ResponseWriter)
}

// Land passes the request on, throws the answer away, and reports whether it succeeded.
func (r Request) Land() bool {
	answer := httptest.NewRecorder()
	r.forward(answer)
	return answer.Code < http.StatusMultipleChoices
}

// Fail answers with an error.
func (r Request) Fail(err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(r.w).Encode(status)
}

// Fault reports whether it has answered the request. If none has, the request goes through.
type Fault func(Request) bool

// Inject adds a fault, until remove is called.
func (p *Proxy) Inject(fault Fault) (remove func()) {
	p.faults.Store(&fault, nil)
	return func() { p.faults.Delete(&fault) }
}

// NewProxy starts a proxy on loopback, for the life of the process.
func (s *Sandbox) NewProxy() (*Proxy, error) {
	cfg, err := s.Config("management")
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(cfg.Host)
	if err != nil {
		return nil, err
	}
	upstream := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, ErrorLog: log.New(io.Discard, "", 0)}
	if upstream.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(cfg)); err != nil {
		return nil, err
	}
	p := &Proxy{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := Request{Method: r.Method, Path: r.URL.Path, Body: string(body), w: w, forward: func(w http.ResponseWriter) {
			r.Body = io.NopCloser(bytes.NewReader(body))
			upstream.ServeHTTP(w, r)
		}}
		for fault := range p.faults.Range {
			if (*fault.(*Fault))(request) {
				return
			}
		}
		request.forward(w)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, upstream.ErrorLog
	server.StartTLS()

	file, err := clientcmd.LoadFromFile(s.Kubeconfig())
	if err != nil {
		return nil, err
	}
	file.Clusters["management"].Server = server.URL
	file.Clusters["management"].CertificateAuthorityData = CertificateOf(server)
	out, err := os.CreateTemp(s.Dir, "proxy-*.kubeconfig")
	if err != nil {
		return nil, err
	}
	p.Kubeconfig = out.Name()
	_ = out.Close()
	return p, clientcmd.WriteToFile(*file, p.Kubeconfig)
}

// CertificateOf returns a test server's certificate, to be trusted.
func CertificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}
