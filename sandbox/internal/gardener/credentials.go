package gardener

import (
	"context"
	"errors"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloudapi"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

const (
	credentialsName = "cloudprovider"
	urlKey          = "url"
	tokenKey        = "token"
)

// CloudCredentials returns the Secret that a MachineClass refers to, and that leads the driver to the cloud.
func CloudCredentials(c fleetfile.Cluster, api cloudapi.Endpoint) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: meta(c, credentialsName), Data: map[string][]byte{
		urlKey: []byte(api.URL), tokenKey: []byte(api.Token),
		"userData": []byte("unused"), // MCM makes no VM without it
	}}
}

// send fails only with one of MCM's codes, which decide how soon it tries again.
func send(ctx context.Context, credentials *corev1.Secret, o cloudapi.Order) (cloudapi.Answer, error) {
	a, err := cloudapi.Endpoint{URL: string(credentials.Data[urlKey]), Token: string(credentials.Data[tokenKey])}.Send(ctx, o)
	switch {
	case err == nil:
		return a, nil
	case errors.Is(err, cloud.ErrNoVM):
		return a, status.Error(codes.NotFound, err.Error())
	case errors.Is(err, cloud.ErrOutOfStock):
		return a, status.Error(codes.ResourceExhausted, err.Error())
	}
	return a, status.Error(codes.Unavailable, err.Error())
}
