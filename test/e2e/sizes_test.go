package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func marks(m rig.Machine) func(rig.Request) bool {
	return func(r rig.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/machines/"+m.Name)
	}
}

func TestARivalsScaleDownNeverTakesOursPastAGuard(t *testing.T) {
	t.Parallel()
	t.Run("after our deletion", func(t *testing.T) {
		t.Parallel()
		p := shared(rig.Unique("c"), "ClusterAPI").NewPool(t, 2)
		reached, resume := stallAt(t, func(r rig.Request) bool { return countWrite(r, p) })
		r := p.Begin("remove", p.M[1].Node)
		await(t, reached)
		p.Resize(-1)
		resume()
		r.End(v1.PhaseSucceeded)
		p.Expect(rig.Removed(p.M[1]))
		r.Event("ScaleDownAbsorbed", p.Name)
	})
	t.Run("behind our pause", func(t *testing.T) {
		t.Parallel()
		p := shared(rig.Unique("c"), "ClusterAPI").NewPool(t, 2)
		p.Mark(p.M[0])
		reached, resume := stallAt(t, marks(p.M[1]))
		r := p.Begin("remove", p.M[1].Node)
		await(t, reached)
		p.Resize(-1)
		resume()
		r.Await("its end", func(n *v1.NodeRemoval) bool { return n.Status.Phase.Finished() })
		p.AwaitRest()
		rig.Equal(t, "the size and the VMs destroyed", []int{p.Size(), len(p.Events("destroyed"))}, "[1 1]")
	})
}

func TestASizeThatIsWrittenBackIsSaid(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	p.Hold(p.M[1])
	r := p.Begin("remove", p.M[1].Node)
	r.Blocked(v1.CauseHook, rig.TestHook)
	rig.Eventually(t, "the decrement", func() error { return rig.Unless(r.Get().Status.Pools[0].Commit == nil, "the commit is open") })
	p.Resize(1)
	p.Unhold(p.M[1])
	done := r.End(v1.PhaseSucceeded, "WARNING: pool "+p.Name+" has a size of 2, not 1", "writes it back")
	rig.Equal(t, "SizeKept is false", meta.IsStatusConditionFalse(done.Status.Conditions, v1.ConditionSizeKept), true)
}

// An in-place update leaves a set with a machine too many until its deployment acts. A paused set stands in for that.
func TestThePauseIsGivenBackWhileASetIsOverItsSize(t *testing.T) {
	t.Parallel()
	const paused = "cluster.x-k8s.io/paused"
	p := plain.NewPool(t, 2)
	var once sync.Once
	defer proxy.Inject(func(r rig.Request) bool {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/machinedeployments/"+p.Name) && strings.Contains(r.Body, paused) {
			answer := r.Send()
			if answer.Code == http.StatusOK {
				once.Do(func() {
					p.Patch(t, rig.SetKind, p.M[0].Set, `{"metadata":{"annotations":{"`+paused+`":"test"}},"spec":{"replicas":1}}`)
				})
			}
			r.Answer(answer)
			return true
		}
		return false
	})()
	// The guards come only after the deployment has raised its set again, which it does only while it is not paused.
	p.Begin("remove", p.M[1].Node).End(v1.PhaseRefused, "MachineSet "+p.M[0].Set+" is paused")
	p.Annotate(t, rig.SetKind, p.M[0].Set, paused, nil)
	p.Expect(rig.Outcome{})
}

func TestASizeThatAdmissionDeniesIsRefusedFirst(t *testing.T) {
	t.Parallel()
	for _, c := range []platform{{"Cluster API", plain}, {"topology", nextTopology()}, {"Gardener", garden}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			a := blocked(t, c.Cluster)
			running := a.Begin("remove", a.M[0].Node)
			running.Blocked(v1.CauseBudget, "never")
			resource, denied := "machinedeployments", "object.metadata.name == '"+a.Top().GetName()+"' && object.spec.replicas < 2"
			if c.Kind == "Topology" {
				resource, denied = "clusters", "object.spec.?topology.?workers.?machineDeployments.orValue([]).exists(d, d.name == '"+a.Name+"' && d.replicas < 2)"
			}
			policy := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
				matchConstraints: {resourceRules: [{apiGroups: [cluster.x-k8s.io, machine.sapcloud.io], apiVersions: ["*"], operations: [UPDATE], resources: [%s]}]},
				validations: [{expression: "!(%s)", message: two is the least}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`,
				a.Name, resource, denied)
			a.Kubectl("---\n"+policy, "create", "-f", "-").Want(t, 0)
			defer a.Kubectl("", "delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", a.Name)
			rig.Eventually(t, "the policy to hold", func() error {
				r := a.Run("plan", a.M[1].Node, "--allow", everyWaiver)
				return rig.Unless(r.Code == 3 && strings.Contains(r.Output(), "two is the least"), "%s", r.Output())
			})
			refused(a.Pool, "remove", a.M[1:], everyWaiver, "resize", "two is the least")
			a.DropBudget("web")
			running.End(v1.PhaseRefused, "resize", "two is the least", "undid its changes")
			a.Expect(rig.Outcome{})
		})
	}
}
