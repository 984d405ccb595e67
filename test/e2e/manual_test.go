package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/nodeshed/nodeshed/internal/reference/manual"
	"github.com/nodeshed/nodeshed/test/rig"
)

// The manual's examples start from nothing installed and list whole fleets, so they get a sandbox of their own.
// It starts from the tutorial's fleet file, as a reader's does.
const (
	tutorial      = "docs/getting-started/tutorial.md"
	tutorialFleet = "docs/getting-started/fleet.yaml"
)

// manualFleet is added for the other pages. Its pools grow after their pods have started, which places those on the first nodes.
const manualFleet = `
clusters:
- name: prod
  sharesAPIServerWith: demo
  pools: [{name: general, replicas: %[1]d}, {name: compute, replicas: %[1]d}, {name: storage, replicas: %[2]d}]
  workloads:
  - {name: storefront, namespace: shop, pool: general, replicas: 3, maxUnavailable: 1}
  - {name: thumbnails, namespace: shop, pool: general, replicas: 1, emptyDir: true}
  - {name: node-exporter, namespace: monitoring, kind: DaemonSet, pool: general}
  - {name: postgres, namespace: data, kind: StatefulSet, pool: storage, replicas: 1, volumes: 1}
- name: staging
  sharesAPIServerWith: demo
  pools: [{name: spare, kind: MachineSet, replicas: %[2]d}]
  workloads: [{name: billing, namespace: shop, pool: spare, replicas: 1, minAvailable: 1}]
- name: edge
  namespace: fleet-default
  kind: Rancher
  sharesAPIServerWith: demo
  pools: [{name: server, roles: [etcd, control-plane], replicas: 1}, {name: worker, replicas: %[2]d}]
  workloads: [{name: gateway, namespace: edge, pool: worker, replicas: 2, maxUnavailable: 1}]
- {name: garden, kind: Gardener, sharesAPIServerWith: demo, pools: [{name: batch, replicas: 2, minSize: 1, maxSize: 5}]}
`

// guide is a page whose commands are run.
type guide struct {
	page string
	// prepare brings about the situation that the page starts from.
	prepare func(*testing.T, *rig.Sandbox)
	// plain is set if its commands are for a cluster that manages no others.
	plain bool
	// destroys are the nodes whose VMs its commands destroy, sorted.
	destroys string
}

// guides are run in this order, each on the fleet as those before it left it.
var guides = []guide{
	{page: tutorial, destroys: "backend-1 frontend-2"},
	{page: "README.md", prepare: addManualFleet, destroys: "general-1 general-4"},
	{page: "docs/tasks/doctor.md"},
	{page: "docs/tasks/check.md"},
	{page: "docs/tasks/any-cluster.md", plain: true},
	{page: "docs/reference/command-line.md"},
	{page: "docs/reference/guards.md"},
	{page: "docs/concepts/forecast.md"},
	{page: "docs/tasks/unblock-a-removal.md"},
	{page: "docs/tasks/remove-a-node.md", destroys: "compute-1"},
	{page: "docs/tasks/gate-a-pipeline.md", destroys: "compute-2"},
	{page: "docs/tasks/shrink-a-cluster.md", destroys: "compute-3 compute-4"},
	{page: "docs/tasks/remove-a-dead-node.md", prepare: killStorageNode, destroys: "storage-1"},
	{page: "docs/tasks/cluster-api.md"},
	{page: "docs/tasks/replace-a-node.md", destroys: "general-2"},
	{page: "docs/tasks/gitops.md", destroys: "general-3"},
	{page: "docs/tasks/drain-a-node.md"},
	{page: "docs/concepts/pool-policy.md"},
	{page: "docs/tasks/rancher.md", destroys: "worker-1"},
	{page: "docs/tasks/gardener.md", destroys: "batch-2"},
	{page: "docs/tasks/rotate-a-pool.md", prepare: addPoolToRotate, destroys: "ingest-1 ingest-2"},
	{page: "docs/tasks/dashboard.md"},
	{page: "docs/tasks/history.md"},
	{page: "docs/tasks/restrict.md"},
	{page: "docs/tasks/protect-the-control-plane.md"},
	{page: "docs/tasks/install.md"},
	{page: "docs/tasks/uninstall.md"},
}

func addManualFleet(t *testing.T, s *rig.Sandbox) {
	s.Order(t, "apply", fmt.Sprintf(manualFleet, 1, 1))
	s.Order(t, "apply", fmt.Sprintf(manualFleet, 4, 2))
}

