package workloads

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/keda"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin/cnpg"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin/kubevirt"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin/longhorn"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin/strimzi"
)

var operators = map[string]*standin.Operator{
	fleetfile.Strimzi:       strimzi.Operator,
	fleetfile.KubeVirt:      kubevirt.Operator,
	fleetfile.CloudNativePG: cnpg.Operator,
	fleetfile.Longhorn:      longhorn.Operator,
}

// AddToScheme registers the kinds of every stand-in that runs in a workload cluster.
func AddToScheme(s *runtime.Scheme) {
	keda.AddToScheme(s)
	for _, o := range operators {
		for kind, register := range o.Kinds {
			register(s, kind)
		}
	}
}
