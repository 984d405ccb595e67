package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// person binds a shipped role to a user of their own, through a group, and returns the flags to be them.
func person(t *testing.T, c rig.Cluster, role string) (name string, flags []string) {
	t.Helper()
	name = rig.Unique(role)
	c.Kubectl("", "create", "rolebinding", name, "-n", c.Namespace, "--clusterrole=nodeshed-"+role, "--group="+name+"s").Want(t, 0)
	flags = []string{"--as", name, "--as-group", name + "s", "-n", c.Namespace}
	rig.Eventually(t, "the role", func() error {
		return rig.Unless(c.Kubectl("", append([]string{"get", "noderemovals"}, flags...)...).Code == 0, "it is not in force")
	})
	return name, flags
}

func with(flags []string, args ...string) []string { return append(args, flags...) }

// awaitEnded waits for a change in the message of a removal that has ended.
func awaitEnded(t *testing.T, r *rig.Removal, text string) {
	t.Helper()
	rig.Eventually(t, "the message of "+r.Name, func() error {
		message := r.Get().Status.Message
		return rig.Unless(strings.Contains(message, text), "it is %q", message)
	})
}

type entry struct {
	Kind, Name, Action, RequestedBy, Outcome, Message string
	Forced                                            bool
	Edits                                             []v1.Edit
	Losses                                            []v1.Loss
	Waived                                            []string
}

func history(t *testing.T, c rig.Cluster, flags ...string) (entries []entry) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(c.Run(with(flags, "history", "-o", "json")...).Want(t, 0).Stdout), &entries))
	return entries
}

