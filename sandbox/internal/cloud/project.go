package cloud

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// ErrNoVM means that a project has no VM for the machine.
var ErrNoVM = errors.New("the machine has no VM")

// leastBootTime lets the caller record a VM before its Node appears, as any real boot does.
const leastBootTime = 500 * time.Millisecond

// Project is one cluster's part of the cloud, for a provider that calls the
// cloud itself and keeps no object for a VM. Any call may be repeated.
type Project struct {
	cloud   *Cloud
	cluster string
}

// Instance is what a project tells of a VM.
type Instance struct {
	Machine    string
	ProviderID string
	// Hostname is the name of its Node, if it ever joins.
	Hostname string
	Zone     string
	Started  bool
}

// Project returns a cluster's part of the cloud.
func (c *Cloud) Project(cluster string) Project { return Project{c, cluster} }

func (p Project) id(machine string) types.UID { return types.UID(p.cluster + "/" + machine) }

// Launch makes a VM that waits for Boot. Its Node will register with these further labels.
func (p Project) Launch(machine string, spec MachineSpec, labels map[string]string) (Instance, error) {
	if p.cloud.find(p.id(machine)) == nil {
		if err := p.cloud.create(p.id(machine), &vm{spec: spec, cluster: p.cluster, machine: machine, labels: labels}); err != nil {
			return Instance{}, err
		}
	}
	return p.Describe(machine)
}

// Describe returns a machine's VM.
func (p Project) Describe(machine string) (Instance, error) {
	v := p.cloud.find(p.id(machine))
	if v == nil {
		return Instance{}, ErrNoVM
	}
	return v.instance(), nil
}

// List returns all the project's VMs.
func (p Project) List() []Instance {
	p.cloud.mu.Lock()
	defer p.cloud.mu.Unlock()
	var all []Instance
	for _, v := range p.cloud.vms {
		if v.cluster == p.cluster {
			all = append(all, v.instance())
		}
	}
	return all
}

// Boot starts a VM and returns at once. Its Node registers later, unless ctx ends.
func (p Project) Boot(ctx context.Context, machine string) (Instance, error) {
	v := p.cloud.find(p.id(machine))
	if v == nil {
		return Instance{}, ErrNoVM
	}
	if !v.started.Swap(true) {
		time.AfterFunc(max(time.Until(v.bootsAt), leastBootTime), func() {
			if err := kube.Await(ctx, "the Node of "+machine, func(ctx context.Context) error { return p.join(ctx, v) }); err != nil {
				klog.ErrorS(err, "A VM did not join", "cluster", p.cluster)
			}
		})
	}
	return v.instance(), nil
}

func (p Project) join(ctx context.Context, v *vm) error {
	v.turn.Lock()
	defer v.turn.Unlock()
	if !v.endsAt.IsZero() {
		return nil
	}
	return p.cloud.boot(ctx, v)
}

// Terminate returns once the machine's VM has shut down and is destroyed.
func (p Project) Terminate(ctx context.Context, machine string) error {
	v := p.cloud.find(p.id(machine))
	if v == nil {
		return ErrNoVM
	}
	v.turn.Lock()
	defer v.turn.Unlock()
	if p.cloud.find(p.id(machine)) != v {
		return ErrNoVM // another call had the turn first
	}
	select {
	case <-time.After(v.shutDown()):
		return p.cloud.destroy(ctx, p.id(machine), v)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (v *vm) instance() Instance {
	return Instance{Machine: v.machine, ProviderID: v.providerID, Hostname: v.hostname, Zone: v.zone, Started: v.started.Load()}
}
