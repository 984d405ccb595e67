package topology

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
)

// newClass returns a cluster's own ClusterClass, with no workers yet, and the templates that it names.
func newClass(c fleetfile.Cluster) (*clusterv1.ClusterClass, []client.Object) {
	bootstrap := &bootstrapv1.KubeadmConfigTemplate{ObjectMeta: capi.Meta(c, c.Name)}
	bootstrap.Spec.Template.Spec.Format = bootstrapv1.CloudConfig
	templates := []client.Object{bootstrap, &cloud.SandboxClusterTemplate{ObjectMeta: capi.Meta(c, c.Name)}}

	class := &clusterv1.ClusterClass{ObjectMeta: capi.Meta(c, c.Name)}
	class.Spec.Infrastructure.TemplateRef = ref(cloud.GroupVersion, "SandboxClusterTemplate", c.Name)
	if c.ControlPlane == 0 {
		class.Spec.ControlPlane.TemplateRef = ref(cloud.GroupVersion, "SandboxControlPlaneTemplate", c.Name)
		return class, append(templates, &cloud.SandboxControlPlaneTemplate{ObjectMeta: capi.Meta(c, c.Name)})
	}
	plane, vms := &controlplanev1.KubeadmControlPlaneTemplate{ObjectMeta: capi.Meta(c, c.Name)}, kubeadm.Template(c)
	plane.Spec.Template.Spec.KubeadmConfigSpec = kubeadm.Config()
	class.Spec.ControlPlane.TemplateRef = ref(controlplanev1.GroupVersion, "KubeadmControlPlaneTemplate", c.Name)
	class.Spec.ControlPlane.MachineInfrastructure.TemplateRef = ref(cloud.GroupVersion, "SandboxMachineTemplate", vms.Name)
	class.Spec.ControlPlane.Metadata.Labels = map[string]string{cloud.PoolLabel: capi.ControlPlanePool(c).Name}
	return class, append(templates, plane, vms)
}

// addWorkers gives each VM a worker class of its own. One write to the
// Cluster can then change a pool's VM, size and strategy together.
func addWorkers(class *clusterv1.ClusterClass, c fleetfile.Cluster) {
	workers := &class.Spec.Workers.MachineDeployments
	for _, p := range c.Pools {
		name := capi.Template(c, p).Name
		if slices.ContainsFunc(*workers, func(w clusterv1.MachineDeploymentClass) bool { return w.Class == name }) {
			continue
		}
		worker := clusterv1.MachineDeploymentClass{Class: name}
		worker.Bootstrap.TemplateRef = ref(bootstrapv1.GroupVersion, "KubeadmConfigTemplate", c.Name)
		worker.Infrastructure.TemplateRef = ref(cloud.GroupVersion, "SandboxMachineTemplate", name)
		*workers = append(*workers, worker)
	}
}

func ref(api schema.GroupVersion, kind, name string) clusterv1.ClusterClassTemplateReference {
	return clusterv1.ClusterClassTemplateReference{APIVersion: api.String(), Kind: kind, Name: name}
}
