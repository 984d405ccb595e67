package kubeadm

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

// Gateway stands in front of a kubeadm cluster's API server. It passes
// everything on but port-forwards to etcd pods, which no kubelet could answer.
type Gateway struct {
	Cluster    fleetfile.Cluster
	Server     *rest.Config
	Management client.Client
	Etcd       *cloud.Etcd
}

// Start serves TLS with the tls.crt and tls.key in certDir, and returns the address. Callers bring their own token.
func (g Gateway) Start(certDir string) (string, error) {
	target, err := url.Parse(g.Server.Host)
	if err != nil {
		return "", err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(g.Server))
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{Transport: transport, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		g.hideOtherClusters(r.Out)
	}}
	mux := http.NewServeMux()
	mux.Handle("/", proxy)
	mux.HandleFunc("/api/v1/namespaces/kube-system/pods/{pod}/portforward", g.portForward)
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: mux}
	go func() {
		_ = server.ServeTLS(listener, filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	}()
	return listener.Addr().String(), nil
}

// hideOtherClusters lets the cluster share an API server. The controller
// halts when it sees a control-plane Node that has no Machine of its own.
func (g Gateway) hideOtherClusters(r *http.Request) {
	if r.URL.Path != "/api/v1/nodes" || !strings.Contains(r.UserAgent(), managerName) {
		return
	}
	query := r.URL.Query()
	query.Set("labelSelector", strings.TrimPrefix(query.Get("labelSelector")+","+cloud.ClusterLabel+"="+g.Cluster.Name, ","))
	r.URL.RawQuery = query.Encode()
}

// portForward speaks SPDY only. A client that tries WebSockets first falls back to it.
func (g Gateway) portForward(w http.ResponseWriter, r *http.Request) {
	node, ok := strings.CutPrefix(r.PathValue("pod"), "etcd-")
	if !ok {
		http.Error(w, "only etcd pods have a port in the sandbox", http.StatusNotFound)
		return
	}
	if r.Method != http.MethodPost {
		http.Error(w, "use SPDY", http.StatusBadRequest)
		return
	}
	ctx := r.Context()
	certificate, err := g.etcdCertificate(ctx)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // Handshake has answered
	}
	streams := make(chan net.Conn)
	closed := make(chan struct{})
	defer close(closed)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replySent <-chan struct{}) error {
		if data, ok := stream.(net.Conn); ok && stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
			go func() {
				<-replySent
				select {
				case streams <- data:
				case <-closed:
				}
			}()
		}
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	(&etcdMember{etcd: g.Etcd, node: node}).serve(tunnel{conn, streams}, certificate)
}

// tunnel is a listener whose connections are the data streams of one port-forward.
type tunnel struct {
	httpstream.Connection
	streams <-chan net.Conn
}

func (t tunnel) Accept() (net.Conn, error) {
	select {
	case stream := <-t.streams:
		return stream, nil
	case <-t.CloseChan():
		return nil, net.ErrClosed
	}
}

func (tunnel) Addr() net.Addr { return &net.TCPAddr{} }
