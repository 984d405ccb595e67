package operator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// addressMark sets the provider's address off from the rest of a lease's holder.
	addressMark = "@"
	// podIPVariable has the address of a provider that listens on every interface.
	podIPVariable = "POD_IP"
	relayTimeout  = 5 * time.Second
)

// relay is the autoscaler provider's listener. A standby passes each connection on to the leader
// without reading it, so mutual TLS runs between the autoscaler and the leader.
type relay struct {
	net.Listener
	log logr.Logger
	// leader returns the address that the lease's holder has published.
	leader func(context.Context) (string, error)
	// loopbackOnly is set where there is no TLS.
	loopbackOnly bool
	own          chan net.Conn
	closed       chan struct{}
}

func newRelay(listener net.Listener, log logr.Logger, loopbackOnly bool, leader func(context.Context) (string, error)) *relay {
	return &relay{Listener: listener, log: log, leader: leader, loopbackOnly: loopbackOnly, own: make(chan net.Conn), closed: make(chan struct{})}
}

// advertised returns where other operators reach a listener, or nothing if that is unknown.
func advertised(address string) string {
	host, port, err := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = os.Getenv(podIPVariable)
	}
	if err != nil || host == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

func leaderAt(c client.Reader, key types.NamespacedName) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		var lease coordinationv1.Lease
		if err := c.Get(ctx, key, &lease); err != nil {
			return "", err
		}
		if _, address, ok := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), addressMark); ok {
			return address, nil
		}
		return "", errors.New("no leader has published its address")
	}
}

// run hands out connections until the listener is closed.
func (r *relay) run(ctx context.Context, elected <-chan struct{}) {
	defer close(r.closed)
	defer context.AfterFunc(ctx, func() { _ = r.Close() })()
	for {
		conn, err := r.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			r.log.Error(err, "Could not accept a connection")
			continue
		}
		select {
		case <-elected:
			select {
			case r.own <- conn:
			case <-ctx.Done():
				_ = conn.Close()
			}
		default:
			go r.forward(ctx, conn, elected)
		}
	}
}

// Accept returns the connections that this operator is to serve itself.
func (r *relay) Accept() (net.Conn, error) {
	select {
	case conn := <-r.own:
		return conn, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func (r *relay) forward(ctx context.Context, conn net.Conn, elected <-chan struct{}) {
	defer conn.Close()
	upstream, err := r.dialLeader(ctx)
	if err != nil {
		r.log.Error(err, "Could not pass a connection of the autoscaler on to the leader")
		return
	}
	defer upstream.Close()
	done := make(chan struct{}, 2)
	for to, from := range map[net.Conn]net.Conn{conn: upstream, upstream: conn} {
		go func() {
			_, _ = io.Copy(to, from) // however it ends, both sides are closed
			done <- struct{}{}
		}()
	}
	select {
	case <-done:
	case <-elected: // the old leader may hang without closing anything
	case <-ctx.Done():
	}
}

func (r *relay) dialLeader(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	address, err := r.leader(ctx)
	if err != nil {
		return nil, err
	}
	switch host, _, _ := net.SplitHostPort(address); {
	case address == advertised(r.Addr().String()):
		return nil, errors.New("the lease is still that of this operator's last run")
	case r.loopbackOnly && !net.ParseIP(host).IsLoopback():
		return nil, fmt.Errorf("the leader is at %q, and without mutual TLS nothing leaves loopback", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
