package e2e

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const restrictAll = "{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: guarded}, spec: {restrict: [OverrideBudgets, WaiveGuards, ControlPlane, DeletePool]}}"

// create applies a manifest with kubectl, and returns its name.
func create(c rig.Cluster, as []string, kind, spec string) (string, rig.Result) {
	name := rig.Unique("m")
	return name, c.Kubectl(fmt.Sprintf("{apiVersion: nodeshed.io/v1, kind: %s, metadata: {name: %s}, spec: {cluster: %s, %s}}", kind, name, c.KnownAs(), spec), with(as, "create", "-f", "-")...)
}

func TestEveryRouteToWhatIsRestrictedIsRefused(t *testing.T) {
	t.Parallel()
	c := isolated()
	c.Kind = "Rancher"
	c.Apply(t, "pools: [{name: "+c.Name+"-servers, roles: [etcd, control-plane], replicas: 3}, {name: "+c.Name+"-base, replicas: 1}]")
	operate(t, c, c.Kubeconfig())
	servers, a := c.Pool(t, c.Name+"-servers"), blocked(t, c)
	server, worker := servers.M[2], a.M[0]
	providerID := servers.Node(server).Spec.ProviderID
	c.Kubectl(restrictAll, "create", "-n", c.Namespace, "-f", "-").Want(t, 0)
	// The pool's own policy governs it, and lifts nothing.
	c.Run("policy", a.Name, "--drain", "--adopt=false", "--on-timeout", "delete-pods").Want(t, 0, "Restrict:")
	user, as := person(t, c, "remover")
	boss, asBoss := person(t, c, "operator")
	const budgets, plane = "may not override disruption budgets", "may not act on control-plane or etcd machines"

	t.Run("the role", func(t *testing.T) {
		c.Kubectl("", with(as, "get", "secrets")...).Want(t, 1, "forbidden")
		c.Run(with(as, "policy", a.Name, "--min", "1")...).Want(t, 1, "missing permission")
		c.Run(with(as, "plan", worker.Node)...).Want(t, 4, "can never be evicted", "You may not override disruption budgets")
		rig.Equal(t, "a note", doctor(t, c, as...).one(t, "permission", "", "delete noderemovals").Note, true)
	})
	t.Run("a forged requester", func(t *testing.T) {
		for _, who := range [][]string{as, {"-n", c.Namespace}} {
			for _, kind := range []string{"NodeRemoval", "NodeRotation"} {
				_, result := create(c, who, kind, rig.Targets(worker)+", dryRun: true, requestedBy: "+boss)
				result.Want(t, 1, "spec.requestedBy must be your own name")
			}
		}
		name, _ := create(c, as, "NodeRemoval", fmt.Sprintf("%s, authors: [{user: %s, groups: [%[2]ss], generation: 1}]", rig.Targets(server), boss))
		refused := c.Removal(t, name).End(v1.PhaseRefused, user+" "+plane)
		rig.Equal(t, "the stamp", refused.Spec.RequestedBy, user)
		c.Kubectl("", with(as, "delete", "noderemoval", name)...).Want(t, 1, "forbidden")
		c.Kubectl("", with(as, "patch", "noderemoval", name, "--type=merge", "-p", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"x","uid":"x"}]}}`)...).
			Want(t, 1, "only someone who may delete it")
		c.Kubectl("", with(as, "patch", "noderemoval", name, "--type=merge", "-p", `{"spec":{"expireAfter":"1ms"}}`)...).Want(t, 1, "expire sooner")
		c.Kubectl("", with(as, "annotate", "noderemoval", name, "nodeshed.io/rotation=x")...).Want(t, 1, "is the operator's")
		_, result := create(c, as, "ClusterChange", "action: Policy, done: something")
		result.Want(t, 1, "may delete PoolPolicies")
		name, _ = create(c, as, "NodeRemoval", "targets: [{name: nothing}], expireAfter: 1ms")
		c.Removal(t, name).End(v1.PhaseRefused)
		// Someone who may delete can have that done for them. By then, the first has had its chance too.
		short, _ := create(c, asBoss, "NodeRemoval", "targets: [{name: nothing}], expireAfter: 1ms")
		c.Kubectl("", "wait", "--for=delete", "--timeout=2m", "noderemoval/"+short, "-n", c.Namespace).Want(t, 0)
		short, _ = create(c, asBoss, "ClusterChange", "action: Uncordon, targets: [{name: nothing}], expireAfter: 1ms")
		c.Kubectl("", "wait", "--for=delete", "--timeout=2m", "clusterchange/"+short, "-n", c.Namespace).Want(t, 0)
		c.Kubectl("", with(as, "get", "noderemoval", name)...).Want(t, 0)
	})
	t.Run("a flag", func(t *testing.T) {
		for _, flag := range []string{"--disable-eviction", "--drain=false", "--drain-timeout=1s"} {
			c.Run(with(as, "remove", worker.Node, "--yes", flag)...).Want(t, 3, "you "+budgets)
		}
		c.Run(with(as, "remove", worker.Node, "--yes", "--allow=capacity")...).Want(t, 3, "you may not waive guards")
		c.Run(with(as, "delete-pool", a.Name, "--yes")...).Want(t, 3, "you may not delete the pool")
		for _, args := range [][]string{{"remove", server.Node}, {"replace", providerID}, {"drain", server.Name}, {"rotate", servers.Name}, {"scale", servers.Name, "--by=-1"}} {
			c.Run(with(as, append(args, "--yes")...)...).Want(t, 3, "you "+plane)
		}
		c.Run(with(as, "uncordon", server.Node)...).Want(t, 3, plane)
	})
	t.Run("a manifest", func(t *testing.T) {
		for spec, why := range map[string]string{
			rig.Targets(worker) + ", drain: {disableEviction: true}":           budgets,
			rig.Targets(worker) + ", drain: {timeout: 1s, onTimeout: proceed}": budgets,
			rig.Targets(worker) + ", allow: [capacity]":                        "may not waive guards",
			"action: DeletePool, pool: {name: " + a.Name + "}":                 "may not delete the pool",
			fmt.Sprintf("targets: [{name: %q}]", providerID):                   plane,
		} {
			name, _ := create(c, as, "NodeRemoval", spec)
			c.Removal(t, name).End(v1.PhaseRefused, "restricted: "+user+" "+why)
		}
		for spec, why := range map[string]string{"pools: [" + servers.Name + "]": plane, "pools: [" + a.Name + "], drain: {enabled: false}": budgets} {
			name, _ := create(c, as, "NodeRotation", spec)
			c.Rotation(t, name).End(v1.PhaseRefused, "restricted: "+user+" "+why)
		}
	})
	t.Run("the dashboard", func(t *testing.T) {
		dashboard, path := sandbox.StartDashboard(t, as...), "/clusters/"+c.Namespace+"/"+c.Name
		status, body := dashboard.Confirm(t, path, url.Values{"action": {"remove"}, "machine": {string(worker.UID)}, "disable-eviction": {"true"}})
		rig.Contains(t, fmt.Sprint(status, body), "409", budgets)
		status, body = dashboard.Confirm(t, path, url.Values{"action": {"replace"}, "machine": {string(server.UID)}, "confirm": {c.Name}})
		rig.Contains(t, fmt.Sprint(status, body), "409", plane)
		page := rig.NewBrowser(t).Open(t, dashboard.Link)
		page.Go(path)
		page.See("#unreachable", "you may not read the cluster's kubeconfig")
		page.See("#pool-"+a.Name, "you may not delete the pool")
		page.Click(rowOf(server) + " [data-menu]")
		page.See("#menu .offer:has("+named("Replace")+"[aria-disabled=true]) .why", plane)
	})
	t.Run("an edit", func(t *testing.T) {
		r := a.In(t).Begin(with(as, "remove", worker.Node)...)
		r.Blocked(v1.CauseBudget, "")
		c.Run(with(as, "edit", r.Name, "--disable-eviction")...).Want(t, 3, "you "+budgets)
		c.Kubectl("", with(as, "patch", "noderemoval", r.Name, "--type=merge", "-p", `{"spec":{"drain":{"enabled":false}}}`)...).Want(t, 0)
		reverted := r.Await("the edit to be taken back", func(r *v1.NodeRemoval) bool {
			return r.Spec.Drain.Enabled == nil && r.Status.InForce.Generation == r.Generation
		})
		rig.Contains(t, fmt.Sprint(reverted.Status.Edits), user, "drain.enabled=false", budgets)
		c.Run(with(as, "cancel", r.Name)...).Want(t, 0, "cancelled")

		rotation := a.In(t).BeginRotation(with(as, "rotate", a.Name, "--window", time.Now().UTC().AddDate(0, 0, 3).Format("Mon")+" 00:00-01:00 UTC")...)
		c.Kubectl("", with(as, "patch", "noderotation", rotation.Name, "--type=merge", "-p", `{"spec":{"drain":{"disableEviction":true}}}`)...).Want(t, 0)
		rotation.Await("the edit to be taken back", func(s v1.NodeRotationStatus) bool {
			return len(s.Edits) == 1 && s.Edits[0].Refused != "" && s.InForce.Generation == 3
		})
		c.Run(with(as, "cancel", rotation.Name)...).Want(t, 0, "cancelled")
	})
	a.Expect(rig.Outcome{})
	servers.Expect(rig.Outcome{})

	// What is not restricted works, and someone with the permission can finish what another has begun.
	c.Run(with(as, "drain", a.M[1].Node, "--yes")...).Want(t, 0)
	c.Run(with(as, "uncordon", a.M[1].Node)...).Want(t, 0)
	r := a.Begin(with(as, "remove", worker.Node)...)
	r.Blocked(v1.CauseBudget, "")
	c.Run(with(asBoss, "edit", r.Name, "--disable-eviction")...).Want(t, 0)
	r.End(v1.PhaseSucceeded, "FORCED: deleted "+a.NS+"/web-", "past budget "+a.NS+"/web")
	c.Kubectl("", "--context", c.Server, "delete", "deployment", "web", "-n", a.NS, "--cascade=foreground").Want(t, 0)
	c.Run(with(as, "rotate", a.Name, "--yes")...).Want(t, 0, "replaced "+a.M[1].Node)
	// A rotation's removals go by the operator's own permissions.
	c.Run(with(asBoss, "replace", server.Node, "--new-first", "--disable-eviction", "--yes")...).Want(t, 0, "replaced "+server.Node)
	rig.Equal(t, "destroyed", []int{len(a.Events("destroyed")), len(servers.Events("destroyed"))}, "[2 1]")
}

// Before Kubernetes 1.36 nothing stamps a request, and before 1.30 nothing vouches for one.
func TestRestrictionsOnOlderServers(t *testing.T) {
	t.Parallel()
	c := rig.Must(sandbox.StartStandalone("Plain"))(t)
	c.Nodeshed("install", "--crds-only").Want(t, 0)
	o := rig.Must(c.StartOperator(c.Kubeconfig(), "--leader-elect=false"))(t)
	t.Cleanup(o.Kill)
	p := c.NewPool(t, 2)
	c.Kubectl(restrictAll, "create", "-f", "-").Want(t, 0)
	drain := func(fields ...string) *rig.Removal {
		return c.ApplyRemoval(t, append(fields, "action: Drain", "dryRun: true", rig.Targets(p.M[0]))...)
	}
	c.Kubectl("", "delete", "mutatingadmissionpolicybinding", "nodeshed-authors").Want(t, 0)
	rig.Eventually(t, "the stamps to end", func() error {
		return rig.Unless(drain().End(v1.PhaseSucceeded).Spec.RequestedBy == "", "it is stamped")
	})

	drain("drain: {disableEviction: true}").End(v1.PhaseRefused, "nothing says who asked")
	_, forged := create(c, nil, "NodeRemoval", rig.Targets(p.M[0])+", authors: [{user: boss, generation: 1}]")
	forged.Want(t, 1, "spec.authors takes only your own name")
	c.Run("drain", p.M[0].Node, "--yes", "--disable-eviction").Want(t, 0)
	c.Run("policy", p.Name, "--min", "1").Want(t, 0)
	rig.Eventually(t, "the policy's record", func() error {
		found := history(t, c, "--node", p.Name, "--by", "admin")
		return rig.Unless(len(found) == 2, "it has %v", found)
	})

	c.Kubectl("", "delete", "validatingadmissionpolicybinding", "nodeshed-authors").Want(t, 0)
	rig.Eventually(t, "the vouching to end", func() error {
		_, forged := create(c, nil, "NodeRemoval", "dryRun: true, targets: [{name: x}], requestedBy: boss")
		return rig.Unless(forged.Code == 0, "%s", forged.Output())
	})
	c.Run("drain", p.M[1].Node, "--yes", "--disable-eviction").Want(t, 3, "nothing vouches for who asked")
	rig.Contains(t, c.Run("doctor").Output(), "nothing vouches for who asks")
}
