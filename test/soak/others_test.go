package soak

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// These fields get the removals that do not start with a list of nodes from a person.

// adopting is a pool whose policy has nodeshed drain what others delete.
func adopting(t *testing.T, cluster rig.Cluster) field {
	f := workers(t, cluster, 5)
	f.Run("policy", f.Name, "--drain").Want(t, 0)
	f.play = (*play).adoptions
	return f
}

// adoptions has a rival delete two machines, or roll the pool out, while a person asks for another.
func (p *play) adoptions() {
	rig.Eventually(p.T, "the policy's hooks", func() error {
		return rig.Unless(!slices.ContainsFunc(p.Machines(), func(m rig.Machine) bool { return m.Annotations[adoptHook] == "" }), "some are missing")
	})
	p.guardWeb()
	p.followOperator()
	machines := p.shuffled()
	if p.chance(0.1) {
		p.at(between(p.dice, 0, 10*time.Second), p.rollOut)
	} else {
		for _, m := range machines[:2] {
			p.at(between(p.dice, 0, 10*time.Second), func() { p.deleteMachine(m) })
		}
	}
	// Now and then it is one that the rival deletes too.
	p.ask(v1.NodeRemovalSpec{Action: v1.ActionRemove}, 0.25, machines[1+p.dice.IntN(len(machines)-1)])
	p.perform()
}

const adoptHook = "pre-drain.delete.hook.machine.cluster.x-k8s.io/nodeshed"

// autoscaled is a pool that the operator offers to the cluster-autoscaler.
func autoscaled(t *testing.T, cluster rig.Cluster) field {
	f := workers(t, cluster, 5)
	f.Run("policy", f.Name, "--autoscale", "--min=1", "--max=10").Want(t, 0)
	f.play = (*play).autoscaler
	return f
}

// autoscaler is a stand-in for the cluster-autoscaler. It may ask for one more machine, and then gives back all but two.
func (p *play) autoscaler() {
	p.guardWeb()
	p.followOperator()
	if p.chance(0.4) {
		// This call comes first, so that the removals void a write of it that is still on its way.
		switch err := p.call(func(ctx context.Context, provider wire.CloudProviderClient) error {
			_, err := provider.NodeGroupIncreaseSize(ctx, &wire.SizeChange{Id: p.Name, Delta: 1})
			return err
		}); status.Code(err) {
		case codes.OK:
			p.record.Autoscaler.Granted++
		case codes.FailedPrecondition, codes.NotFound:
		default:
			p.record.Autoscaler.InDoubt++
		}
	}
	for _, m := range p.shuffled()[2:] {
		node := p.Named(m)
		p.record.Autoscaler.Chosen = append(p.record.Autoscaler.Chosen, m.Name)
		p.at(between(p.dice, 0, 8*time.Second), func() {
			rig.Eventually(p.T, "the provider to take "+m.Node, func() error {
				err := p.call(func(ctx context.Context, provider wire.CloudProviderClient) error {
					_, err := provider.NodeGroupDeleteNodes(ctx, &wire.Deletion{Id: p.Name, Nodes: []*wire.Node{node}})
					return err
				})
				if err != nil {
					time.Sleep(2 * time.Second)
				}
				return err
			})
		})
	}
	p.perform()
}

var listening = regexp.MustCompile(`"listen":"([^"]+)"`)

// call makes one call to either of the cluster's operators, as a Service would have it.
func (p *play) call(do func(context.Context, wire.CloudProviderClient) error) (err error) {
	defer func() { p.campaign.report.add("autoscaler calls that answered "+status.Code(err).String(), 1) }()
	pairs := p.campaign.pairs
	replicas := pairs[slices.IndexFunc(pairs, func(of *pair) bool { return of.cluster == p.Cluster })].replicas
	address := listening.FindStringSubmatch(replicas[p.dice.IntN(len(replicas))].log(p.T))
	if address == nil {
		return status.Error(codes.Unavailable, "the operator is starting")
	}
	conn := rig.Must(grpc.NewClient("passthrough:///"+address[1], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))(p.T)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(p.T.Context(), 5*time.Second) // upstream's default
	defer cancel()
	return do(ctx, wire.NewCloudProviderClient(conn))
}

// doomed is a pool that is deleted whole, and then made anew.
func doomed(t *testing.T, cluster rig.Cluster) field {
	return field{Pool: cluster.NewPool(t, 2), size: 2, play: (*play).deletePool}
}

func (p *play) deletePool() {
	p.ask(v1.NodeRemovalSpec{Action: v1.ActionDeletePool, Pool: &v1.Target{Name: p.Name}}, 0.25)
	p.perform()
}

// followOperator makes the removals that the operator creates from now on a part of the episode.
func (e *episode) followOperator() {
	e.earlier, e.follows = e.operatorsRemovals(), true
}

// operatorsRemovals returns the names of the pool's adoptions, and of its removals for the autoscaler.
func (e *episode) operatorsRemovals() (names []string) {
	var all v1.NodeRemovalList
	rig.Check(e.T, e.Management.List(e.T.Context(), &all, client.InNamespace(e.Namespace)))
	for i := range all.Items {
		r := &all.Items[i]
		if (r.Spec.Action == v1.ActionAdopt || referee.OfAutoscaler(r)) && strings.Contains(r.Spec.Targets[0].Name, e.Name) {
			names = append(names, r.Name)
		}
	}
	return names
}

// catchUp adds those that the episode does not have yet.
func (e *episode) catchUp() {
	if !e.follows {
		return
	}
	for _, name := range e.operatorsRemovals() {
		if !slices.Contains(e.earlier, name) && !slices.Contains(e.names, name) {
			e.names = append(e.names, name)
			e.followed++
		}
	}
}
