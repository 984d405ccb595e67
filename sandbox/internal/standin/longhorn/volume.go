package longhorn

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

const (
	volumeName = "data"
	replicas   = 2

	healthy  = "healthy"
	degraded = "degraded"
	faulted  = "faulted"
)

type volume = kube.Resource[struct{}, volumeStatus]

type volumeStatus struct {
	State      string `json:"state"`
	Robustness string `json:"robustness"`
	// Replicas are objects of their own upstream.
	Replicas []replica `json:"sandboxReplicas"`
}

type replica struct {
	Node string `json:"node"`
	// RebuiltAt is when it has all the data.
	RebuiltAt metav1.MicroTime `json:"rebuiltAt"`
}

// replicate keeps the one volume of an installation that has a rebuild time.
func (r reconciler) replicate(ctx context.Context, s *setting, nodes []corev1.Node, pods standin.Pods) (wait time.Duration, err error) {
	var running, schedulable []string
	for _, node := range nodes {
		if standin.Serving(pods.Named(managerName(node.Name))) {
			if running = append(running, node.Name); admits(node, s.Spec.Sandbox) {
				schedulable = append(schedulable, node.Name)
			}
		}
	}
	if s.Spec.Sandbox.MoveTime.Duration == 0 {
		return 0, nil
	}
	v := &volume{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: volumeName}}
	_, err = controllerutil.CreateOrUpdate(ctx, r.client, v, func() error {
		wait = v.Status.advance(running, schedulable, time.Now(), s.Spec.Sandbox.MoveTime.Duration)
		return controllerutil.SetOwnerReference(s, v, r.client.Scheme())
	})
	return wait, err
}

// advance fails each replica whose instance manager has stopped, and rebuilds it elsewhere from a whole one.
// It returns when the next rebuild ends.
func (v *volumeStatus) advance(running, schedulable []string, now time.Time, rebuild time.Duration) (wait time.Duration) {
	whole := func(r replica) bool { return !r.RebuiltAt.After(now) }
	v.Replicas = slices.DeleteFunc(v.Replicas, func(r replica) bool { return !slices.Contains(running, r.Node) })
	switch {
	case v.Robustness == "" && len(schedulable) < replicas:
		return 0
	case v.Robustness == "":
		rebuild = 0 // a new volume has nothing to copy
	case !slices.ContainsFunc(v.Replicas, whole):
		*v = volumeStatus{State: "detached", Robustness: faulted}
		return 0
	}
	for _, node := range schedulable {
		if len(v.Replicas) < replicas && !slices.ContainsFunc(v.Replicas, func(r replica) bool { return r.Node == node }) {
			v.Replicas = append(v.Replicas, replica{node, metav1.NewMicroTime(now.Add(rebuild))})
		}
	}
	v.State, v.Robustness = "attached", healthy
	for _, r := range v.Replicas {
		wait = max(wait, r.RebuiltAt.Sub(now))
	}
	if wait > 0 || len(v.Replicas) < replicas {
		v.Robustness = degraded
	}
	return wait
}

func volumeReady(ctx context.Context, c client.Client, s *setting) (bool, error) {
	if s.Spec.Sandbox.MoveTime.Duration == 0 {
		return true, nil
	}
	var v volume
	err := c.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: volumeName}, &v)
	return v.Status.Robustness != "", client.IgnoreNotFound(err)
}
