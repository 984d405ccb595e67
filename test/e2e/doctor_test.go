package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

type finding struct {
	Check, Object, Message, Remedy, Repair string
	Note, Repaired                         bool
}

type findings []finding

func doctor(t *testing.T, c rig.Cluster, args ...string) findings {
	t.Helper()
	result := c.Run(append([]string{"doctor", "-o", "json"}, args...)...)
	var out struct{ Items findings }
	if err := json.Unmarshal([]byte(result.Stdout), &out); err != nil {
		t.Fatalf("%v:\n%s", err, result.Output())
	}
	left := slices.ContainsFunc(out.Items, func(f finding) bool { return !f.Note && !f.Repaired })
	result.Want(t, map[bool]int{true: 1}[left])
	return out.Items
}

// one returns the only finding of a check about an object.
func (all findings) one(t *testing.T, check, object string, says ...string) finding {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(all), func(f finding) bool { return f.Check != check || !strings.Contains(f.Object, object) })
	if len(found) != 1 {
		t.Fatalf("want one finding of %s about %q in %+v", check, object, all)
	}
	rig.Contains(t, found[0].Message+found[0].Remedy, says...)
	return found[0]
}

func (all findings) none(t *testing.T, check string) {
	t.Helper()
	if slices.ContainsFunc(all, func(f finding) bool { return f.Check == check }) {
		t.Errorf("want no finding of %s in %+v", check, all)
	}
}

// deleteByForce leaves whatever a removal has written without an owner.
func deleteByForce(t *testing.T, r *rig.Removal) {
	t.Helper()
	r.Cluster.Patch(t, v1.GroupVersion.WithKind("NodeRemoval"), r.Name, `{"metadata":{"finalizers":null}}`)
	rig.Check(t, r.Cluster.Management.Delete(t.Context(), r.Get()))
}

func TestDoctorFinishesADecrementBeforeItLiftsAPause(t *testing.T) {
	t.Parallel()
	for kind, mark := range map[string][2]string{
		"ClusterAPI": {"cluster.x-k8s.io/delete-machine", "false"},
		"Gardener":   {"machinepriority.machine.sapcloud.io", "1"},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := isolated()
			c.Kind = kind
			p := c.NewPool(t, 2)
			via := rig.Must(sandbox.NewProxy())(t)
			o := operate(t, c, via.Kubeconfig)
			marked := func() bool {
				return p.Await("the sibling", func(m rig.Machine) bool { return m.UID == p.M[0].UID }).Annotations[mark[0]] == mark[1]
			}
			p.Annotate(t, rig.MachineKind, p.M[0].Name, mark[0], mark[1])

			reached, _ := stallVia(t, via, func(r rig.Request) bool { return countWrite(r, p) })
			r := p.Begin("remove", p.M[1].Node)
			await(t, reached)
			o.Kill()
			found := doctor(t, c, "--fix", "--yes", "--stale-after", "1ms")
			found.one(t, "operator", "", "no operator answered", "nodeshed operator")
			found.none(t, "leftover")
			found.one(t, "mark", p.M[0].Name, "the pool's size is changing")
			rig.Equal(t, "marked while a removal owns the pool", marked(), true)

			deleteByForce(t, r)
			operate(t, c, c.Kubeconfig())
			found = doctor(t, c)
			found.none(t, "operator")
			found.one(t, "leftover", "pool "+p.Name, "paused or fenced", r.Name)
			c.Run("doctor", "--fix").Want(t, 2, "give --yes")
			rig.Equal(t, "size before the repair", p.Size(), 2)
			found = doctor(t, c, "--fix", "--yes")
			rig.Equal(t, "repaired", found.one(t, "leftover", "pool "+p.Name).Repaired, true)
			found.one(t, "mark", p.M[0].Name, "within the last 5m")
			p.Expect(rig.Removed(p.M[1]))

			p.PatchNode(p.M[0], `{"spec":{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","effect":"NoSchedule"}]}}`)
			doctor(t, c, "--fix", "--yes", "--stale-after", "1ms").one(t, "mark", p.M[0].Name, "an autoscaler is removing")
			rig.Equal(t, "marked while its node has the taint", marked(), true)
			p.PatchNode(p.M[0], `{"spec":{"taints":null}}`)
			doctor(t, c, "--fix", "--yes", "--stale-after", "1ms").one(t, "mark", p.M[0].Name, mark[0], "next scale-down")
			rig.Equal(t, "marked after the repair", marked(), false)
			c.Run("doctor").Want(t, 0, "No problems in 1 cluster")
		})
	}
}

