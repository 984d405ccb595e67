package cli

import (
	"strings"
	"testing"
)

func runAs(program string, args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	code = Main(program, args, strings.NewReader(""), &out, &errOut)
	return out.String(), errOut.String(), code
}

func TestAsAPluginItNamesOnlyCommandsThatItsUserHas(t *testing.T) {
	for _, line := range []string{"--help", "remove --help", "install --help", "remove --force", "install --image a --autoscaler-cluster x"} {
		for _, program := range []string{"/home/me/.krew/bin/kubectl-nodeshed", "kubectl-nodeshed.EXE"} {
			out, errOut, _ := runAs(program, strings.Fields(line)...)
			if said := out + errOut; !strings.Contains(said, "kubectl nodeshed ") || strings.Contains(said, "`nodeshed ") ||
				strings.Contains(said, "\n  nodeshed ") || strings.Contains(said, "kubectl kubectl") {
				t.Errorf("%s %s:\n%s", program, line, said)
			}
		}
		if out, errOut, _ := runAs("bin/nodeshed", strings.Fields(line)...); strings.Contains(out+errOut, "kubectl nodeshed") {
			t.Errorf("on its own, %s:\n%s", line, out+errOut)
		}
	}
}

func TestCompletionThatNeedsNoCluster(t *testing.T) {
	for line, want := range map[string]string{
		"unin":                        "uninstall\t",
		"get p":                       "pools\n:4\n",
		"remove --on-timeout ":        "cancel\ndelete-pods\nproceed\n:4\n",
		"plan -o ":                    "json\nyaml\n:4\n",
		"drain --allow ":              "last-worker\n",
		"remove --kubeconfig=absent ": ":4\n",
	} {
		if out, _, code := runAs("kubectl_complete-nodeshed", strings.Split(line, " ")...); code != 0 || !strings.HasPrefix(out, want) {
			t.Errorf("%q: exit %d, got %q, want %q", line, code, out, want)
		}
	}
}
