package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// expectOneLine runs a command line with a kubeconfig that does not exist, so that none can reach a cluster.
func expectOneLine(t *testing.T, line string, code int, says string) {
	t.Helper()
	var out, errOut strings.Builder
	args := append([]string{"--kubeconfig=" + filepath.Join(t.TempDir(), "absent")}, strings.Split(line, " ")...)
	got := Main("nodeshed", args, strings.NewReader("# no names\n"), &out, &errOut)
	if said := errOut.String(); got != code || out.Len() > 0 || strings.Count(said, "\n") != 1 || !strings.HasPrefix(said, "error: ") || !strings.Contains(said, says) {
		t.Errorf("exit %d, stdout %q, stderr %q; want exit %d and one line that says %q", got, out.String(), said, code, says)
	}
}

func TestBadUsageExits2WithOneLine(t *testing.T) {
	for name, c := range map[string]struct{ line, says string }{
		"a mistyped command":        {"remov w-1", "this? remove"},
		"an unknown flag":           {"remove w-1 --force", "nodeshed remove --help"},
		"no names":                  {"remove", "name at least one"},
		"only commas":               {"remove ,,", "name at least one"},
		"no names on stdin":         {"remove --from-file -", "name at least one"},
		"a missing file":            {"remove --from-file testdata/absent", "--from-file"},
		"an empty selector":         {"remove --cluster prod --selector=", "empty"},
		"a blank selector":          {"remove --cluster prod -l \t", "empty"},
		"a broken selector":         {"remove --cluster prod -l a=(", "--selector"},
		"a short retention":         {"install --retention 5m", "at least 1h"},
		"an address for a Secret":   {"operator --notify-secret https://example.com/x", "the name of a Secret"},
		"an unknown outcome":        {"history --outcome good", "give one of"},
		"a selector and names":      {"remove w-1 --cluster prod -l zone=a", "not both"},
		"a duration without a unit": {"remove w-1 --drain-timeout 300", "300s or 300m"},
		"a negative duration":       {"remove w-1 --grace-period=-1s", "--grace-period"},
		"a duration in days":        {"remove w-1 --wait-timeout 1d", "such as 90s"},
		"over a year":               {"remove w-1 --volume-timeout 8761h", "at most 8760h"},
		"an unknown escalation":     {"remove w-1 --on-timeout force", "cancel, delete-pods, proceed"},
		"neither true nor false":    {"remove w-1 --drain=maybe", "true or false"},
		"waiving quorum":            {"remove w-1 --allow quorum", "cannot be waived"},
		"waiving it in a list":      {"plan w-1 --allow capacity,last-etcd", `"last-etcd" cannot be waived`},
		"a drain without a drain":   {"drain w-1 --drain=false", "would do nothing"},
		"a drain that proceeds":     {"drain w-1 --on-timeout proceed", "deletes no machine"},
		"a long reason":             {"remove w-1 --reason " + strings.Repeat("x", 1025), "--reason"},
		"an unknown format":         {"plan w-1 -o wide", "json, yaml"},
		"an unknown kind":           {"get pods", "clusters, pools, machines, removals or rotations"},
		"no size":                   {"scale web", "--to or --by"},
		"two sizes":                 {"scale web --to 1 --by -1", "--to or --by"},
		"a negative size":           {"scale web --to -1", "whole number"},
		"no machine may drain":      {"policy web --max-parallel 0", "whole number from 1"},
		"setting and deleting":      {"policy web --delete --min 1", "not both"},
		"unsetting and deleting":    {"policy web --delete --unset min", "not both"},
		"setting and unsetting":     {"policy web --min 1 --unset max,min", "--min or --unset min"},
		"unsetting no setting":      {"policy web --unset output", "give one of adopt, autoscale"},
		"two selectors":             {"remove --cluster prod -l a=b -l c=d", "once"},
		"a file without a name":     {"remove w-1 --from-file=", "--from-file"},
		"a table as words":          {"remove NAME STATUS w-1 Ready", "put it in quotes"},
		"a long reason to scale":    {"scale web --by -1 --reason " + strings.Repeat("x", 1025), "--reason"},
		"two pools":                 {"delete-pool web db", "--help"},
		"a bad namespace":           {"plan w-1 -n a/b", "--namespace"},
		"half a workload context":   {"plan w-1 --workload-context prod", "CLUSTER=CONTEXT"},
	} {
		t.Run(name, func(t *testing.T) { expectOneLine(t, c.line, 2, c.says) })
	}
}

func TestGoodUsageGetsAsFarAsTheKubeconfig(t *testing.T) {
	list := filepath.Join(t.TempDir(), "names")
	if err := os.WriteFile(list, []byte("w-1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, line := range map[string]string{
		"names":       "remove w-1,w-2 --yes --drain=false --on-timeout delete-pods --allow capacity",
		"a file":      "drain --from-file " + list,
		"a selector":  "plan --cluster prod -l zone=a",
		"a signed by": "scale web --by -2",
	} {
		t.Run(name, func(t *testing.T) { expectOneLine(t, line, 1, "reading the kubeconfig") })
	}
}

func TestFlagsSetOnlyWhatIsGiven(t *testing.T) {
	var spec v1.NodeRemovalSpec
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	drainFlags(flags, &spec.Drain)
	allowFlag(flags, &spec.Allow)
	if err := flags.Parse(strings.Fields("--surge --drain=no --drain-timeout 0s --allow Capacity,single-etcd --allow capacity")); err != nil {
		t.Fatal(err)
	}
	d := spec.Drain
	if d != (v1.DrainSettings{Surge: d.Surge, Enabled: d.Enabled, Timeout: d.Timeout}) || !*d.Surge || *d.Enabled || d.Timeout.Duration != 0 {
		t.Errorf("got %+v", d)
	}
	if !slices.Equal(spec.Allow, []v1.Guard{v1.GuardCapacity, v1.GuardSingleEtcd}) {
		t.Errorf("waives %v", spec.Allow)
	}
}
