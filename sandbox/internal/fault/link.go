package fault

import (
	"io"
	"net"
	"sync"
)

// Link is the network path from the management cluster to one workload cluster.
type Link struct {
	Address string

	mu    sync.Mutex
	cut   bool
	conns map[net.Conn]struct{}
}

// StartLink forwards TCP from a free loopback port to upstream.
func StartLink(upstream string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{Address: listener.Addr().String(), conns: map[net.Conn]struct{}{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.forward(conn, upstream)
		}
	}()
	return l, nil
}

// SetCut drops every connection. While the link is cut, new ones get no
// answer at all, which is harder on a client than a refusal.
func (l *Link) SetCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
	for conn := range l.conns {
		_ = conn.Close()
	}
}

func (l *Link) forward(conn net.Conn, upstream string) {
	l.mu.Lock()
	cut := l.cut
	l.conns[conn] = struct{}{}
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, conn)
		_ = conn.Close()
	}()

	if cut {
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, conn)
		_ = server.Close()
	}()
	_, _ = io.Copy(conn, server)
}