func addPoolToRotate(t *testing.T, s *rig.Sandbox) {
	s.Order(t, "apply", "clusters: [{name: staging, sharesAPIServerWith: demo, pools: [{name: ingest, replicas: 2}]}]")
}

func killStorageNode(t *testing.T, s *rig.Sandbox) { s.Order(t, "stop-vm", "storage-1") }

type excuse struct{ page, pattern, why string }

// notRun gives the reason for every other command of every page. An entry that matches none fails the test.
var notRun = []excuse{
	{"README.md", `^make `, "this test runs under make, and .ci/run runs the demo"},
	{"CONTRIBUTING.md", `^(make|go|export) `, "they build and run the tests"},
	{tutorial, `^(make |export |kill |bin/nodeshed-sandbox up ` + tutorialFleet + `$)`, "this test starts that fleet, sets the environment and stops the operator itself"},
	{"docs/reference/commands.md", `^`, "the help's examples name things of no one fleet; a unit test checks their flags"},
	{"docs/internals/sandbox.md", `^(make|bin/nodeshed-sandbox) `, "they start a sandbox of their own, as the demo does"},
	{"docs/internals/reliability.md", `^make `, "they are test runs of their own"},
	{"docs/tasks/install.md", `^(go install|make dist) `, "they build; TestARelease runs make dist"},
	{"docs/tasks/install.md", `^(skopeo|helm) `, "they need those programs and a registry; TestInstallation applies the chart"},
	{"docs/tasks/install.md", `^nodeshed install `, "the sandbox's management cluster runs no pods; TestInstallation installs in one that does"},
	{"docs/tasks/karpenter.md", `^nodeshed `, "they need a cluster with Karpenter; TestTheOperatorRemovesItsOwnNode runs the same"},
	{"docs/tasks/notifications.md", `^`, "they need an installed operator; TestEachMessageArrivesOnceTheReceiverRecovers sets up the like"},
	{"docs/tasks/split-a-fleet.md", `^nodeshed operator `, "the tutorial's operator already serves this fleet; the scenarios of shards run the like"},
	{"docs/reference/metrics.md", `^(nodeshed operator|curl) `, "the tutorial's operator already serves this fleet; the scenario of metrics runs the like"},
	{"docs/tasks/autoscaler.md", `^`, "they need openssl, the autoscaler and mounted Secrets; the autoscaler's scenarios set up the like"},
}

func TestTheManual(t *testing.T) {
	t.Parallel()
	toRun := commandsToRun(t)
	fleet := rig.Must(os.ReadFile(filepath.Join(rig.Root(), tutorialFleet)))(t)
	s := rig.Must(rig.Start(string(fleet)))(t)
	t.Cleanup(func() { s.Stop(t.Failed()) })
	reader := newReader(t, s)

	var judged int // entries of the ledger
	for _, g := range guides {
		if g.prepare != nil {
			g.prepare(t, s)
		}
		if reader.kubeconfig = s.Kubeconfig(); g.plain {
			c := rig.Must(s.StartStandalone("Plain"))(t)
			c.Apply(t, "pools: [{name: linux, replicas: 2}]", "workloads: [{name: web, replicas: 1, preferredNode: linux-1}]")
			reader.kubeconfig = c.Kubeconfig()
		}
		for _, command := range toRun[g.page] {
			reader.follow(g.page, command)
		}
		ledger := s.Ledger(t)
		if got := destroyedNodes(ledger[judged:]); got != g.destroys {
			t.Errorf("%s destroyed the VMs of [%s], want [%s]", g.page, got, g.destroys)
		}
		judged = len(ledger)
	}
}