func TestTheRecordAnswersAnAuditor(t *testing.T) {
	t.Parallel()
	c := isolated()
	c.Apply(t, "pools: [{name: "+c.Name+"-base, replicas: 1}]")
	o := operate(t, c, c.Kubeconfig(), "--retention=30d")
	a := blocked(t, c)
	asker, asAsker := person(t, c, "operator")
	editor, asEditor := person(t, c, "operator")
	const reason = `=HYPERLINK("x") <b>`

	// One person asks, and another cancels with kubectl. The node was cordoned before.
	a.PatchNode(a.M[0], `{"spec":{"unschedulable":true}}`)
	first := a.Begin(with(asAsker, "remove", a.M[0].Node, "--reason", reason)...)
	first.Blocked(v1.CauseBudget, "")
	c.Run(with(asEditor, "edit", first.Name, "--drain-timeout", "1h")...).Want(t, 0, "the removal is cancelled")
	first.Await("its deadline", func(r *v1.NodeRemoval) bool { return r.Status.Machines[0].Deadline != nil })
	c.Run("status", first.Name).Want(t, 0, "times out at", "then the removal is cancelled")
	c.Run(with(asEditor, "edit", first.Name, "--drain-timeout", "0s")...).Want(t, 0, "no time limit")
	c.Kubectl("", with(asEditor, "patch", "noderemoval", first.Name, "--type=merge", "-p", `{"spec":{"cancel":true}}`)...).Want(t, 0)
	first.End(v1.PhaseCancelled, "the cordon that was on "+a.M[0].Node+" before stays")
	c.Run("status", first.Name).Want(t, 0, asker+" asked for it", editor+" set drain.timeout=1h", editor+" cancelled it")

	// Neither may read the cluster's Secret, so the operator uncordons.
	c.Run(with(asAsker, "uncordon", a.M[0].Node)...).Want(t, 0, "uncordoned")
	rig.Equal(t, "cordoned", a.Node(a.M[0]).Spec.Unschedulable, false)

	// A policy that would take the machine down names the removal, and asks.
	second := a.Begin(with(asAsker, "remove", a.M[0].Node)...)
	second.Blocked(v1.CauseBudget, "")
	c.Run(with(asEditor, "policy", a.Name, "--max-parallel", "2")...).Want(t, 0, "in removal "+second.Name+", goes on")
	rig.Eventually(t, "the policy's record", func() error {
		return rig.Unless(len(history(t, c, "--by", editor, "--node", a.Name)) == 2, "there is none")
	})
	c.Run(with(asEditor, "policy", a.Name, "--drain=false")...).Want(t, 2, "in removal "+second.Name+", is deleted at once", "--yes")
	rig.Equal(t, "destroyed by a question", len(a.Events("destroyed")), 0)
	pod := a.NS + "/" + a.Pods("web")[0].Name
	c.Run(with(asEditor, "policy", a.Name, "--drain=false", "--yes")...).Want(t, 0)
	ended := second.End(v1.PhaseSucceeded, "FORCED: took down "+pod+" with the machine, past budget "+a.NS+"/web")
	rig.Equal(t, "the condition", meta.IsStatusConditionTrue(ended.Status.Conditions, v1.ConditionForced), true)
	c.Run(with(asEditor, "policy", a.Name, "--delete")...).Want(t, 0)
	c.Run("scale", a.Name, "--by", "1", "--yes", "--reason", "one back").Want(t, 0)

	// The operator's retention takes the place of a record's own.
	c.Kubectl("", "patch", "noderemoval", first.Name, "-n", c.Namespace, "--type=merge", "-p", `{"spec":{"expireAfter":"1ms"}}`).Want(t, 0)
	awaitEnded(t, first, "create a new NodeRemoval")

	summary := func(flags ...string) string {
		var all []string
		for _, e := range history(t, c, flags...) {
			all = append(all, e.Action+" "+e.Outcome)
		}
		return strings.Join(all, ", ")
	}
	rig.Equal(t, "what was forced", summary("--outcome", "Forced"), "Remove Succeeded")
	rig.Equal(t, "what the asker did", summary("--by", strings.ToUpper(asker)), "Remove Succeeded, Uncordon Succeeded, Remove Cancelled")
	rig.Equal(t, "what befell the node", summary("--node", a.M[0].Node, "--outcome", "cancelled,failed", "--since", "1h"), "Remove Cancelled")
	rig.Equal(t, "what is older", summary("--until", "1h"), "")
	c.Nodeshed("history", "--cluster", "other", "-n", c.Namespace).Want(t, 0, "No record matches")
	var messages string
	for _, e := range history(t, c) {
		messages += e.RequestedBy + ": " + e.Message + "\n"
	}
	rig.Contains(t, messages, editor+": created PoolPolicy", "maxParallel=2", editor+": changed PoolPolicy", "drain.enabled=false", editor+": deleted PoolPolicy", "grew pool "+a.Name+" from 1 to 2")
	c.Run("history").Want(t, 0, "Succeeded, forced", asker, reason)
	rows := rig.Must(csv.NewReader(strings.NewReader(c.Run("history", "-o", "csv", "--outcome", "cancelled").Want(t, 0).Stdout)).ReadAll())(t)
	rig.Equal(t, "the reason's cell", rows[1][10], "'"+reason)
	oneMessage(t, c.Run("history", "--since", "yesterday"), 2, "is no time")

	var endings []string
	for line := range strings.Lines(o.Log(t)) {
		var logged struct {
			Msg    string
			Record entry
		}
		if json.Unmarshal([]byte(line), &logged) == nil && logged.Msg == "Ended" && logged.Record.Kind == "NodeRemoval" {
			endings = append(endings, fmt.Sprint(logged.Record.RequestedBy, " ", len(logged.Record.Edits) > 0, " ", len(logged.Record.Losses)))
		}
	}
	rig.Equal(t, "the log's endings", endings, fmt.Sprint([]string{asker + " true 0", asker + " false 1"}))
}

func TestAPipelineCanTell(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	wait := func(r *rig.Removal, condition string) int {
		return a.Kubectl("", "wait", "--for=condition="+condition, "--timeout=0", "noderemoval/"+r.Name, "-n", a.Namespace).Code
	}
	dry := a.ApplyRemoval(t, "dryRun: true", rig.Targets(a.M[0]))
	dry.End(v1.PhaseSucceeded, "would block")
	rig.Equal(t, "kubectl wait for a blocked dry run", wait(dry, "Blocked=false"), 1)

	a.Run("policy", a.Name, "--min", "1").Want(t, 0)
	refused := a.ApplyRemoval(t, rig.Targets(a.M[0]))
	refused.End(v1.PhaseRefused, "pool-minimum")
	a.Kubectl("", "patch", "noderemoval", refused.Name, "-n", a.Namespace, "--type=merge", "-p", `{"spec":{"allow":["pool-minimum"]}}`).Want(t, 0)
	awaitEnded(t, refused, "create a new NodeRemoval")
	rig.Equal(t, "kubectl wait for an edited refusal", []int{wait(refused, "Finished"), wait(refused, "Succeeded")}, "[0 1]")

	a.DropBudget("web")
	a.Run("policy", a.Name, "--delete").Want(t, 0)
	rig.Eventually(t, "a dry run that passes", func() error {
		dry = a.ApplyRemoval(t, "dryRun: true", rig.Targets(a.M[0]))
		dry.End(v1.PhaseSucceeded)
		return rig.Unless(wait(dry, "Blocked=false") == 0, "it is blocked")
	})
	a.Expect(rig.Outcome{})
}

