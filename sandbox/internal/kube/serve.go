package kube

import (
	"context"
	"net"
	"net/http"
	"time"
)

// ServeTLS serves on a free loopback port with the sandbox's certificate, until life ends. It passes fail the reason that it stopped.
func (c *Credentials) ServeTLS(life context.Context, handler http.Handler, fail func(error)) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(life, func() { _ = server.Close() })
	go func() { fail(server.ServeTLS(listener, c.path("tls.crt"), c.path("tls.key"))) }()
	return "https://" + listener.Addr().String(), nil
}
