package autoscaler

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeshed/nodeshed/internal/plan"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func TestTheLastWorkerGoesOnlyIfItNeverJoined(t *testing.T) {
	for name, c := range map[string]struct {
		provisioning, hasNode, refused bool
	}{
		"it failed to come":                  {provisioning: true},
		"it runs":                            {hasNode: true, refused: true},
		"its platform has yet to see it run": {provisioning: true, hasNode: true, refused: true},
	} {
		cluster := build.Cluster("w-1")
		cluster.Machines[0].Provisioning = c.provisioning
		var nodes []runtime.Object
		if c.hasNode {
			nodes = append(nodes, build.Node("w-1"))
		}
		_, err := draft(&sized{Input: plan.Input{Cluster: cluster, Workload: workload.NewSnapshot(nodes...)}}, cluster.Machines, "")
		if (err != nil) != c.refused || c.refused && !strings.Contains(fmt.Sprint(err), "last-worker") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
