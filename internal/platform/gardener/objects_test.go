package gardener

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// plainPool is a deployment with one set of two machines, by name. Each name is the object's UID too.
const plainPool = `
web: {kind: MachineDeployment, spec: {replicas: 2}}
web-a:
  kind: MachineSet
  metadata: {ownerReferences: [{uid: web, controller: true}], annotations: {deployment.kubernetes.io/revision: "9"}}
  spec: {replicas: 2}
  status: {replicas: 2}
m1: &machine
  kind: Machine
  metadata: {ownerReferences: [{uid: web-a, controller: true}]}
  status: {currentStatus: {phase: Running}}
m2: *machine
`

// Changes to the plain pool.
const (
	// newerSet makes web-a the old set, by a revision that is higher only as a number.
	newerSet = `web-b: {kind: MachineSet, spec: {replicas: 1},
  metadata: {ownerReferences: [{uid: web, controller: true}], annotations: {deployment.kubernetes.io/revision: "10"}}}`
	m1Deleting = `m1: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`
	m1Gone     = "m1: {kind: none}"
	m3         = "m3: {kind: Machine, metadata: {ownerReferences: [{uid: web-a, controller: true}]}}"
)

func sized(name string, replicas int) string {
	return fmt.Sprintf("%s: {spec: {replicas: %d}}", name, replicas)
}

func triggered(value string) string {
	return fmt.Sprintf("web: {metadata: {annotations: {%s: %q}}}", triggerAnnotation, value)
}

func merge(into map[string]any, from map[string]any) map[string]any {
	for key, value := range from {
		if inner, ok := value.(map[string]any); ok {
			existing, ok := into[key].(map[string]any)
			if !ok {
				existing = map[string]any{}
			}
			value = merge(existing, inner)
		}
		into[key] = value
	}
	return into
}

// objectsOf decodes the plain pool from JSON, with some YAML merged into it.
func objectsOf(t *testing.T, changes ...string) *objects {
	t.Helper()
	all := map[string]any{}
	for _, change := range append([]string{plainPool}, changes...) {
		var parsed map[string]any
		if err := yaml.Unmarshal([]byte(change), &parsed); err != nil {
			t.Fatal(err)
		}
		merge(all, parsed)
	}
	byKind := map[any][]any{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		object := merge(map[string]any{"metadata": map[string]any{"namespace": "shoot", "name": name, "uid": name}}, all[name].(map[string]any))
		byKind[object["kind"]] = append(byKind[object["kind"]], object)
	}
	o := &objects{}
	for kind, into := range map[string]any{"Machine": &o.machines, "MachineSet": &o.sets, "MachineDeployment": &o.deployments, "Worker": &o.workers} {
		data, err := json.Marshal(map[string]any{"items": byKind[kind]})
		if err == nil {
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return o
}
