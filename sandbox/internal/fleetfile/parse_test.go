package fleetfile

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

const sample = `clusters:
- name: prod
  pools:
  - {name: general, replicas: 3, bootTime: 2s}
  workloads:
  - {name: web, replicas: 2, maxUnavailable: 1}
`

func TestDefaultsAreFilledIn(t *testing.T) {
	f, err := Parse([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	want := Pool{Name: "general", Kind: MachineDeployment, Replicas: 3, Strategy: "RollingUpdate",
		VM: VM{CPU: "8", Memory: "32Gi", BootTime: 2 * time.Second}}
	if got := f.Clusters[0].Pools[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("pool = %+v, want %+v", got, want)
	}
	if w := f.Clusters[0].Workloads[0]; w.Kind != Deployment || w.Namespace != "default" || w.MaxUnavailable != "1" {
		t.Errorf("workload = %+v", w)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, _ := Parse([]byte(sample))
	for name, text := range map[string]string{
		"CRLF":        strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":         "\ufeff" + sample,
		"blank lines": strings.ReplaceAll(sample, "\n", "\n\n"),
		"letter case": strings.Replace(sample, "replicas: 3", "replicas: 3, kind: machinedeployment", 1),
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, tc := range []struct{ from, to, want string }{
		{sample, "", "at least one cluster"},
		{"replicas: 3", "replica: 3", "line 4: field replica"},
		{"bootTime: 2s", "bootTime: 2", "line 4"},
		{"replicas: 3", "replicas: -1", `pool "general": replicas`},
		{"replicas: 3", "kind: Pool", `kind "Pool" is none of`},
		{"replicas: 3", "cpu: lots", `cpu "lots"`},
		{"name: prod", "name: management", "management cluster"},
		{"name: prod", "name: ../x", "lower-case letters"},
		{"replicas: 2", "minAvailable: 1", "not both"},
		{"replicas: 2", "volumes: 1", "only a StatefulSet"},
		{"clusters:\n", "clusters:\n- name: prod\n", "listed twice"},
	} {
		_, err := Parse([]byte(strings.Replace(sample, tc.from, tc.to, 1)))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q: error = %v, want %q in it", tc.to, err, tc.want)
		}
	}
}
