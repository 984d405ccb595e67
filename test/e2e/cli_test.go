package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// oneMessage checks that a command failed with a single line on stderr.
func oneMessage(t *testing.T, r rig.Result, code int, parts ...string) {
	t.Helper()
	r.Want(t, code)
	rig.Contains(t, r.Stderr, parts...)
	if lines := strings.Count(r.Stderr, "\n"); lines != 1 {
		t.Errorf("%q wrote %d lines to stderr, want one:\n%s", r.Args, lines, r.Stderr)
	}
}

func removalsOf(t *testing.T, c rig.Cluster, containing string) (names []string) {
	t.Helper()
	var list v1.NodeRemovalList
	rig.Check(t, c.Management.List(t.Context(), &list, client.InNamespace(c.Namespace)))
	for _, r := range list.Items {
		if strings.Contains(r.Name, containing) {
			names = append(names, r.Name)
		}
	}
	return names
}

func TestWithNothingInstalled(t *testing.T) {
	t.Parallel()
	uninstalled["plan twin-2"].Want(t, 0, "twin  2 → 1")
	uninstalled["get machines"].Want(t, 0, "twin-2", "Active", "worker", "v1.36.3")
	for _, command := range []string{"remove twin-2 --yes", "get removals", "status twin-2", "operator"} {
		oneMessage(t, uninstalled[command], 1, "CRDs are not installed", "nodeshed install --crds-only")
	}
	sandbox.Nodeshed("plan", "drains-base-1", "--context", "main", "--action", "remove").Want(t, 3, "point --context at that management cluster")
}

