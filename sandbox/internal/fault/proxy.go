package fault

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
)

// startProxy serves TLS with the tls.crt and tls.key in certDir, and returns its
// address. Callers bring their own token. wrap goes around each trip to upstream.
func startProxy(upstream *rest.Config, certDir string, wrap func(*http.Request, http.RoundTripper) (*http.Response, error)) (string, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return "", err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(upstream))
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	quiet := log.New(io.Discard, "", 0)
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: roundTripper(func(req *http.Request) (*http.Response, error) { return wrap(req, transport) }),
		ErrorLog:  quiet,
	}}
	go func() {
		_ = server.ServeTLS(listener, filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	}()
	return listener.Addr().String(), nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
