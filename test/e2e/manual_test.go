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

// The manual's examples start from nothing installed and list whole fleets, so they get a sandbox of their
// own. It has the demo's clusters with fewer machines. Pools grow after their pods have started, which places those.
const manualFleet = `
clusters:
- name: prod
  pools: [{name: general, replicas: %[1]d}]
  workloads:
  - {name: storefront, namespace: shop, pool: general, replicas: 3, maxUnavailable: 1}
  - {name: thumbnails, namespace: shop, pool: general, replicas: 1, emptyDir: true}
  - {name: node-exporter, namespace: monitoring, kind: DaemonSet, pool: general}
- name: staging
  sharesAPIServerWith: prod
  pools: [{name: spare, kind: MachineSet, replicas: %[2]d}]
  workloads: [{name: billing, namespace: shop, pool: spare, replicas: 1, minAvailable: 1}]
- name: edge
  namespace: fleet-default
  kind: Rancher
  sharesAPIServerWith: prod
  pools: [{name: server, roles: [etcd, control-plane], replicas: 1}, {name: worker, replicas: %[2]d}]
  workloads: [{name: gateway, namespace: edge, pool: worker, replicas: 2, maxUnavailable: 1}]
- {name: garden, kind: Gardener, sharesAPIServerWith: prod, pools: [{name: batch, replicas: 2, minSize: 1, maxSize: 5}]}
`

// guides are run in this order, each on the fleet as those before it left it.
var guides = []string{"README.md", "docs/doctor.md", "docs/cli.md", "docs/stuck.md", "docs/guards.md", "docs/cluster-api.md",
	"docs/api.md", "docs/forecast.md", "docs/drain.md", "docs/rancher.md", "docs/gardener.md", "docs/dashboard.md", "docs/protection.md", "docs/install.md"}

type excuse struct{ page, pattern, why string }

// notRun gives the reason for every other command of every page. An entry that matches none fails the test.
var notRun = []excuse{
	{"README.md", `^make `, "this test runs under make, and .ci/run runs the demo"},
	{"CONTRIBUTING.md", `^(make|go|export) `, "they build and run the tests"},
	{"docs/cli-reference.md", `^`, "the help's examples name things of no one fleet; a unit test checks their flags"},
	{"docs/internals/sandbox.md", `^(make|bin/nodeshed-sandbox) `, "they start a sandbox of their own, as the demo does"},
	{"docs/internals/reliability.md", `^make `, "they are test runs of their own"},
	{"docs/install.md", `^(go install|make dist) `, "they build; TestARelease runs make dist"},
	{"docs/install.md", `^(skopeo|helm) `, "they need those programs and a registry; TestInstallation applies the chart"},
	{"docs/install.md", `^nodeshed install `, "the sandbox's management cluster runs no pods; TestInstallation installs in one that does"},
	{"docs/operations.md", `^(nodeshed operator|curl) `, "the README's operator already serves this fleet; the scenarios of shares and metrics run the like"},
	{"docs/autoscaler.md", `^`, "they need openssl, the autoscaler and mounted Secrets; the autoscaler's scenarios set up the like"},
}

func TestTheManual(t *testing.T) {
	t.Parallel()
	toRun := commandsToRun(t)
	s := rig.Must(rig.Start(fmt.Sprintf(manualFleet, 1, 1)))(t)
	t.Cleanup(func() { s.Stop(t.Failed()) })
	s.Order(t, "apply", fmt.Sprintf(manualFleet, 4, 2))
	reader := newReader(t, s)

	// The README opens with an example that needs the steps below it.
	readme := toRun["README.md"]
	toRun["README.md"] = append(slices.Clone(readme[1:]), readme[0])
	for _, page := range guides {
		for _, command := range toRun[page] {
			reader.follow(page, command)
		}
	}

	var destroyed []string
	for _, e := range s.Ledger(t) {
		if e.Event == "destroyed" {
			destroyed = append(destroyed, e.Node)
		}
	}
	rig.Equal(t, "the VMs that the examples destroyed", destroyed, "[general-4 general-1 general-2 general-3 worker-1 batch-2]")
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
			case slices.Contains(guides, page.Path):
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
	for _, page := range guides {
		if len(toRun[page]) == 0 {
			t.Fatalf("%s has no command to run", page)
		}
	}
	return toRun
}

// reader types the manual's commands into a shell.
type reader struct {
	t       *testing.T
	sandbox *rig.Sandbox
	dir     string
}

func newReader(t *testing.T, s *rig.Sandbox) *reader {
	r := &reader{t: t, sandbox: s, dir: t.TempDir()}
	rig.Check(t, os.Symlink(rig.Binary("nodeshed"), filepath.Join(r.dir, "nodeshed")))
	return r
}

func (r *reader) follow(page string, c manual.Command) {
	t := r.t
	t.Helper()
	switch c.Line {
	case "nodeshed operator &":
		// As in every test, it has only the shipped ServiceAccount's rights.
		o := rig.Must(r.sandbox.StartOperator(r.sandbox.Kubeconfig()))(t)
		t.Cleanup(o.Kill)
		o.AwaitLog(t, "Starting workers")
		return
	case "nodeshed uninstall":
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
	shell.Env = []string{"KUBECONFIG=" + r.sandbox.Kubeconfig(), "HOME=" + r.dir, "GORACE=" + os.Getenv("GORACE"),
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
