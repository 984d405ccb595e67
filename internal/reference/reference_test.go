package main

import (
	"os"
	"strings"
	"testing"

	"github.com/nodeshed/nodeshed/internal/cli"
)

func expectLines(t *testing.T, page string, starts ...string) {
	t.Helper()
	for _, start := range starts {
		if !strings.Contains(page, "\n"+start) {
			t.Errorf("no line starts with %q", start)
		}
	}
}

func TestCommandPage(t *testing.T) {
	page := commandPage(cli.Tree())
	expectLines(t, page, "| [`delete-pool`](#delete-pool) | Drain", "## delete-pool", "nodeshed scale POOL --to N | --by N",
		"| `-y, --yes` | ", "| `--drain-timeout duration` | ", "| `-f, --from-file string` | ")
	if !strings.Contains(page, "(default `127.0.0.1:0`)") || strings.Contains(page, "--all-namespaces") {
		t.Error("it lacks a default, or shows a hidden flag")
	}
}

func TestAPIPage(t *testing.T) {
	crds, err := readCRDs(os.DirFS("../install/crds"))
	if err != nil {
		t.Fatal(err)
	}
	expectLines(t, apiPage(crds), "### PoolPolicy spec",
		"| `cluster` | string, required, up to 63 characters, cannot be changed | The name",
		"| `targets[].uid` | string,", "| `drain.timeout` | duration | ", "| `drain.onTimeout` | one of `cancel` `delete-pods` `proceed` | ",
		"| `maxParallel` | integer, at least 1 | ", "| `conditions[]` | Condition | ", "| `machines[].blockers[].since` | time, required | ",
		"- `minSize`: must not be above maxSize")
}
