package gardener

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

	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

// The driver runs in MCM's process and the cloud in the sandbox's. As with a
// real cloud, they speak HTTP, with credentials that a MachineClass refers to.
const (
	credentialsName = "cloudprovider"
	urlKey          = "url"
	tokenKey        = "token"
)

type verb string

const (
	launch    verb = "launch"
	boot      verb = "boot"
	describe  verb = "describe"
	terminate verb = "terminate"
	list      verb = "list"
)

type order struct {
	Verb    verb
	Machine string
	Spec    cloud.MachineSpec
}

type answer struct {
	VM      cloud.Instance
	VMs     []cloud.Instance
	Code    codes.Code
	Message string
}

// ServeCloud offers the cloud to one cluster's driver until the process ends,
// and returns the Secret that leads to it. VMs boot until ctx ends.
func ServeCloud(ctx context.Context, c fleetfile.Cluster, vms cloud.Project) (*corev1.Secret, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	token := rand.Text()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var o order
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
		} else if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			_ = json.NewEncoder(w).Encode(o.carryOut(ctx, vms))
		}
	})}
	go func() { _ = server.Serve(listener) }()
	return &corev1.Secret{ObjectMeta: meta(c, credentialsName), Data: map[string][]byte{
		urlKey: []byte("http://" + listener.Addr().String()), tokenKey: []byte(token),
		"userData": []byte("unused"), // MCM makes no VM without it
	}}, nil
}

func (o order) carryOut(ctx context.Context, vms cloud.Project) answer {
	var a answer
	var err error
	switch o.Verb {
	case launch:
		a.VM, err = vms.Launch(o.Machine, o.Spec, map[string]string{workerPoolLabel: o.Spec.Pool})
	case boot:
		a.VM, err = vms.Boot(ctx, o.Machine)
	case describe:
		a.VM, err = vms.Describe(o.Machine)
	case terminate:
		err = vms.Terminate(ctx, o.Machine)
	case list:
		a.VMs = vms.List()
	default:
		err = fmt.Errorf("the cloud cannot %q", o.Verb)
	}
	switch {
	case err == nil:
		return a
	case errors.Is(err, cloud.ErrNoVM):
		a.Code = codes.NotFound
	case errors.Is(err, cloud.ErrOutOfStock):
		a.Code = codes.ResourceExhausted
	default:
		a.Code = codes.Unavailable
	}
	a.Message = err.Error()
	return a
}

// send fails only with one of MCM's codes, which decide how soon it tries again.
func (o order) send(ctx context.Context, credentials *corev1.Secret) (answer, error) {
	a, err := o.post(ctx, credentials)
	if err != nil {
		return a, status.Error(codes.Unavailable, err.Error())
	}
	if a.Code != codes.OK {
		return a, status.Error(a.Code, a.Message)
	}
	return a, nil
}

func (o order) post(ctx context.Context, credentials *corev1.Secret) (a answer, err error) {
	body, err := json.Marshal(o)
	if err != nil {
		return a, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(credentials.Data[urlKey]), bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	req.Header.Set("Authorization", "Bearer "+string(credentials.Data[tokenKey]))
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
