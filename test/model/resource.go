package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// resource is an object of any kind of any platform. It shares no type with the product, so a misspelt field shows.
type resource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              spec   `json:"spec"`
	Status            status `json:"status"`
}

type spec struct {
	Replicas int                  `json:"replicas,omitempty"`
	Paused   bool                 `json:"paused,omitempty"`
	Selector metav1.LabelSelector `json:"selector,omitzero"`
	Template struct {
		Metadata struct {
			Labels map[string]string `json:"labels,omitempty"`
		} `json:"metadata,omitzero"`
	} `json:"template,omitzero"`
	Rollout struct {
		Strategy struct {
			Type string `json:"type"`
		} `json:"strategy"`
	} `json:"rollout,omitzero"`
	// Image stands for all of a template that a change of would start a rollout.
	Image      string `json:"image,omitempty"`
	ProviderID string `json:"providerID,omitempty"`

	RKEConfig struct {
		MachinePools []rancherPool `json:"machinePools"`
	} `json:"rkeConfig,omitzero"`
	Topology struct {
		Workers struct {
			MachineDeployments []topologyPool `json:"machineDeployments"`
		} `json:"workers"`
	} `json:"topology,omitzero"`
}

type rancherPool struct {
	Name              string `json:"name"`
	Quantity          int    `json:"quantity"`
	EtcdRole          bool   `json:"etcdRole,omitempty"`
	ControlPlaneRole  bool   `json:"controlPlaneRole,omitempty"`
	WorkerRole        bool   `json:"workerRole,omitempty"`
	DrainBeforeDelete bool   `json:"drainBeforeDelete"`
}

type topologyPool struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
}

type status struct {
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
	Replicas           int         `json:"replicas,omitempty"`
	AvailableReplicas  int         `json:"availableReplicas,omitempty"`
	Conditions         []condition `json:"conditions,omitempty"`
	// Phase is Cluster API's, and CurrentStatus is MCM's.
	Phase         string `json:"phase,omitempty"`
	CurrentStatus struct {
		Phase string `json:"phase"`
	} `json:"currentStatus,omitzero"`
	NodeRef struct {
		Name string `json:"name"`
	} `json:"nodeRef,omitzero"`
}

type condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	Reason             string `json:"reason,omitempty"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
}

// DeepCopyObject shares the selector and the template, which nothing changes.
func (r *resource) DeepCopyObject() runtime.Object {
	c := *r
	r.DeepCopyInto(&c.ObjectMeta)
	c.Spec.RKEConfig.MachinePools = slices.Clone(r.Spec.RKEConfig.MachinePools)
	c.Spec.Topology.Workers.MachineDeployments = slices.Clone(r.Spec.Topology.Workers.MachineDeployments)
	c.Status.Conditions = slices.Clone(r.Status.Conditions)
	return &c
}

func (r *resource) condition(kind string) condition {
	if i := slices.IndexFunc(r.Status.Conditions, func(c condition) bool { return c.Type == kind }); i >= 0 {
		return r.Status.Conditions[i]
	}
	return condition{}
}

func (r *resource) is(kind string) bool { return r.condition(kind).Status == "True" }

func (r *resource) setCondition(kind string, holds bool, reason string) {
	c := condition{Type: kind, Status: "False", Reason: reason}
	if holds {
		c.Status = "True"
	}
	if i := slices.IndexFunc(r.Status.Conditions, func(c condition) bool { return c.Type == kind }); i >= 0 {
		r.Status.Conditions[i] = c
	} else {
		r.Status.Conditions = append(r.Status.Conditions, c)
	}
}

func (r *resource) annotated(key string) bool { return metav1.HasAnnotation(r.ObjectMeta, key) }

func (r *resource) annotate(key, value string) {
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, key, value)
}

func ownedBy(owner object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

func ownerOf(obj metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		return owner.Name
	}
	return ""
}

func childOf(owner string) func(*resource) bool {
	return func(r *resource) bool { return ownerOf(r) == owner }
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
