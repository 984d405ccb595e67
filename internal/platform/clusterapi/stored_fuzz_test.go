package clusterapi

import (
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

func FuzzBound(f *testing.F) {
	for _, seed := range []string{"3", " 10\n", "-1", "+0", "2147483648", "1e3", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, annotation string) {
		want, valid := new(big.Int).SetString(strings.TrimSpace(annotation), 10)
		valid = valid && want.Sign() >= 0 && want.BitLen() < 32
		if got := bound(annotation); valid != (got != nil) || valid && int64(*got) != want.Int64() {
			t.Errorf("%q gives %v, want %v (valid: %t)", annotation, got, want, valid)
		}
	})
}

func FuzzMarkers(f *testing.F) {
	f.Add("u1", int32(2), `{"removal":"other","uid":"u2","pool":"web","by":7}`)
	f.Add("u1", int32(0), `{"by":"many"`)
	f.Add("", int32(1), `null`)
	f.Fuzz(func(t *testing.T, uid string, by int32, stray string) {
		order := &fleet.Commit{Removal: fleet.Owner{Name: "ours", UID: types.UID("u" + strings.ToValidUTF8(uid, ""))}, Pool: v1.ObjectRef{Name: "web", UID: "web"}}
		another := &fleet.Commit{Removal: fleet.Owner{UID: order.Removal.UID + "2"}, Pool: order.Pool}
		key, size := markerKey(order, kindDeployment), ownSize(kindDeployment, &PoolObject{})
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			t.Errorf("%q is no annotation's key: %v", key, problems)
		}

		// Neither another removal's marker nor one that a deployment has copied to its set counts as this decrement.
		annotations := map[string]string{markerKey(another, kindDeployment): stray, markerKey(order, kindSet): stray}
		if size.Object.SetAnnotations(annotations); size.lowered(order) != 0 {
			t.Errorf("%q counts as a decrement of %d", stray, size.lowered(order))
		}
		ours := marker{Removal: "ours", UID: order.Removal.UID, Pool: "web", By: by}
		note, err := json.Marshal(ours)
		if err != nil {
			t.Fatal(err)
		}
		annotations[key] = string(note)
		if size.lowered(order) != by || !slices.Contains(markersOn(size.Object, "web"), ours) || slices.Contains(markersOn(size.Object, "db"), ours) {
			t.Errorf("beside %q, %s is read as %d among %v", stray, note, size.lowered(order), markersOn(size.Object, "web"))
		}
	})
}

func FuzzShapeAnnotations(f *testing.F) {
	f.Add("4", "a=b, c=d", "gpu=true:NoSchedule,spot:NoExecute")
	f.Add("four", "=", "gpu")
	f.Add(" 500m ", "a==b", ":NoSchedule")
	f.Fuzz(func(t *testing.T, cpu, labels, taints string) {
		if len(cpu) > 6 {
			t.Skip() // the time that Kubernetes takes over a quantity grows with its exponent
		}
		o := &PoolObject{}
		o.Annotations = map[string]string{capacityPrefix + "cpu": cpu, capacityPrefix + "labels": labels, capacityPrefix + "taints": taints}
		shape, err := shapeOf(o, &machineTemplate{}, fleet.Shape{})
		if err != nil {
			if !strings.Contains(err.Error(), capacityPrefix) {
				t.Errorf("the error names no annotation: %v", err)
			}
			return
		}
		if _, known := shape.Capacity[corev1.ResourceCPU]; known != (strings.TrimSpace(cpu) != "") {
			t.Errorf("cpu %q gives %v", cpu, shape.Capacity)
		}
		// A taint that is dropped in silence makes the autoscaler add nodes that no pod can use.
		if len(shape.Taints) != strings.Count(taints, ":") {
			t.Errorf("%q gives %v", taints, shape.Taints)
		}
		for _, taint := range shape.Taints {
			if !strings.Contains(taints, taint.Value+":"+string(taint.Effect)) || !strings.Contains(taints, taint.Key) {
				t.Errorf("%q gives %v", taints, taint)
			}
		}
		for key, value := range shape.Labels {
			if value != "" && !strings.Contains(labels, key+"="+value) {
				t.Errorf("%q gives %s=%s", labels, key, value)
			}
		}
	})
}