func TestBadNamesAndMissingPermissionChangeNothing(t *testing.T) {
	t.Parallel()
	oneMessage(t, sandbox.Nodeshed("remove", "twin-2", "twin-3", "--yes"), 2, `no node or machine is named "twin-3"`, "near matches: twin-1, twin-2")
	oneMessage(t, sandbox.Nodeshed("remove", "twin-1", "--yes"), 2, "ambiguous", "default/main", "elsewhere/other")
	oneMessage(t, sandbox.Nodeshed("scale", "twin", "--by", "-1", "--yes"), 2, "ambiguous")
	oneMessage(t, sandbox.Nodeshed("remove", "twin-2", "drains-base-1", "--yes"), 2, "within one cluster")
	oneMessage(t, sandbox.Nodeshed("remove", "twin-2", "--cluster", "mian", "--yes"), 2, `no cluster is named "mian"`)
	oneMessage(t, sandbox.Nodeshed("remove", "twin-2"), 2, "give --yes")
	sandbox.Nodeshed("plan", "twin-1", "-n", "elsewhere", "--allow", "last-worker").Want(t, 0, "elsewhere/other")

	oneMessage(t, sandbox.Nodeshed("remove", "twin-2", "--yes", "--as", "nobody"), 1, "missing permission", `User "nobody" cannot list`)
	sandbox.Kubectl(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
		rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`, "apply", "-f", "-").Want(t, 0)
	sandbox.Kubectl("", "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader").Want(t, 0)
	rig.Eventually(t, "the role", func() error {
		return rig.Unless(sandbox.Nodeshed("plan", "twin-2", "--as", "reader").Code == 0, "it is not in force")
	})
	oneMessage(t, sandbox.Nodeshed("remove", "twin-2", "--yes", "--as", "reader"), 1, "missing permission", `cannot create resource "noderemovals"`)
	oneMessage(t, sandbox.Nodeshed("remove", "twin-2", "--yes", "--server", "https://127.0.0.1:1"), 1, "cannot reach the cluster at 127.0.0.1:1")

	rig.Equal(t, "removals", removalsOf(t, plain, "twin"), "[]")
	p := plain.Pool(t, "twin")
	neverCordoned(p)
	rig.Equal(t, "size and machines", []int{p.Size(), len(p.M)}, "[2 2]")
}

func TestNamesAsPeoplePasteThem(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	file := filepath.Join(t.TempDir(), "nodes.txt")
	rig.Check(t, os.WriteFile(file, []byte("\ufeff# to go\r\n\r\n"+p.M[0].Node+"\r\n"+p.M[1].Name+"\r\n"+p.M[0].Node+"\r\n"), 0o600))
	get := func(args ...string) string {
		return p.Kubectl("", append([]string{"get", "-l", rig.PoolLabel + "=" + p.Name}, args...)...).Want(t, 0).Stdout
	}
	piped := func(text string) rig.Result {
		return p.Launch(p.Kubeconfig(), text, "nodeshed", "plan", "-o", "json", "--from-file", "-").Result()
	}
	table := get("nodes", "--context", "main")
	fromPowerShell := rig.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(table, "\n", "\r\n")))(t)
	for name, r := range map[string]rig.Result{
		"prefixes and case":  p.Run("plan", "-o", "json", "node/"+strings.ToUpper(p.M[0].Node)+",machine.cluster.x-k8s.io/"+p.M[1].Name),
		"a provider ID":      p.Run("plan", "-o", "json", p.Node(p.M[0]).Spec.ProviderID, p.M[1].Node),
		"a file":             p.Run("plan", "-o", "json", "--from-file", file),
		"kubectl's table":    piped(table),
		"from PowerShell":    piped(fromPowerShell),
		"as an argument":     p.Run("plan", "-o", "json", table),
		"-o wide":            piped(get("nodes", "--context", "main", "-o", "wide")),
		"-o name":            piped(get("nodes", "--context", "main", "-o", "name")),
		"kubectl's machines": piped(get("machines.cluster.x-k8s.io", "-A", "-o", "wide")),
		"our own table":      piped(p.Run("get", "machines", p.M[0].Name, p.M[1].Name, "-o", "wide").Want(t, 0).Stdout),
		"a selector":         p.Run("plan", "-o", "json", "-l", rig.PoolLabel+"="+p.Name),
	} {
		var plan v1.Plan
		rig.Check(t, json.Unmarshal([]byte(r.Want(t, 0).Stdout), &plan))
		var names []string
		for _, m := range plan.Machines {
			names = append(names, m.Name)
		}
		rig.Equal(t, name, slices.Sorted(slices.Values(names)), []string{p.M[0].Name, p.M[1].Name})
	}
}

func TestARemovalIsFoundByItsNodeBeforeAnOperatorAcceptsIt(t *testing.T) {
	t.Parallel()
	p := isolated().NewPool(t, 2)
	m := p.M[0]
	r := p.ApplyRemoval(t, "targets: [{name: "+m.Name+", uid: "+string(m.UID)+"}]")
	p.Run("status", m.Node, "-o", "json").Want(t, 0, r.Name)
}

func TestFollowingStopsAndTheRemovalGoesOn(t *testing.T) {
	t.Parallel()
	a := blocked(t, plain)
	watcher := a.Start("get", "machines", a.M[0].Node, "-w")
	a.Run("remove", a.M[0].Node, "--yes", "--wait-timeout", "12s", "--reason", "a test").Want(t, 5, "Still running", "nodeshed cancel")

	follower := a.Start("status", a.M[0].Node, "-w")
	rig.Eventually(t, "the blocker to be explained", func() error {
		return rig.Unless(strings.Contains(follower.Progress(), "way out:"), "it shows %q", follower.Progress())
	})
	rig.Check(t, follower.Process.Signal(syscall.SIGINT))
	if r := follower.Result().Want(t, 130, "The removal goes on", "nodeshed cancel"); strings.Contains(r.Output(), "\x1b") {
		t.Errorf("there is terminal control in a pipe: %q", r.Output())
	}

	a.DropBudget("web")
	a.Run("status", a.M[0].Node, "-w").Want(t, 0, "Deleted", "succeeded")
	a.Run("get", "removals", "-o", "wide").Want(t, 0, "a test")
	a.Expect(rig.Removed(a.M[0]))
	rig.Check(t, watcher.Process.Signal(syscall.SIGINT))
	watcher.Result().Want(t, 130, "Draining", "Deleted")
}

func TestFinishedRemovalsExpireOnlyIfAsked(t *testing.T) {
	t.Parallel()
	kept := plain.ApplyRemoval(t, "targets: [{name: twin-2}]", "dryRun: true")
	kept.End(v1.PhaseSucceeded)
	expiring := plain.ApplyRemoval(t, "targets: [{name: twin-2}]", "dryRun: true", "expireAfter: 1s")
	rig.Eventually(t, "it to expire", func() error { return rig.Unless(len(removalsOf(t, plain, expiring.Name)) == 0, "it is there") })
	kept.Get()
}

// Only the cluster can tell that it manages others.
func TestASelectorNeedsAClusterInAFleet(t *testing.T) {
	t.Parallel()
	oneMessage(t, sandbox.Nodeshed("remove", "-l", "zone=a", "--yes"), 2, "needs --cluster")
}
