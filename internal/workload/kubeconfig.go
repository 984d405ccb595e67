// Package workload connects to workload clusters and takes snapshots of them.
package workload

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Config returns the connection to a cluster: a copy of local, which is the management cluster's, or the one in its kubeconfig Secret.
func Config(ctx context.Context, management client.Reader, local *rest.Config, namespace string, access fleet.Access) (*rest.Config, error) {
	if access.Local {
		return rest.CopyConfig(local), nil
	}
	ref := access.Secret
	secret, err := findSecret(ctx, management, namespace, ref)
	if err != nil {
		return nil, fmt.Errorf("reading its kubeconfig: %w", err)
	}
	cfg, err := parseKubeconfig(secret.Data[ref.Key])
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in Secret %s/%s %w", namespace, secret.Name, err)
	}
	return cfg, nil
}

func findSecret(ctx context.Context, management client.Reader, namespace string, ref fleet.SecretKey) (*corev1.Secret, error) {
	if ref.Label != "" {
		label, value, _ := strings.Cut(ref.Label, "=")
		var list corev1.SecretList
		switch err := management.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{label: value}); {
		case err != nil:
			return nil, err
		case len(list.Items) == 1:
			return &list.Items[0], nil
		case len(list.Items) > 1:
			return nil, fmt.Errorf("namespace %s may have one Secret with the label %s, and has %d", namespace, ref.Label, len(list.Items))
		}
	}
	secret := &corev1.Secret{}
	err := management.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, secret)
	if apierrors.IsNotFound(err) && ref.Label != "" {
		err = fmt.Errorf("namespace %s needs the Secret %s, or else one Secret with the label %s and the key %s, and has neither", namespace, ref.Name, ref.Label, ref.Key)
	}
	return secret, err
}

// parseKubeconfig trusts nothing but inline data: whoever can write the Secret
// must not get to run a program here, or to have a local file sent somewhere.
// Its errors quote nothing, since the text holds credentials.
func parseKubeconfig(data []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("is not valid")
	}
	if what := reachesOutside(file); what != "" {
		return nil, fmt.Errorf("is refused because it names %s; only inline credentials are accepted", what)
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("has no usable current context")
	}
	if u, err := url.Parse(cfg.Host); err != nil || u.User != nil {
		return nil, errors.New("has a server address that is not valid, or that holds credentials")
	}
	return cfg, nil
}

func reachesOutside(file *clientcmdapi.Config) string {
	for _, user := range file.AuthInfos {
		switch {
		case user.Exec != nil:
			return "an exec plugin"
		case user.AuthProvider != nil:
			return "an auth provider"
		case user.TokenFile != "", user.ClientCertificate != "", user.ClientKey != "":
			return "a local file"
		}
	}
	for _, cluster := range file.Clusters {
		if cluster.CertificateAuthority != "" {
			return "a local file"
		}
	}
	return ""
}
