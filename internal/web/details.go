package web

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

type detailsModel struct {
	machine *fleet.Machine
	node    *corev1.Node
}

func (s *server) details(ctx context.Context, r *http.Request) (answer, error) {
	view, err := s.readClusterView(ctx, r, true)
	if err != nil {
		return answer{}, err
	}
	sel, err := selectionOf(view, r.PostForm)
	if err != nil {
		return answer{}, err
	}
	m := detailsModel{machine: sel.Machines[0]}
	if view.Workload != nil {
		m.node = view.Workload.NodeOf(m.machine.MachineRef)
	}
	return answer{body: detailsDialog(m)}, nil
}

func pairs(m map[string]string) (all []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		all = append(all, key+"="+m[key])
	}
	return all
}

// annotations are only those that bear on a removal: some distributions put their nodes' arguments in others, tokens and all.
func (m detailsModel) annotations() []string {
	return slices.DeleteFunc(pairs(m.node.Annotations), func(pair string) bool {
		return !strings.HasPrefix(pair, "cluster-autoscaler.kubernetes.io/") && !strings.HasPrefix(pair, "nodeshed.io/")
	})
}

func (m detailsModel) taints() (all []string) {
	for _, t := range m.node.Spec.Taints {
		all = append(all, t.ToString())
	}
	return all
}
