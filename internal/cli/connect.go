package cli

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) connect() (*management.Conn, error) {
	cfg, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return management.Connect(cfg)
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
	s.Conn, err = a.connect()
	return s, err
}

func normalize(word string) string { return strings.ToLower(strings.TrimSpace(word)) }
