package fleetfile

import (
	"encoding/binary"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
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
		"PowerShell":  fromPowerShell(sample),
		"comments":    "# a fleet\n---\n" + strings.ReplaceAll(sample, "\n", " # note\n") + "---\n",
		"a merge key": strings.Replace(sample, "replicas: 3", "<<: {replicas: 3}", 1),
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
		{"clusters:", "```yaml\nclusters:", "line 1: "},
		{"  workloads:", "\tworkloads:", "line 5: "},
		{"replicas: 3", "replica: 3", "line 4: field replica"},
		{"bootTime: 2s", "bootTime: 2", "line 4: bootTime: give a unit, as in 2s"},
		{"bootTime: 2s", "bootTime: 1d", `line 4: bootTime: "1d" is not a duration`},
		{"replicas: 3", "replicas: 2.5", `line 4: replicas: "2.5" is not a whole number`},
		{"replicas: 3", "replicas: 010", "is not a whole number"},
		{"replicas: 3", "zones: a", "line 4: zones: give a list"},
		{"replicas: 3", "memory: -1Gi", "is not a quantity"},
		{"replicas: 2", "emptyDir: maybe", "line 6: emptyDir"},
		{"  pools:\n", "  pools:\n  -\n", "line 4: pools: an entry is empty"},
		{"  pools:\n", "  controlPlane: 2\n  pools:\n", `line 3: cluster "prod": controlPlane must be`},
		{"  workloads:\n", "  - name: b\n    cpu: 1\n    replicas: -1\n  workloads:\n", `line 7: cluster "prod", pool "b": replicas`},
		{"  workloads:\n", "---\nworkloads:\n", "line 5: a second document"},
		{"replicas: 3", "replicas: -1", `pool "general": replicas`},
		{"replicas: 3", "kind: Pool", `kind "Pool" is none of`},
		{"replicas: 3", "cpu: lots", `cpu "lots"`},
		{"name: prod", "name: management", "management cluster"},
		{"name: prod", "name: ../x", "lower-case letters"},
		{"replicas: 2", "minAvailable: 1", "not both"},
		{"replicas: 2", "volumes: 1", "a Deployment has no volumes"},
		{"clusters:\n", "clusters:\n- name: prod\n", "listed twice"},
	} {
		_, err := Parse([]byte(strings.Replace(sample, tc.from, tc.to, 1)))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q: error = %v, want %q in it", tc.to, err, tc.want)
		}
	}
}

func fromPowerShell(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))))
	return string(data)
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(sample + "  - {name: a, replicas: 1, autoscaler: {maxReplicas: 2}, podAffinity: {}, annotations: {a: 1}}\n  - {name: b, kind: job}\n")
	f.Add("clusters:\n- name: a\n  kind: rancher\n  renderDelay: 1s\n  pools:\n  - &p {name: p, roles: [etcd], minSize: 1, maxSize: 3}\n  - {<<: *p, name: q}\n")
	f.Add("clusters:\n- name: A\n  pools:\n  - replicas: 2.5\n  -\n---\na: b\n")
	located := regexp.MustCompile(`^line (\d+): `)
	f.Fuzz(func(t *testing.T, file string) {
		if strings.ContainsFunc(file, func(r rune) bool { return r == '\r' || r > '~' }) {
			t.Skip("YAML has line ends that this test does not count")
		}
		fleet, err := Parse([]byte(file))
		if other, otherErr := Parse([]byte(fromPowerShell(file))); !reflect.DeepEqual(other, fleet) {
			t.Fatalf("from PowerShell it gives %+v and %v, and otherwise %+v and %v", other, otherErr, fleet, err)
		}
		if err != nil {
			if strings.HasPrefix(err.Error(), "yaml: ") {
				return
			}
			at := located.FindStringSubmatch(err.Error())
			if at == nil {
				t.Fatalf("no line in %q", err)
			}
			if line, _ := strconv.Atoi(at[1]); line < 1 || line > strings.Count(file, "\n")+2 {
				t.Fatalf("no such line: %v", err)
			}
			return
		}
		// With its defaults written out, it is the same fleet.
		written, _ := yaml.Marshal(fleet)
		again, err := Parse(written)
		if rewritten, _ := yaml.Marshal(again); err != nil || string(rewritten) != string(written) {
			t.Fatalf("%s\nreads back as\n%s\n%v", written, rewritten, err)
		}
	})
}
