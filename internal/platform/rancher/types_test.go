package rancher

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

const wholeCluster = `{"metadata":{"name":"edge","namespace":"fleet"},
	"spec":{"rkeConfig":{"machinePools":[{"name":"w","quantity":2,"etcdRole":true,"controlPlaneRole":true,"workerRole":true,"paused":true,
		"drainBeforeDelete":true,"drainBeforeDeleteTimeout":"5m","autoscalingMinSize":1,"autoscalingMaxSize":3,"labels":{"a":"b"},
		"taints":[{"key":"k","value":"v","effect":"NoSchedule","timeAdded":"2026-01-01T00:00:00Z"}]}]}},
	"status":{"observedGeneration":1,"conditions":[{"type":"RKECluster","status":"False","message":"no config"}]}}`

// fieldsOf returns the path of every field that a type reads. A list stands for its first item.
func fieldsOf(t reflect.Type, path ...string) (paths [][]string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if _, opaque := reflect.New(t).Interface().(json.Unmarshaler); t.Kind() != reflect.Struct || opaque && len(path) > 0 {
		return nil
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" && name != "metadata" {
			here := append(slices.Clone(path), name)
			paths = append(append(paths, here), fieldsOf(field.Type, here...)...)
		}
	}
	return paths
}

func describeWith(t *testing.T, path []string, change func(parent map[string]any, key string)) *fleet.Cluster {
	t.Helper()
	var whole map[string]any
	if err := json.Unmarshal([]byte(wholeCluster), &whole); err != nil {
		t.Fatal(err)
	}
	parent := whole
	for _, key := range path[:len(path)-1] {
		next := parent[key]
		if list, ok := next.([]any); ok {
			next = list[0]
		}
		parent = next.(map[string]any)
	}
	if _, ok := parent[path[len(path)-1]]; !ok {
		t.Fatalf("wholeCluster lacks %v", path)
	}
	change(parent, path[len(path)-1])
	data, _ := json.Marshal(map[string]any{"items": []any{whole, json.RawMessage(wholeCluster)}})
	var list ClusterList
	if err := json.Unmarshal(data, &list); err != nil || list.Items[1].Unreadable != "" {
		t.Fatalf("%v costs its list: %v", path, err)
	}
	cluster := &fleet.Cluster{}
	list.Items[0].describe(cluster, nodePlans{})
	return cluster
}

func TestEveryFieldReadsTheSameAsNullAndAsMissing(t *testing.T) {
	paths := fieldsOf(reflect.TypeFor[Cluster]())
	if len(paths) < 20 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		null := describeWith(t, path, func(parent map[string]any, key string) { parent[key] = nil })
		missing := describeWith(t, path, func(parent map[string]any, key string) { delete(parent, key) })
		if len(null.Unreadable) > 0 || !reflect.DeepEqual(null, missing) {
			t.Errorf("%v as null gives %+v, and as missing %+v", path, null, missing)
		}
	}
}

func TestABadValueCostsOnlyItsClusterAndIsNamed(t *testing.T) {
	for field, says := range map[string]string{
		"drainBeforeDeleteTimeout": `drainBeforeDeleteTimeout of pool w in Rancher's Cluster edge is "1d"`,
		"quantity":                 "Rancher's Cluster edge cannot be read",
	} {
		c := describeWith(t, []string{"spec", "rkeConfig", "machinePools", field}, func(parent map[string]any, key string) { parent[key] = "1d" })
		if !strings.Contains(fmt.Sprint(c.Unreadable), says) {
			t.Errorf("%s: got %q, want %q", field, c.Unreadable, says)
		}
	}
}
