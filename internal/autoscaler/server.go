package autoscaler

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Options are the provider's settings. It is off unless Listen is set.
type Options struct {
	Listen  string
	Cluster fleet.Key
	// CertFile, KeyFile and ClientCAFile turn mutual TLS on.
	CertFile, KeyFile, ClientCAFile string
	StaleAfter                      time.Duration
	GPULabel                        string
}

// Check finds mistakes before anything starts.
func (o *Options) Check() error {
	host, port, err := net.SplitHostPort(o.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%q is no address to listen on; give HOST:PORT", o.Listen)
	case o.StaleAfter <= 0:
		return errors.New("a mark must be given some time before it is stale, or it is cleared just ahead of its scale-down")
	case o.secure() && (o.CertFile == "" || o.KeyFile == "" || o.ClientCAFile == ""):
		return errors.New("mutual TLS takes a certificate, its key and the clients' CA, all three")
	case o.secure():
		_, err = o.loadTLS(nil)
		return err
	case host != "localhost" && !net.ParseIP(host).IsLoopback():
		return fmt.Errorf("%s is not on loopback, and whoever reaches it can delete machines, so it needs mutual TLS", o.Listen)
	}
	return nil
}

func (o *Options) secure() bool { return o.CertFile+o.KeyFile+o.ClientCAFile != "" }

// loadTLS runs for each connection, which is how renewed certificates are picked up.
func (o *Options) loadTLS(*tls.ClientHelloInfo) (*tls.Config, error) {
	cert, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("reading the provider's certificate: %w", err)
	}
	pem, err := os.ReadFile(o.ClientCAFile)
	if err != nil {
		return nil, fmt.Errorf("reading the clients' CA: %w", err)
	}
	clients := x509.NewCertPool()
	if !clients.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate", o.ClientCAFile)
	}
	// A client without a certificate gets as far as intercept, which can tell it what is wrong.
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{cert}, ClientCAs: clients, ClientAuth: tls.VerifyClientCertIfGiven}, nil
}

// Start serves until ctx ends. Only the leader runs it, since only that knows of a removal before its cache does.
func (p *Provider) Start(ctx context.Context) error {
	opts := []grpc.ServerOption{grpc.UnaryInterceptor(p.intercept)}
	if p.secure() {
		opts = append(opts, grpc.Creds(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: p.loadTLS})))
	}
	server := grpc.NewServer(opts...)
	wire.RegisterCloudProviderServer(server, p)
	listener := p.Listener
	if listener == nil {
		var err error
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", p.Listen); err != nil {
			return fmt.Errorf("serving the autoscaler provider: %w", err)
		}
	}
	go p.sweep(ctx)
	defer context.AfterFunc(ctx, server.Stop)()
	p.log.Info("Serving the autoscaler provider", "address", listener.Addr().String(), "mutualTLS", p.secure())
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// longestCall bounds the call of a client that sets no deadline.
const longestCall = 30 * time.Second

func (p *Provider) intercept(ctx context.Context, req any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if p.secure() && !verified(ctx) {
		return nil, status.Error(codes.Unauthenticated, "a client certificate is required")
	}
	// Stop early enough for the answer to arrive, so that the client knows what became of its request.
	left := longestCall
	if deadline, ok := ctx.Deadline(); ok {
		left = min(left, time.Until(deadline)*4/5)
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	answer, err := handle(ctx, req)
	if _, coded := status.FromError(err); !coded {
		code := codes.Unavailable
		if ctx.Err() != nil {
			code = codes.DeadlineExceeded
		}
		err = status.Error(code, err.Error())
	}
	if err != nil && status.Code(err) != codes.Unimplemented {
		p.log.Error(err, "A call of the autoscaler failed", "method", call.FullMethod)
	}
	return answer, err
}

func verified(ctx context.Context) bool {
	client, ok := peer.FromContext(ctx)
	if !ok {
		return false
	}
	info, ok := client.AuthInfo.(credentials.TLSInfo)
	return ok && len(info.State.VerifiedChains) > 0
}