func TestDoctorFindsWhatBlocksAndUndoesWhatNobodyOwns(t *testing.T) {
	t.Parallel()
	c := isolated()
	c.Server = "other" // or the other test's doctor would find this surge too
	p := c.NewPool(t, 2)
	a := p.Apps(p.M[0])
	a.Workload("web", "replicas: 1", "minAvailable: 1", "autoscaler: {maxReplicas: 3}")
	minimum := minimumOf(a, "hpa", "minReplicas")
	o := operate(t, c, c.Kubeconfig())
	// The extra replica has nowhere to go, so the surge lasts.
	r := p.Begin("remove", p.M[0].Node, "--surge", "--allow", "capacity")
	r.Event("Surged", "web")
	r.Blocked(v1.CauseBudget, "is Pending")
	found := doctor(t, c, "--fix", "--yes", "--stale-after", "1ms")
	found.none(t, "leftover")
	found.one(t, "stuck", r.Name, "blocked", "nodeshed status")

	o.Kill()
	deleteByForce(t, r)
	p.Annotate(t, rig.MachineKind, p.M[0].Name, "pre-drain.delete.hook.machine.cluster.x-k8s.io/nodeshed", "nodeshed-policy")
	found = doctor(t, c, "--fix", "--yes")
	for _, object := range []string{"node " + p.M[0].Node, "Deployment " + a.NS + "/web", "HorizontalPodAutoscaler " + a.NS + "/web", "machine " + p.M[0].Name} {
		rig.Equal(t, object+" repaired", found.one(t, "leftover", object).Repaired, true)
	}
	web := rig.Must(a.API.AppsV1().Deployments(a.NS).Get(t.Context(), "web", metav1.GetOptions{}))(t)
	rig.Equal(t, "replicas and labels", fmt.Sprint(*web.Spec.Replicas, web.Labels), "1 map[]")
	rig.Equal(t, "the HPA", minimumOf(a, "hpa", "minReplicas"), minimum)
	p.Expect(rig.Outcome{})

	operate(t, c, c.Kubeconfig())
	p.Annotate(t, rig.MachineKind, p.M[1].Name, rig.TestHook, "")
	p.DeleteMachine(p.M[1])
	rig.Eventually(t, "doctor to name the hook", func() error {
		found = doctor(t, c, "--stale-after", "1ms")
		return rig.Unless(strings.Contains(fmt.Sprint(found), rig.TestHook), "it found %+v", found)
	})
	found.one(t, "stuck", p.M[1].Name, "has been deleting for", "kubectl annotate")
	found.one(t, "budget", a.NS+"/web", "will never allow this", "--surge")
	doctor(t, c).none(t, "stuck")

	doctor(t, c, "--as", "nobody").one(t, "permission", "", `User "nobody" cannot list`)
	c.Order(t, "cut", c.Name)
	doctor(t, c).one(t, "unreachable", c.Name, "cannot reach", "Secret "+c.Name+"-kubeconfig")
}

func TestDoctorFindsStrayKeysAndDeadNodes(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ClusterAPI", "Gardener"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := isolated()
			c.Kind = kind
			p := c.NewPool(t, 2)
			operate(t, c, c.Kubeconfig())
			const void = `{"metadata":{"labels":{"nodeshed.io/void":"true"}}}`
			p.Patch(t, rig.MachineKind, p.M[0].Name, void)
			p.Patch(t, rig.SetKind, p.M[0].Set, void)
			found := doctor(t, c, "--fix", "--yes")
			for _, object := range []string{"Machine " + p.M[0].Name, "MachineSet " + p.M[0].Set} {
				rig.Equal(t, object+" repaired", found.one(t, "leftover", object, "nodeshed.io/void").Repaired, true)
			}
			turn, junk := "MachineDeployment "+p.Name, `{"metadata":{"annotations":{"nodeshed.io/turn":"junk","cluster.x-k8s.io/paused":"nodeshed"}}}`
			if c.Gardener() {
				turn, junk = "pool "+p.Name, `{"metadata":{"labels":{"nodeshed.io/turn":"junk"}}}`
			}
			p.Patch(t, rig.DeploymentKind, p.Name, junk)
			rig.Equal(t, "the turn repaired", doctor(t, c, "--fix", "--yes").one(t, "leftover", turn).Repaired, true)
			p.Expect(rig.Outcome{})

			p.Order(t, "stop-vm", p.M[1].Name)
			dead := doctor(t, c).one(t, "node", p.M[1].Name, "has not been ready", "nodeshed replace")
			rig.Equal(t, "only a note", dead.Note, false)
		})
	}
}

// aMissingCRD needs a management cluster of its own, and leaves it with nothing installed.
func aMissingCRD(t *testing.T, c rig.Cluster) {
	c.Nodeshed("install", "--crds-only").Want(t, 0)
	c.Run("policy", "solo-base", "--drain").Want(t, 0)
	c.Kubectl("", "delete", "crd", "noderemovals.nodeshed.io").Want(t, 0)
	found := doctor(t, c, "--fix", "--yes")
	rig.Equal(t, "repaired", found.one(t, "operator", "noderemovals", "PoolPolicy default/solo-solo-base").Repaired, true)
	rig.Equal(t, "only a note", found.one(t, "protection", "", "--protect-control-plane").Note, true)
	c.Kubectl("", "get", "noderemovals").Want(t, 0)
	c.Kubectl("", "delete", "crd", "noderotations.nodeshed.io", "clusterchanges.nodeshed.io").Want(t, 0)
	found = doctor(t, c)
	rig.Equal(t, "only a note", found.one(t, "operator", "noderotations", "no pool can be rotated").Note, true)
	found.one(t, "operator", "clusterchanges", "leave no record", "install --crds-only")

	c.Nodeshed("install", "--crds-only", "--protect-control-plane").Want(t, 0, "ValidatingAdmissionPolicy nodeshed-control-plane-machines installed")
	c.Nodeshed("install", "--crds-only").Want(t, 0, "ValidatingAdmissionPolicy nodeshed-control-plane-machines installed")
	c.Nodeshed("install", "--crds-only", "--protect-control-plane=false").Want(t, 0, "ValidatingAdmissionPolicyBinding nodeshed-control-plane-pools deleted")
	const crd, admission = "customresourcedefinition.apiextensions.k8s.io/", ".admissionregistration.k8s.io/nodeshed-authors"
	rig.Equal(t, "installed", ours(t, c.Sandbox, "management"), fmt.Sprint([]string{
		crd + "clusterchanges.nodeshed.io", crd + "noderemovals.nodeshed.io", crd + "noderotations.nodeshed.io", crd + "poolpolicies.nodeshed.io",
		"validatingadmissionpolicy" + admission, "validatingadmissionpolicybinding" + admission,
		"mutatingadmissionpolicy" + admission, "mutatingadmissionpolicybinding" + admission}))
	c.Nodeshed("uninstall", "--yes").Want(t, 0)
}
