// Package cloudapi offers the cloud to a provider that runs in another process. As with a real cloud, they speak HTTP.
package cloudapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

// Verb is a method of cloud.Project.
type Verb string

// The verbs.
const (
	Launch    Verb = "launch"
	Boot      Verb = "boot"
	Describe  Verb = "describe"
	Terminate Verb = "terminate"
	List      Verb = "list"
)

// Order is one call. Spec and Labels are for Launch.
type Order struct {
	Verb    Verb
	Machine string
	Spec    cloud.MachineSpec
	Labels  map[string]string
}

// Answer is what came of it.
type Answer struct {
	VM    cloud.Instance
	VMs   []cloud.Instance
	Error string
}

// Endpoint leads to one cluster's VMs.
type Endpoint struct{ URL, Token string }

// Serve offers a project until the process ends. VMs boot until ctx ends.
func Serve(ctx context.Context, vms cloud.Project) (Endpoint, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Endpoint{}, err
	}
	token := rand.Text()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var o Order
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
		} else if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			_ = json.NewEncoder(w).Encode(o.carryOut(ctx, vms))
		}
	})}
	go func() { _ = server.Serve(listener) }()
	return Endpoint{URL: "http://" + listener.Addr().String(), Token: token}, nil
}

func (o Order) carryOut(ctx context.Context, vms cloud.Project) (a Answer) {
	var err error
	switch o.Verb {
	case Launch:
		a.VM, err = vms.Launch(o.Machine, o.Spec, o.Labels)
	case Boot:
		a.VM, err = vms.Boot(ctx, o.Machine)
	case Describe:
		a.VM, err = vms.Describe(o.Machine)
	case Terminate:
		err = vms.Terminate(ctx, o.Machine)
	case List:
		a.VMs = vms.List()
	default:
		err = fmt.Errorf("the cloud cannot %q", o.Verb)
	}
	if err != nil {
		a.Error = err.Error()
	}
	return a
}

// Send returns cloud.ErrNoVM and cloud.ErrOutOfStock as the project would.
func (e Endpoint) Send(ctx context.Context, o Order) (Answer, error) {
	a, err := e.post(ctx, o)
	switch {
	case err != nil || a.Error == "":
		return a, err
	case a.Error == cloud.ErrNoVM.Error():
		return a, cloud.ErrNoVM
	case a.Error == cloud.ErrOutOfStock.Error():
		return a, cloud.ErrOutOfStock
	}
	return a, errors.New(a.Error)
}

func (e Endpoint) post(ctx context.Context, o Order) (a Answer, err error) {
	body, err := json.Marshal(o)
	if err != nil {
		return a, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	req.Header.Set("Authorization", "Bearer "+e.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return a, fmt.Errorf("the cloud answered %s", resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&a)
	return a, err
}
