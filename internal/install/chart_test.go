package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/yaml"
)

func renderChart(namespace string, values ...string) ([]byte, error) {
	return exec.Command("go", append([]string{"-C", "../../tools/helm", "run", ".", "../../deploy/chart", namespace}, values...)...).Output()
}

func stderrOf(err error) string {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return string(exit.Stderr)
	}
	return ""
}

// canonical gives each object as JSON with sorted keys, by its name. Helm makes no namespace.
func canonical(t *testing.T, manifests []Manifest) map[string]string {
	t.Helper()
	objects := map[string]string{}
	for _, m := range manifests {
		if m.Kind() == "" || m.Kind() == kindNamespace {
			continue
		}
		text, err := yaml.YAMLToJSON(m.YAML)
		if err != nil {
			t.Fatal(err)
		}
		if m.Kind() == kindCRD {
			text = []byte(strings.Replace(string(text), `,"helm.sh/resource-policy":"keep"`, "", 1))
		}
		objects[m.String()] = string(text)
	}
	return objects
}

func TestTheChartGivesTheSameObjects(t *testing.T) {
	for name, o := range map[string]Options{
		"by default":         {Namespace: DefaultNamespace, Image: "example.com/nodeshed:v1"},
		"with the provider":  {Namespace: "123", Image: "example.com/nodeshed:v2", AutoscalerCluster: "fleet/prod"},
		"with every setting": {Namespace: "seed", Image: "a", WatchNamespaces: "a,b", Selector: "!spare", Gardener: true, OwnNodes: true, Retention: "90d", NotifySecret: "hook", ProtectControlPlane: true},
	} {
		t.Run(name, func(t *testing.T) {
			values := []string{"image=" + o.Image, "autoscaler.cluster=" + o.AutoscalerCluster, "selector=" + o.Selector,
				fmt.Sprint("gardener=", o.Gardener), fmt.Sprint("ownNodes=", o.OwnNodes), fmt.Sprint("protectControlPlane=", o.ProtectControlPlane)}
			if o.WatchNamespaces != "" {
				values = append(values, "watchNamespaces={"+o.WatchNamespaces+"}")
			}
			o.KubernetesMinor = StampsFrom
			rendered, err := renderChart(o.Namespace, append(values, "retention="+o.Retention, "notifySecret="+o.NotifySecret)...)
			if err != nil {
				t.Fatal(err, stderrOf(err))
			}
			charted, err := split(rendered)
			if err != nil {
				t.Fatal(err)
			}
			own, err := Manifests(o)
			if err != nil {
				t.Fatal(err)
			}
			got, want := canonical(t, charted), canonical(t, own)
			if names := slices.Sorted(maps.Keys(got)); !slices.Equal(names, slices.Sorted(maps.Keys(want))) || len(names) != len(own)-1 {
				t.Fatalf("the chart has %q, and install %s", names, own)
			}
			for object := range want {
				if got[object] != want[object] {
					t.Errorf("%s has drifted; `make generate` copies the CRDs and roles:\n%s", object, diff.Diff(json.RawMessage(want[object]), json.RawMessage(got[object])))
				}
			}
			for _, m := range charted {
				if m.Kind() == kindCRD && !metav1.HasAnnotation(m.head.ObjectMeta, "helm.sh/resource-policy") {
					t.Errorf("helm uninstall would delete %s", m)
				}
			}
		})
	}
}

func TestTheChartRejectsBadValues(t *testing.T) {
	for values, says := range map[string]string{
		"image=":                          "no image is published",
		"image=a,autoscaler.cluster=prod": "/autoscaler/cluster",
		"image=a,replicas=1":              "replicas",
	} {
		if _, err := renderChart(DefaultNamespace, values); !strings.Contains(stderrOf(err), says) {
			t.Errorf("%s: got %v, %q; want %q", values, err, stderrOf(err), says)
		}
	}
}
