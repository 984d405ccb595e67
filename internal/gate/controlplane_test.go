package gate

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestQueuedReplacementsCountAsTheyDoForTheQuorumGuard(t *testing.T) {
	for name, c := range map[string]struct {
		nodes, queued, removes string
		holds                  bool
	}{
		"none is queued":                     {nodes: "etcd-1 etcd-2 etcd-3! etcd-4! etcd-5", removes: "etcd-4", holds: true},
		"the next of each role counts":       {nodes: "etcd-1 etcd-2 kubeadm-1 kubeadm-2! kubeadm-3!", queued: "etcd-1 kubeadm-1", removes: "kubeadm-3"},
		"only the next of a role counts":     {nodes: "etcd-1 etcd-2 etcd-3 etcd-4! etcd-5!", queued: "etcd-1 etcd-2", removes: "etcd-5", holds: true},
		"a machine without etcd is not held": {nodes: "etcd-1 etcd-2 etcd-3! cp-1 cp-2!", queued: "etcd-1", removes: "cp-2", holds: true},
	} {
		t.Run(name, func(t *testing.T) {
			removal := build.Running("r", v1.ActionRemove, v1.StateRemoving, c.removes)
			peer := build.Running("peer", v1.ActionReplace, v1.StateRemoving, strings.Fields(c.queued)...)
			v := View{Removal: &removal, Peers: []v1.NodeRemoval{peer}, Cluster: build.Cluster(c.nodes)}
			if got := quorumHolds(v, []types.UID{build.UID(c.removes)}); got != c.holds {
				t.Errorf("got %t", got)
			}
		})
	}
}
