package drain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/workload"
)

// A drain that runs in a command's own process has no NodeRemoval to say that it is alive, and may write only to
// Nodes. So it renews an annotation on one of them, and others watch whether that changes, as with a lease.
const (
	heartbeatPrefix = "nodeshed.io/heartbeat."
	// BeatEvery is how often it is renewed.
	BeatEvery = 2 * time.Second
	// DeadAfter is how long it must be seen not to change.
	DeadAfter = 7 * time.Second
	// longDead spares that wait. No two clocks that a cluster works with are so far apart.
	longDead = 5 * time.Minute
)

// ErrTakenOver means that someone has taken a process for dead, and cleaned up after it.
var ErrTakenOver = errors.New("it did not run for a while, and another command has cleaned up after it")

// Heartbeat is the annotation of one process.
type Heartbeat struct {
	Node    string
	Process types.UID
}

func (h Heartbeat) key() string { return heartbeatPrefix + string(h.Process) }

// Start writes it for the first time.
func (h Heartbeat) Start(ctx context.Context, api kubernetes.Interface) error {
	return changeNode(ctx, api, h.Node, h.renew)
}

func (h Heartbeat) renew(node *corev1.Node) error {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, h.key(), time.Now().UTC().Format(time.RFC3339Nano))
	return nil
}

// Beat renews it, or returns ErrTakenOver.
func (h Heartbeat) Beat(ctx context.Context, api kubernetes.Interface) error {
	return changeNode(ctx, api, h.Node, func(node *corev1.Node) error {
		if !metav1.HasAnnotation(node.ObjectMeta, h.key()) {
			return ErrTakenOver
		}
		return h.renew(node)
	})
}

// Stop takes it off.
func (h Heartbeat) Stop(ctx context.Context, api kubernetes.Interface) error {
	return changeNode(ctx, api, h.Node, func(node *corev1.Node) error {
		delete(node.Annotations, h.key())
		return nil
	})
}

// Heartbeats returns all that a cluster's Nodes have, in order.
func Heartbeats(snapshot *workload.Snapshot) (all []Heartbeat) {
	for _, node := range snapshot.Nodes {
		for key := range node.Annotations {
			if process, ok := strings.CutPrefix(key, heartbeatPrefix); ok {
				all = append(all, Heartbeat{Node: node.Name, Process: types.UID(process)})
			}
		}
	}
	slices.SortFunc(all, func(a, b Heartbeat) int { return strings.Compare(string(a.Process), string(b.Process)) })
	return all
}

// RunningProcesses returns those whose heartbeat has changed since the snapshot. After a kill, that takes DeadAfter.
func RunningProcesses(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot) (sets.Set[types.UID], error) {
	running, unsure := sets.New[types.UID](), map[Heartbeat]string{}
	for _, h := range Heartbeats(snapshot) {
		last := snapshot.Nodes[h.Node].Annotations[h.key()]
		if at, err := time.Parse(time.RFC3339Nano, last); err == nil && time.Since(at) < longDead {
			unsure[h] = last
		}
	}
	deadline := time.Now().Add(DeadAfter)
	err := wait.PollUntilContextCancel(ctx, BeatEvery/8, true, func(ctx context.Context) (bool, error) {
		over := time.Now().After(deadline)
		for _, h := range slices.Collect(maps.Keys(unsure)) {
			node, err := api.CoreV1().Nodes().Get(ctx, h.Node, metav1.GetOptions{})
			if client.IgnoreNotFound(err) != nil {
				return false, fmt.Errorf("asking whether the drain of node %s still runs: %w", h.Node, err)
			}
			if now, beats := node.Annotations[h.key()]; now != unsure[h] {
				delete(unsure, h)
				if beats {
					running.Insert(h.Process)
				}
			}
		}
		return over || len(unsure) == 0, nil
	})
	return running, err
}
