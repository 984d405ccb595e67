package gardener

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func FuzzFence(f *testing.F) {
	f.Add(`{"removal":"r","uid":"u","labelled":true,"size":3,"deleted":["m1"]}`, "u", "2")
	f.Add(`{"uid":"other","size":"3"}`, "u", "-1")
	f.Add(`{"uid":"u"`, "", "two")
	f.Fuzz(func(t *testing.T, annotation, lock, lowered string) {
		d, set := &MachineDeployment{}, &MachineSet{}
		d.Labels, set.Annotations = map[string]string{lockLabel: lock, loweredLabel: lowered}, map[string]string{fenceAnnotation: annotation}
		read := fenceOn(set)
		if !json.Valid([]byte(annotation)) && !reflect.DeepEqual(read, fence{}) {
			t.Errorf("%q is broken, and is read as %+v", annotation, read)
		}
		if got := (&members{deployment: d, sets: []*MachineSet{set}}).lockHolder(); got.UID != types.UID(lock) || got.Name != "" && read.UID != got.UID {
			t.Errorf("the lock of %q goes to %v by the fence %q", lock, got, annotation)
		}
		by := decrementsOf(d)[types.UID(lock)]
		if n, err := strconv.ParseInt(lowered, 10, 32); err == nil && by != int32(n) || !strings.ContainsAny(lowered, "123456789") && by != 0 {
			t.Errorf("%q is read as a decrement of %d", lowered, by)
		}

		// Each step reads the fence and writes it again.
		note, err := json.Marshal(read)
		if set.Annotations[fenceAnnotation] = string(note); err != nil {
			t.Fatal(err)
		}
		again := fenceOn(set)
		if again.owner() != read.owner() || again.Size != read.Size || again.Labelled != read.Labelled || again.Stripped != read.Stripped || !slices.Equal(again.Deleted, read.Deleted) {
			t.Errorf("%+v is read back as %+v", read, again)
		}
	})
}

func FuzzTriggeredDeletions(f *testing.F) {
	f.Add("m2~2026-01-01T00:00:00Z", "m10")
	f.Add(" , ~,", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		p := &members{deployment: &MachineDeployment{}, machines: []*Machine{{}}}
		p.machines[0].Name = "m1"
		for _, entry := range []string{"m1", " m1~now"} {
			p.deployment.Annotations = map[string]string{triggerAnnotation: before + "," + entry + "," + after}
			if got := p.triggered(); len(got) == 0 || slices.ContainsFunc(got, func(name string) bool { return name != "m1" }) {
				t.Errorf("%q gives %q", p.deployment.Annotations, got)
			}
		}
		if p.deployment.Annotations[triggerAnnotation] = before; !strings.Contains(before, "m1") && len(p.triggered()) > 0 {
			t.Errorf("%q gives %q", before, p.triggered())
		}
	})
}

func FuzzPriority(f *testing.F) {
	for _, seed := range []string{"1", "2", "3", "-5", "01", "", "first", "99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, priority string) {
		m, same := &Machine{}, &Template{}
		m.Annotations = map[string]string{priorityAnnotation: priority}
		if markOn(m) != nil && !preferred(m, &Template{}) {
			t.Errorf("%q is a mark, and yet a new machine would go first", priority)
		}
		if same.Metadata.Annotations = m.Annotations; preferred(m, same) {
			t.Errorf("%q is preferred to itself", priority)
		}
	})
}