func TestADeniedDryRunIsQuoted(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 1)
	name, as := person(t, plain, "operator")
	p.Kubectl(fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
		{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [nodeshed.io], apiVersions: [v1], operations: [CREATE], resources: [noderemovals]}]},
			validations: [{expression: "request.userInfo.username != '%[1]s'", message: "give a ticket's number"}]}},
		{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}]}`, name),
		"create", "-f", "-").Want(t, 0)
	var planned rig.Result
	rig.Eventually(t, "the policy", func() error {
		planned = p.Run(with(as, "plan", p.M[0].Node)...)
		return rig.Unless(planned.Code != 0, "it is not in force")
	})
	planned.Want(t, 1, "admission control denies the request", "give a ticket's number")
	rig.Equal(t, "it blames the connection", strings.Contains(planned.Stderr, "cannot reach"), false)
}

func TestGitAndThePoolEndUpAgreeing(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	sync := func(size int) {
		p.Kubectl(fmt.Sprintf("{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: %s}, spec: {replicas: %d}}", p.Name, size),
			"apply", "--server-side", "--force-conflicts", "--validate=false", "--field-manager=kustomize-controller", "-n", p.Namespace, "-f", "-").Want(t, 0)
	}
	sync(2)
	p.Run("remove", p.M[0].Node, "--yes").Want(t, 3, "suspend the sync, waive this guard, and set it to 1 there", "--allow count-owner")
	p.Run("remove", p.M[0].Node, "--yes", "--allow", "count-owner").Want(t, 0, "to 1 in Git before you resume its sync")
	sync(1)
	p.Expect(rig.Removed(p.M[0]))
}

func TestAPoolsOwnPolicyGoesWithIt(t *testing.T) {
	t.Parallel()
	p, other := plain.NewPool(t, 1), rig.Unique("shared")
	p.Run("policy", p.Name, "--max", "3").Want(t, 0)
	p.Kubectl(fmt.Sprintf("{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: %s}, spec: {pools: [%s, %[1]s]}}", other, p.Name), "create", "-n", p.Namespace, "-f", "-").Want(t, 0)
	p.Run("delete-pool", p.Name, "--yes").Want(t, 0, "deleted pool "+p.Name)
	rig.Eventually(t, "the policy to go", func() error {
		var list v1.PoolPolicyList
		rig.Check(t, p.Management.List(t.Context(), &list, client.InNamespace(p.Namespace)))
		var left []string
		for _, policy := range list.Items {
			if len(policy.Spec.Pools) > 0 && policy.Spec.Pools[0] == p.Name {
				left = append(left, policy.Name)
			}
		}
		return rig.Unless(fmt.Sprint(left) == "["+other+"]", "%v are left", left)
	})
}

func TestAConfirmationCountsOnlyForThePlanThatWasShown(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 1)
	a := p.Apps(p.M[0])
	command := exec.CommandContext(t.Context(), rig.Binary("nodeshed"), "remove", p.M[0].Node, "-n", p.Namespace, "--kubeconfig", p.Kubeconfig())
	terminal := rig.Must(pty.StartWithSize(command, &pty.Winsize{Cols: 400, Rows: 50}))(t)
	defer terminal.Close()
	var screen []byte
	readUntil := func(text string) {
		for chunk := make([]byte, 4096); !strings.Contains(string(screen), text); {
			n, err := terminal.Read(chunk)
			if screen = append(screen, chunk[:n]...); err != nil {
				t.Fatalf("it ended without %q:\n%s", text, screen)
			}
		}
	}
	readUntil("[y/N]")
	a.Pod("scratch")
	a.AwaitRunning("scratch", 1)
	rig.Must(terminal.WriteString("y\n"))(t)
	readUntil("run it again")
	rig.Contains(t, string(screen), "things have changed since this plan was shown", "it loses Pod "+a.NS+"/scratch")
	_ = command.Wait() // the exit code tells
	rig.Equal(t, "the exit code, and the removals", fmt.Sprint(command.ProcessState.ExitCode(), removalsOf(t, p.Cluster, p.Name)), "1 []")

	p.Run("remove", p.M[0].Node, "--yes").Want(t, 0)
	p.Run("status", p.M[0].Node).Want(t, 0, "lost "+a.NS+"/scratch", "no controller will recreate it")
}
