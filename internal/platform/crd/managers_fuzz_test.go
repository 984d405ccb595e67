package crd

import (
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func FuzzWrittenAt(f *testing.F) {
	f.Add("cluster.x-k8s.io/delete-machine", "other", `{"f:metadata":{"f:annotations":{".":{}}}}`)
	f.Add(".", "f:.", `{"f:metadata":{"k:{\"name\":":{}}}`)
	f.Add(`"`, `\`, `{`)
	f.Fuzz(func(t *testing.T, key, other, stray string) {
		if !utf8.ValidString(key) || key == other {
			t.Skip()
		}
		fields, err := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations", key)).ToJSON()
		if err != nil {
			t.Fatal(err)
		}
		written, earlier := metav1.Unix(2000, 0), metav1.Unix(1000, 0)
		obj := &metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{
			{Time: &earlier, FieldsV1: metav1.NewFieldsV1(stray)}, {Time: &written, FieldsV1: metav1.NewFieldsV1(string(fields))},
		}}
		if at := WrittenAt(obj, "metadata", "annotations", key); !at.Equal(written.Add(time.Second)) {
			t.Errorf("%q was written at %v, not %v", key, written, at)
		}
		if at := WrittenAt(obj, "metadata", "annotations", other); at.After(written.Time) {
			t.Errorf("%q is dated by the write of %q", other, key)
		}
	})
}
