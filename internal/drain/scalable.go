package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// A surge is recorded on each object that it raises, in the write that does so. These
// are labels because a Deployment's annotations are copied to its ReplicaSets for good.
const (
	surgedByLabel   = "nodeshed.io/surged-by"
	surgedFromLabel = "nodeshed.io/surged-from"
	surgedToLabel   = "nodeshed.io/surged-to"
	// unset is what surgedFromLabel says of a field that was left out.
	unset = "unset"
)

// scalableKind is a kind that has a count for a surge to raise.
type scalableKind struct{ name, prefix, resource, field string }

var (
	scaledObjects = scalableKind{verdict.ScaledObject, "/apis/keda.sh/v1alpha1", "scaledobjects", "minReplicaCount"}
	autoscalers   = scalableKind{"HorizontalPodAutoscaler", "/apis/autoscaling/v2", "horizontalpodautoscalers", "minReplicas"}
	deployments   = scalableKind{"Deployment", "/apis/apps/v1", "deployments", "replicas"}
)

// request speaks JSON, which is all that KEDA's kind is served as.
func (k scalableKind) request(api kubernetes.Interface, verb string) *rest.Request {
	return api.AppsV1().RESTClient().Verb(verb).AbsPath(k.prefix).Resource(k.resource).SetHeader("Accept", runtime.ContentTypeJSON)
}

// Scalable is a Deployment, or the autoscaler that sets its minimum.
type Scalable struct {
	kind scalableKind
	key  types.NamespacedName
}

func (s Scalable) String() string { return s.kind.name + " " + s.key.String() }

// Field is the field of its spec that a surge raises.
func (s Scalable) Field() string { return s.kind.field }

func deployment(d *appsv1.Deployment) Scalable { return Scalable{deployments, workload.Key(d)} }

func scalerOf(hpa *autoscalingv2.HorizontalPodAutoscaler) Scalable {
	if workload.ControlledBy(hpa, verdict.ScaledObject) {
		return Scalable{scaledObjects, types.NamespacedName{Namespace: hpa.Namespace, Name: metav1.GetControllerOfNoCopy(hpa).Name}}
	}
	return Scalable{autoscalers, workload.Key(hpa)}
}

func scalersOf(snapshot *workload.Snapshot, d *appsv1.Deployment) (scalers []Scalable) {
	for _, hpa := range snapshot.AutoscalersOf(d) {
		scalers = append(scalers, scalerOf(hpa))
	}
	return scalers
}

// count is one version of a Scalable, as far as a surge reads it.
type count struct {
	kind              scalableKind
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas        *int32 `json:"replicas"`
		MinReplicas     *int32 `json:"minReplicas"`
		MinReplicaCount *int32 `json:"minReplicaCount"`
	} `json:"spec"`
}

func countOf(d *appsv1.Deployment) *count {
	c := &count{kind: deployments, ObjectMeta: d.ObjectMeta}
	c.Spec.Replicas = d.Spec.Replicas
	return c
}

func (c *count) id() Scalable { return Scalable{c.kind, workload.Key(c)} }

// value relies on each kind having only one of the fields.
func (c *count) value() *int32 {
	return cmp.Or(c.Spec.Replicas, c.Spec.MinReplicas, c.Spec.MinReplicaCount)
}

func fetch[T any](ctx context.Context, r *rest.Request) (*T, error) {
	result := r.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // its error is the one above
	into := new(T)
	return into, json.Unmarshal(body, into)
}

func (s Scalable) read(ctx context.Context, api kubernetes.Interface) (*count, error) {
	c, err := fetch[count](ctx, s.kind.request(api, http.MethodGet).Namespace(s.key.Namespace).Name(s.key.Name))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", s, err)
	}
	c.kind = s.kind
	return c, nil
}

// listCounts lists autoscalers before Deployments, which is the order in which to restore them.
func listCounts(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, selector string) ([]*count, error) {
	// An autoscaler is raised only after its Deployment, so a list that is known to fail need not hold up a removal that surged nothing.
	if snapshot != nil && snapshot.Missing[workload.Autoscalers] != nil {
		if surged, err := listKinds(ctx, api, selector, deployments); len(surged) == 0 {
			return nil, err
		}
	}
	return listKinds(ctx, api, selector, scaledObjects, autoscalers, deployments)
}

func listKinds(ctx context.Context, api kubernetes.Interface, selector string, kinds ...scalableKind) (all []*count, err error) {
	for _, kind := range kinds {
		list, err := fetch[struct{ Items []*count }](ctx, kind.request(api, http.MethodGet).Param("labelSelector", selector))
		if kind == scaledObjects && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("listing surged %s: %w", kind.resource, err)
		}
		for _, c := range list.Items {
			// KEDA copies a ScaledObject's labels to its autoscaler.
			if !workload.ControlledBy(c, verdict.ScaledObject) {
				c.kind = kind
				all = append(all, c)
			}
		}
	}
	return all, nil
}

// countPatch is a merge patch, in which nil deletes.
type countPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels"`
	} `json:"metadata"`
	Spec map[string]*int32 `json:"spec,omitempty"`
}

func (c *count) patch(ctx context.Context, api kubernetes.Interface, labels map[string]*string, spec map[string]*int32) error {
	change := countPatch{Spec: spec}
	change.Metadata.ResourceVersion, change.Metadata.Labels = c.ResourceVersion, labels
	body, err := json.Marshal(change)
	if err == nil {
		err = c.kind.request(api, http.MethodPatch).Namespace(c.Namespace).Name(c.Name).Param("fieldManager", fieldManager).
			SetHeader("Content-Type", string(types.MergePatchType)).Body(body).Do(ctx).Error()
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("scaling %s: %w", c.id(), err)
	}
	return nil
}

func format(n *int32) string {
	if n == nil {
		return unset
	}
	return strconv.Itoa(int(*n))
}

func (c *count) raise(ctx context.Context, api kubernetes.Interface, by types.UID, to int32) error {
	return c.patch(ctx, api, map[string]*string{surgedByLabel: new(string(by)), surgedFromLabel: new(format(c.value())), surgedToLabel: new(format(&to))},
		map[string]*int32{c.kind.field: &to})
}

func (c *count) reserve(ctx context.Context, api kubernetes.Interface, by types.UID) error {
	return c.patch(ctx, api, map[string]*string{surgedByLabel: new(string(by))}, nil)
}

func (c *count) restore(ctx context.Context, api kubernetes.Interface) error {
	return c.patch(ctx, api, map[string]*string{surgedByLabel: nil, surgedFromLabel: nil, surgedToLabel: nil}, c.restored())
}

// withdraw restores the count, since a Pending pod can close a budget. It leaves a surge of nothing on record, so that none is tried again.
func (c *count) withdraw(ctx context.Context, api kubernetes.Interface) error {
	return c.patch(ctx, api, map[string]*string{surgedToLabel: new(c.Labels[surgedFromLabel])}, c.restored())
}

// restored leaves the count alone if someone else has set it meanwhile.
func (c *count) restored() map[string]*int32 {
	from, err := strconv.ParseInt(c.Labels[surgedFromLabel], 10, 32)
	switch {
	case format(c.value()) != c.Labels[surgedToLabel]:
	case c.Labels[surgedFromLabel] == unset:
		return map[string]*int32{c.kind.field: nil}
	case err == nil:
		return map[string]*int32{c.kind.field: new(int32(from))}
	}
	return nil
}
