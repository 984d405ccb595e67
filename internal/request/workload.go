package request

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// ErrWorkload starts the error for a workload cluster that could not be read.
var ErrWorkload = errors.New("cannot reach cluster")

type workloadRead struct {
	api      kubernetes.Interface
	snapshot *workload.Snapshot
	err      error
}

// Workload reads a workload cluster once, through the user's own connection or else its kubeconfig Secret.
func (s *Session) Workload(ctx context.Context, c *fleet.Cluster) (kubernetes.Interface, *workload.Snapshot, error) {
	w := s.workloadOf(ctx, c)
	return w.api, w.snapshot, w.err
}

func (s *Session) workloadOf(ctx context.Context, c *fleet.Cluster) workloadRead {
	if w, ok := s.workloadReads[c.Key]; ok {
		return w
	}
	var w workloadRead
	w.api, w.snapshot, w.err = s.dialAndRead(ctx, c)
	if w.err == nil {
		w.err = w.snapshot.CheckIdentity(c)
	}
	if w.err != nil {
		w.snapshot, w.err = nil, fmt.Errorf("%w %s: %w", ErrWorkload, c.Name, w.err)
	}
	if s.workloadReads == nil {
		s.workloadReads = map[fleet.Key]workloadRead{}
	}
	s.workloadReads[c.Key] = w
	return w
}

func (s *Session) dialAndRead(ctx context.Context, c *fleet.Cluster) (kubernetes.Interface, *workload.Snapshot, error) {
	if s.Watched != nil {
		if conn := s.Watched(c); conn != nil {
			snapshot := conn.Snapshot()
			if snapshot.CheckIdentity(c) != nil {
				conn.Doubt(ctx)
			}
			return conn.Client, snapshot, nil
		}
	}
	api, err := workload.Dial(ctx, func(ctx context.Context) (*rest.Config, error) { return s.WorkloadConfig(ctx, c) })
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := workload.Read(ctx, api, workload.Limited.In(c), c.NodesVersion)
	return api, snapshot, err
}

// WorkloadConfig returns the user's own connection to a cluster, or else the one in its Secret.
func (s *Session) WorkloadConfig(ctx context.Context, c *fleet.Cluster) (*rest.Config, error) {
	if cfg := s.Workloads[c.Name]; cfg != nil {
		return cfg, nil
	}
	return workload.Config(ctx, s, s.Config, c.Namespace, c.Access)
}