func destroyedNodes(ledger []rig.Entry) string {
	var nodes []string
	for _, e := range ledger {
		if e.Event == "destroyed" {
			nodes = append(nodes, e.Node)
		}
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func commandsToRun(t *testing.T) map[string][]manual.Command {
	t.Helper()
	toRun, used := map[string][]manual.Command{}, map[int]bool{}
	for _, page := range rig.Must(manual.Read(os.DirFS(rig.Root())))(t) {
		for _, command := range page.Commands {
			i := slices.IndexFunc(notRun, func(e excuse) bool {
				return e.page == page.Path && regexp.MustCompile(e.pattern).MatchString(command.Line)
			})
			switch used[i] = true; {
			case i >= 0:
				t.Logf("%s: not run, as %s: %s", page.Path, notRun[i].why, command.Line)
			case slices.ContainsFunc(guides, func(g guide) bool { return g.page == page.Path }):
				toRun[page.Path] = append(toRun[page.Path], command)
			default:
				t.Errorf("%s: %q is not run; add the page to guides, or the reason to notRun", page.Path, command.Line)
			}
		}
	}
	for i, e := range notRun {
		if !used[i] {
			t.Errorf("%s has no command that matches %s; take it out of notRun", e.page, e.pattern)
		}
	}
	for _, g := range guides {
		if len(toRun[g.page]) == 0 {
			t.Fatalf("%s has no command to run", g.page)
		}
	}
	return toRun
}

// reader types the manual's commands into a shell.
type reader struct {
	t               *testing.T
	sandbox         *rig.Sandbox
	dir, kubeconfig string
	// operator is the one that the first page to ask for one has started.
	operator *rig.Operator
}

func newReader(t *testing.T, s *rig.Sandbox) *reader {
	r := &reader{t: t, sandbox: s, dir: t.TempDir()}
	for _, program := range []string{"nodeshed", "nodeshed-sandbox"} {
		rig.Check(t, os.Symlink(rig.Binary(program), filepath.Join(r.dir, program)))
	}
	return r
}

func (r *reader) follow(page string, c manual.Command) {
	t := r.t
	t.Helper()
	switch {
	case strings.HasPrefix(c.Line, "nodeshed operator ") && strings.HasSuffix(c.Line, "&"):
		r.startOperator()
		return
	case c.Line == "nodeshed uninstall":
		wantNothingForbidden(t, r.sandbox)
	}
	code, output := r.run(c)
	// A person looks later than a script does.
	if strings.HasPrefix(c.Line, "nodeshed status ") || strings.HasPrefix(c.Line, "nodeshed get ") {
		rig.Eventually(t, "the output that "+page+" shows of "+c.Line, func() error {
			if !c.Shows(output) {
				code, output = r.run(c)
			}
			return rig.Unless(c.Shows(output), "it printed:\n%s", output)
		})
	}
	t.Logf("%s: $ %s\n%s", page, c.Line, output)
	if !c.Shows(output) {
		t.Errorf("%s: %q printed the above, and the page shows:\n%s", page, c.Line, strings.Join(c.Shown, "\n"))
	}
	if code != c.Code {
		t.Errorf("%s: %q exited with %d, want %d", page, c.Line, code, c.Code)
	}
}

// startOperator starts one unless one runs. As in every test, it has only the shipped ServiceAccount's rights.
func (r *reader) startOperator() {
	if r.operator != nil {
		return
	}
	r.operator = rig.Must(r.sandbox.StartOperator(r.sandbox.Kubeconfig()))(r.t)
	r.t.Cleanup(r.operator.Kill)
	r.operator.AwaitLog(r.t, "Starting workers")
}

func (r *reader) run(c manual.Command) (code int, output string) {
	t := r.t
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	line := strings.ReplaceAll(c.Line, " NODE", " general-4")
	serves := strings.HasPrefix(line, "nodeshed ui")
	if serves {
		line = "exec " + line
	}
	log := rig.Must(os.CreateTemp(r.dir, "output-"))(t)
	defer log.Close()
	printed := func() string { return string(rig.Must(os.ReadFile(log.Name()))(t)) }

	// A person is at the keyboard, and says yes to whatever is asked.
	keyboard, terminal, err := pty.Open()
	rig.Check(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	rig.Must(keyboard.WriteString("y\n"))(t)

	shell := exec.CommandContext(ctx, "bash", "-c", line)
	shell.Dir, shell.Stdin, shell.Stdout, shell.Stderr = r.dir, terminal, log, log
	shell.Env = []string{"KUBECONFIG=" + r.kubeconfig, "NODESHED_SANDBOX=" + r.sandbox.Dir, "HOME=" + r.dir, "GORACE=" + os.Getenv("GORACE"),
		"PATH=" + strings.Join([]string{r.dir, filepath.Join(r.sandbox.Dir, "bin"), os.Getenv("PATH")}, ":")}
	rig.Check(t, shell.Start())
	if serves {
		rig.Eventually(t, "the dashboard", func() error { return rig.Unless(strings.Contains(printed(), "Ctrl-C"), "it printed %q", printed()) })
		rig.Check(t, shell.Process.Signal(syscall.SIGINT))
	}
	_ = shell.Wait() // the exit code tells
	if ctx.Err() != nil {
		t.Fatalf("%q did not end:\n%s", c.Line, printed())
	}
	return shell.ProcessState.ExitCode(), strings.ReplaceAll(printed(), "[y/N] ", "[y/N] y\n")
}
