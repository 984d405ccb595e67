// Package rancher is a stand-in for Rancher's provisioning. It renders a
// provisioning Cluster into real Cluster API objects, and holds etcd machines
// while their members leave. Of Rancher's own code, only wrangler's apply runs here.
package rancher

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

const crdVariable = "NODESHED_RANCHER_CRD"

var clusterKind = schema.GroupVersionKind{Group: "provisioning.cattle.io", Version: "v1", Kind: "Cluster"}

//go:embed crd.yaml
var ownCRD []byte

// CRD defines the provisioning Cluster: by the file that $NODESHED_RANCHER_CRD names, or else by our own.
func CRD() (*apiextensionsv1.CustomResourceDefinition, error) {
	data := ownCRD
	if file := os.Getenv(crdVariable); file != "" {
		var err error
		if data, err = os.ReadFile(file); err != nil {
			return nil, fmt.Errorf("$%s: %w", crdVariable, err)
		}
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(data, crd); err != nil {
		return nil, fmt.Errorf("$%s: %w", crdVariable, err)
	}
	if want := "clusters." + clusterKind.Group; crd.Name != want {
		return nil, fmt.Errorf("$%s must name a file that defines %s", crdVariable, want)
	}
	return crd, nil
}

// AddToScheme registers the provisioning Cluster.
func AddToScheme(s *runtime.Scheme) { kube.Register[Cluster](s, clusterKind) }

// Cluster is part of a provisioning Cluster, so it is only ever created or patched.
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		KubernetesVersion string `json:"kubernetesVersion,omitempty"`
		// RKEConfig is nil in an imported cluster, and has no pools in a custom one.
		RKEConfig *RKEConfig `json:"rkeConfig,omitempty"`
	} `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// RKEConfig describes a cluster that Rancher installs.
type RKEConfig struct {
	MachinePools []Pool `json:"machinePools,omitempty"`
}

// Pool becomes one MachineDeployment.
type Pool struct {
	Name                     string                 `json:"name"`
	Quantity                 *int32                 `json:"quantity,omitempty"`
	EtcdRole                 bool                   `json:"etcdRole,omitempty"`
	ControlPlaneRole         bool                   `json:"controlPlaneRole,omitempty"`
	WorkerRole               bool                   `json:"workerRole,omitempty"`
	Paused                   bool                   `json:"paused,omitempty"`
	DrainBeforeDelete        bool                   `json:"drainBeforeDelete,omitempty"`
	DrainBeforeDeleteTimeout string                 `json:"drainBeforeDeleteTimeout,omitempty"`
	AutoscalingMinSize       *int32                 `json:"autoscalingMinSize,omitempty"`
	AutoscalingMaxSize       *int32                 `json:"autoscalingMaxSize,omitempty"`
	Labels                   map[string]string      `json:"labels,omitempty"`
	MachineConfigRef         corev1.ObjectReference `json:"machineConfigRef"`
}

// Status is the little that the stand-in reports.
type Status struct {
	Ready              bool        `json:"ready"`
	ClientSecretName   string      `json:"clientSecretName"`
	ObservedGeneration int64       `json:"observedGeneration"`
	Conditions         []Condition `json:"conditions,omitempty"`
}

// Condition is one of Rancher's, which need no reason and no time.
type Condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
}

func (in *Cluster) pools() []Pool { return ptr.Deref(in.Spec.RKEConfig, RKEConfig{}).MachinePools }

// older reports whether the stand-in behaves as Rancher 2.11 for the cluster.
func (in *Cluster) older() bool { return in.Annotations[versionAnnotation] == fleetfile.Rancher211 }

func (p Pool) undecodable() bool {
	_, err := time.ParseDuration(p.DrainBeforeDeleteTimeout)
	return p.DrainBeforeDeleteTimeout != "" && err != nil
}

// DeepCopyObject implements runtime.Object.
func (in *Cluster) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(in.Status.Conditions)
	if in.Spec.RKEConfig != nil {
		pools := slices.Clone(in.Spec.RKEConfig.MachinePools)
		for i := range pools {
			p := &pools[i]
			p.Labels, p.Quantity = maps.Clone(p.Labels), clone(p.Quantity)
			p.AutoscalingMinSize, p.AutoscalingMaxSize = clone(p.AutoscalingMinSize), clone(p.AutoscalingMaxSize)
		}
		out.Spec.RKEConfig = &RKEConfig{MachinePools: pools}
	}
	return &out
}

func clone[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
