package plain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Karpenter's keys are known here, so that an account which may not read its objects still keeps it from a drained node.
const (
	KarpenterPoolLabel = "karpenter.sh/nodepool"
	DoNotDisrupt       = "karpenter.sh/do-not-disrupt"
)

// provider is whatever has made a node.
type provider struct {
	name string
	// deletion says how to be rid of a drained node there.
	deletion string
}

var (
	eks = provider{"EKS", "run `aws autoscaling terminate-instance-in-auto-scaling-group --instance-id ID` with --should-decrement-desired-capacity, " +
		"or with --no-should-decrement-desired-capacity to have it replaced"}
	gke       = provider{"GKE", "run `gcloud compute instance-groups managed delete-instances GROUP --instances NODE`, or `recreate-instances` to have it replaced"}
	aks       = provider{"AKS", "run `az aks nodepool delete-machines --machine-names NODE`, and scale the pool up again to have it replaced"}
	k3s       = provider{"k3s", "run k3s's uninstall script on the host, and `kubectl delete node NODE`"}
	karpenter = provider{"Karpenter", "run `kubectl delete node NODE`; to remove it with nodeshed instead, get permission to list Karpenter's NodePools and NodeClaims"}
	hosted    = provider{"Kubernetes", "delete it with your provider's tools"}
	unknown   = provider{"Kubernetes", "take the host out of service (`kubeadm reset`, if kubeadm set it up), and run `kubectl delete node NODE`"}
)

// poolLabels are tried in order.
var poolLabels = []struct {
	key string
	provider
}{
	{KarpenterPoolLabel, karpenter},
	{"eks.amazonaws.com/nodegroup", eks},
	{"alpha.eksctl.io/nodegroup-name", eks},
	{"cloud.google.com/gke-nodepool", gke},
	{"kubernetes.azure.com/agentpool", aks},
	{"agentpool", aks},
	{"kops.k8s.io/instancegroup", hosted},
	{"doks.digitalocean.com/node-pool", hosted},
	{"lke.linode.com/pool-id", hosted},
	{"worker.gardener.cloud/pool", hosted},
}

// originOf returns a node's provider, and its pool if a label names one.
func originOf(node *corev1.Node) (provider, string) {
	for _, label := range poolLabels {
		if pool := node.Labels[label.key]; pool != "" {
			return label.provider, pool
		}
	}
	if strings.Contains(node.Status.NodeInfo.KubeletVersion, "+k3s") {
		return k3s, ""
	}
	return unknown, ""
}

// cannotDelete says what to do instead of a removal or a replacement.
func cannotDelete(node *corev1.Node) fleet.Capability {
	if metav1.HasAnnotation(node.ObjectMeta, "cluster.x-k8s.io/machine") {
		return fleet.Unsupported("Cluster API manages these nodes from another cluster; to remove or replace one, point --context at that management cluster")
	}
	from, _ := originOf(node)
	return fleet.Unsupported("nodeshed can drain these nodes, but cannot delete their machines; run `nodeshed drain NODE`, then " + from.deletion)
}

func shieldOf(node *corev1.Node) string {
	if metav1.HasLabel(node.ObjectMeta, KarpenterPoolLabel) {
		return DoNotDisrupt
	}
	return ""
}
