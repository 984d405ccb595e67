package rancher

import (
	"crypto/sha256"
	"fmt"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Rancher's labels, and the hook on its etcd machines.
const (
	clusterLabel      = "rke.cattle.io/cluster-name"
	poolLabel         = "rke.cattle.io/rke-machine-pool-name"
	etcdLabel         = "rke.cattle.io/etcd-role"
	controlPlaneLabel = "rke.cattle.io/control-plane-role"
	workerLabel       = "rke.cattle.io/worker-role"
	machineNameLabel  = "rke.cattle.io/machine-name"
	machineIDLabel    = "rke.cattle.io/machine-id"
	initNodeLabel     = "rke.cattle.io/init-node"
	pinLabel          = "rke.cattle.io/init-node-machine-id"
	osLabel           = "cattle.io/os"

	joinURLAnnotation  = "rke.cattle.io/join-url"
	joinedToAnnotation = "rke.cattle.io/joined-to"

	hook      = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/rke-bootstrap-cleanup"
	hookOwner = "rke-bootstrap-controller"

	planSecretType = "rke.cattle.io/machine-plan"
)

const (
	// delayAnnotation on a provisioning Cluster is how long a change takes to reach its deployment.
	delayAnnotation = "sandbox.nodeshed.io/render-delay"
	// versionAnnotation on a provisioning Cluster is the release of Rancher that the stand-in behaves as.
	versionAnnotation = "sandbox.nodeshed.io/rancher-version"
	// probesAnnotation on a Machine names the probes that fail there, while its Node stays ready.
	probesAnnotation = "sandbox.nodeshed.io/failing-probes"
)

// joinName joins the parts with dashes, and shortens the result to 63 bytes by Rancher's rule.
func joinName(parts ...string) string {
	name := strings.Join(parts, "-")
	if len(name) <= 63 {
		return name
	}
	keep := 57
	if c := name[keep-1]; (c < 'a' || c > 'z') && (c < '0' || c > '9') {
		keep--
	}
	return name[:keep] + "-" + digest(name)[:62-keep]
}

func digest(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }

// machineLabels are on every machine of a cluster that has these roles.
func machineLabels(cluster string, p Pool) map[string]string {
	labels := map[string]string{clusterv1.ClusterNameLabel: cluster, clusterLabel: cluster}
	for key, has := range map[string]bool{
		etcdLabel: p.EtcdRole, workerLabel: p.WorkerRole,
		controlPlaneLabel: p.ControlPlaneRole, clusterv1.MachineControlPlaneLabel: p.ControlPlaneRole,
	} {
		if has {
			labels[key] = "true"
		}
	}
	return labels
}
