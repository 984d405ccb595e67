package clusterapi

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// manifests are a cluster's objects as the API server sends them, by name. Each is its UID too.
type manifests map[string]map[string]any

func parse(t *testing.T, text string) manifests {
	t.Helper()
	var m manifests
	if err := yaml.Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func merge(into, from map[string]any) map[string]any {
	if into == nil {
		into = map[string]any{}
	}
	for key, value := range from {
		if inner, ok := value.(map[string]any); ok {
			existing, _ := into[key].(map[string]any)
			value = merge(existing, inner)
		}
		into[key] = value
	}
	return into
}

// plainCluster has a deployment with one set, which has one machine.
const plainCluster = `
prod: {kind: Cluster, metadata: {labels: {env: live}}}
web: {kind: MachineDeployment, spec: {replicas: 3}}
web-a:
  kind: MachineSet
  metadata: {ownerReferences: [{kind: MachineDeployment, name: web, uid: web, controller: true}], annotations: {machinedeployment.clusters.x-k8s.io/revision: "9"}}
  spec: {replicas: 3}
m:
  kind: Machine
  metadata: {ownerReferences: [{kind: MachineSet, name: web-a, uid: web-a, controller: true}], labels: {tier: web}}
  spec: {providerID: "vm://1", failureDomain: a}
  status: {nodeRef: {name: node-1}}
`

// snapshotOf decodes the plain cluster from JSON, with some YAML merged into it.
func snapshotOf(t *testing.T, changes ...string) *fleet.Cluster {
	t.Helper()
	all := parse(t, plainCluster)
	for _, change := range changes {
		for name, object := range parse(t, change) {
			all[name] = merge(all[name], object)
		}
	}
	byKind := map[any][]any{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(all))) {
		common := parse(t, fmt.Sprintf("metadata: {namespace: fleet, name: %s, uid: %[1]s, labels: {cluster.x-k8s.io/cluster-name: prod}}", name))
		object := merge(map[string]any{"metadata": common["metadata"]}, all[name])
		byKind[object["kind"]] = append(byKind[object["kind"]], object)
	}
	var o objects
	for kind, into := range map[string]any{
		"Cluster": &o.clusters, "Machine": &o.machines, "MachineDeployment": &o.deployments, "MachineSet": &o.sets,
		"MachinePool": &o.machinePools, "KubeadmControlPlane": &o.controlPlanes, "MachineDrainRule": &o.rules,
	} {
		data, err := json.Marshal(map[string]any{"items": byKind[kind]})
		if err == nil {
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return o.snapshot("prod")[0]
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("m: {metadata: {ownerReferences: [{kind: %s, name: %s, uid: %[2]s, controller: true}]}}", kind, name)
}

func annotated(object, key, value string) string {
	return fmt.Sprintf("%s: {metadata: {annotations: {%s: %q}}}", object, key, value)
}
