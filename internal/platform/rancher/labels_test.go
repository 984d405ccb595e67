package rancher

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

func TestTheLabelsThatUsersEditDecideTheShare(t *testing.T) {
	source, rendered := &Cluster{Spec: ClusterSpec{RKEConfig: &RKEConfig{}}}, &fleet.Cluster{Labels: labels.Set{"share": "stale"}}
	source.Labels = labels.Set{"share": "red"}
	if source.describe(rendered, nodePlans{}); !rendered.In(labels.Set{"share": "red"}.AsSelector()) {
		t.Errorf("the cluster has the labels %v", rendered.Labels)
	}
}
