package fleetfile

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func parseWorkload(fields string) (Workload, error) {
	f, err := Parse([]byte("clusters:\n- name: prod\n  workloads:\n  - {name: web, " + fields + "}\n"))
	if err != nil {
		return Workload{}, err
	}
	return f.Clusters[0].Workloads[0], nil
}

func TestWorkloadFieldsAndTheirDefaults(t *testing.T) {
	for fields, change := range map[string]func(*Workload){
		"kind: job, backoffLimit: 0":                  func(w *Workload) { w.Kind, w.Replicas, w.BackoffLimit = Job, 1, new(int32(0)) },
		"kind: Pod, runTime: 1m":                      func(w *Workload) { w.Kind, w.Replicas, w.RunTime = Pod, 1, time.Minute },
		"kind: kubevirt, legacy: true":                func(w *Workload) { w.Kind, w.Replicas, w.Legacy = KubeVirt, 1, true },
		"kind: Longhorn":                              func(w *Workload) { w.Kind = Longhorn },
		"strategy: recreate":                          func(w *Workload) { w.Strategy = "Recreate" },
		"loadBalancer: local":                         func(w *Workload) { w.LoadBalancer = "Local" },
		"topologySpread: Zone":                        func(w *Workload) { w.TopologySpread = Zone },
		"gracePeriod: 6h":                             func(w *Workload) { w.GracePeriod = new(6 * time.Hour) },
		"podAntiAffinity: {}":                         func(w *Workload) { w.PodAntiAffinity = &AffinityTerm{"web", Hostname} },
		"podAffinity: {workload: db, topology: zone}": func(w *Workload) { w.PodAffinity = &AffinityTerm{"db", Zone} },
		"annotations: {karpenter.sh/do-not-disrupt: true}": func(w *Workload) {
			w.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
		},
		"replicas: 2, autoscaler: {maxReplicas: 4}": func(w *Workload) { w.Replicas, w.Autoscaler = 2, &Autoscaler{HPA, new(int32(2)), 4} },
		"replicas: 1, autoscaler: {kind: keda, minReplicas: 0, maxReplicas: 1}": func(w *Workload) {
			w.Replicas, w.Autoscaler = 1, &Autoscaler{KEDA, new(int32(0)), 1}
		},
	} {
		want := Workload{Name: "web", Namespace: "default", Kind: Deployment, Placement: Placement{CPU: "100m", Memory: "128Mi"}}
		change(&want)
		if got, err := parseWorkload(fields); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", fields, got, err, want)
		}
	}
}

func TestMistakesInAWorkloadAreNamed(t *testing.T) {
	for fields, want := range map[string]string{
		"kind: CronJob":                                        `kind "CronJob" is none of Deployment,`,
		"kind: Pod, replicas: 2":                               "a Pod is one pod",
		"kind: Longhorn, replicas: 2":                          "a Longhorn has no replicas",
		"kind: Strimzi, maxUnavailable: 0":                     "a Strimzi has no maxUnavailable",
		"kind: CloudNativePG, legacy: true":                    "it is for Strimzi, KubeVirt",
		"kind: Job, strategy: Recreate":                        "a Job has no strategy",
		"kind: Job, backoffLimit: -1":                          "backoffLimit may not be negative",
		"kind: KubeVirt, moveTime: -1s":                        "moveTime may not be negative",
		"backoffLimit: 0":                                      "a Deployment has no backoffLimit; it is for Job",
		"notMigratable: true":                                  "it is for KubeVirt",
		"runTime: 1s":                                          "it is for Job, Pod",
		"strategy: OnDelete":                                   "is none of RollingUpdate, Recreate",
		"loadBalancer: true":                                   "is none of Local, Cluster",
		"topologySpread: rack":                                 "is none of hostname, zone",
		"podAffinity: db":                                      "podAffinity: give fields",
		"podAffinity: {app: db}":                               "field app: it is none of topology, workload",
		"podAntiAffinity: {workload: A}":                       `workload "A" must be`,
		"preferredNode: A":                                     `preferredNode "A" must be`,
		"hostPort: 70000":                                      "between 1 and 65535",
		"hostPath: var/log":                                    "must be an absolute path",
		"hostPath: /var/../etc":                                "must be an absolute path",
		"localVolumes: true":                                   "localVolumes needs volumes",
		"gracePeriod: 30":                                      "give a unit",
		"gracePeriod: 1500ms":                                  "whole number of seconds",
		"annotations: [a]":                                     "annotations: give entries",
		"annotations: {a: [b]}":                                "give a single value",
		"annotations: {a b: c}":                                `"a b" is not a key`,
		"nodeSelector: {a: b c}":                               `"b c" cannot be a label's value`,
		"autoscaler: {maxReplicas: 2}":                         "needs replicas of 1 or more",
		"replicas: 3, autoscaler: {}":                          "maxReplicas must be between 3 and",
		"replicas: 1, autoscaler: {kind: VPA, maxReplicas: 2}": "is none of HPA, KEDA",
		"replicas: 1, autoscaler: {minReplicas: 0, maxReplicas: 2}": "minReplicas is at least 1",
		"kind: Longhorn}\n  - {name: other, kind: Longhorn":         `Longhorn in namespace "default": listed twice`,
		"}\n  - {kind: Strimzi, name: " + strings.Repeat("a", 41):   "at most 40 characters",
	} {
		if _, err := parseWorkload(fields); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("%s: error = %v, want its line and %q in it", fields, err, want)
		}
	}
}
