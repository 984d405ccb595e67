package cli

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) connect() (*management.Conn, error) {
	cfg, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	var conn *management.Conn
	conn, err = management.ConnectWith(cfg, management.OwnCluster{Always: a.ownNodes || normalize(a.cluster) == fleet.OwnCluster,
		Namespace: func(ctx context.Context) (string, error) { return a.ownNamespace(ctx, conn) }})
	return conn, err
}

// ownNamespace is where a NodeRemoval for the kubeconfig's own cluster belongs: the operator's namespace, as far as that can be told.
func (a *app) ownNamespace(ctx context.Context, conn *management.Conn) (string, error) {
	if given := normalize(*a.kube.Namespace); given != "" {
		return given, nil
	}
	var binding rbacv1.ClusterRoleBinding
	switch err := conn.Get(ctx, client.ObjectKey{Name: install.Name}, &binding); {
	case err == nil && len(binding.Subjects) > 0 && binding.Subjects[0].Namespace != "":
		return binding.Subjects[0].Namespace, nil
	case apierrors.IsForbidden(err):
		return install.DefaultNamespace, nil
	case client.IgnoreNotFound(err) != nil:
		return "", err
	}
	// That is where `nodeshed operator` keeps its lease when it is run by hand.
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// session narrows to a namespace only if -n was given: people seldom know which one holds a node's machine.
func (a *app) session() (*request.Session, error) {
	s := &request.Session{Namespace: normalize(*a.kube.Namespace), Cluster: normalize(a.cluster), Workloads: map[string]*rest.Config{}}
	if len(validation.IsValidLabelValue(s.Cluster)) > 0 {
		return nil, usage("--cluster %q is not a cluster's name", a.cluster)
	}
	if s.Namespace != "" && len(validation.IsDNS1123Label(s.Namespace)) > 0 {
		return nil, usage("--namespace %q is not a namespace's name", s.Namespace)
	}
	for _, pair := range a.workloadContexts {
		cluster, context, _ := strings.Cut(pair, "=")
		if cluster == "" || context == "" {
			return nil, usage("--workload-context takes CLUSTER=CONTEXT, not %q", pair)
		}
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath = *a.kube.KubeConfig
		cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
		if err != nil {
			return nil, usage("--workload-context %s: %v", pair, err)
		}
		s.Workloads[normalize(cluster)] = cfg
	}
	var err error
	if s.Conn, err = a.connect(); err == nil {
		s.Sign()
	}
	s.Warn = func(warning string) { a.err.Say("Warning: %s.", warning) }
	return s, err
}

func normalize(word string) string { return strings.ToLower(strings.TrimSpace(word)) }
