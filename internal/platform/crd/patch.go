package crd

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Op is one operation of a JSON patch.
type Op struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

type value interface {
	string | bool | int32 | []string | map[string]string | map[string]json.RawMessage
}

func newOp[V value](op, path string, v V) Op {
	raw, _ := json.Marshal(v) // none of these types can fail
	return Op{op, path, raw}
}

// Set writes a field.
func Set[V value](path string, v V) Op { return newOp("add", path, v) }

// Test makes the patch fail unless a field has this value.
func Test(path, v string) Op { return newOp("test", path, v) }

// Remove deletes a field, or an entry of a list.
func Remove(path string) Op { return Op{Op: "remove", Path: path} }

// Annotate changes an object's annotations. It yields no operation if nothing changes.
func Annotate(obj metav1.Object, change func(annotations map[string]string)) []Op {
	return edit("/metadata/annotations", obj.GetAnnotations(), change)
}

// Label is Annotate for labels.
func Label(obj metav1.Object, change func(labels map[string]string)) []Op {
	return edit("/metadata/labels", obj.GetLabels(), change)
}

func edit(path string, before map[string]string, change func(map[string]string)) []Op {
	after := map[string]string{}
	maps.Copy(after, before)
	if change(after); maps.Equal(after, before) {
		return nil
	}
	return []Op{Set(path, after)}
}

// Finalize adds or removes a finalizer. It yields no operation if nothing changes.
func Finalize(obj metav1.Object, finalizer string, want bool) []Op {
	if slices.Contains(obj.GetFinalizers(), finalizer) == want {
		return nil
	}
	after := slices.DeleteFunc(append([]string{}, obj.GetFinalizers()...), func(f string) bool { return f == finalizer })
	if want {
		after = append(after, finalizer)
	}
	return []Op{Set("/metadata/finalizers", after)}
}

// Patch applies the operations in one write, which fails with a conflict if the
// object has changed since it was read. The object is updated from the answer.
func Patch(ctx context.Context, c client.Writer, obj client.Object, ops ...Op) error {
	if len(ops) == 0 {
		return nil
	}
	body, err := json.Marshal(append(ops, Set("/metadata/resourceVersion", obj.GetResourceVersion())))
	if err == nil {
		err = c.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, body))
	}
	if err != nil {
		return fmt.Errorf("patching %s: %w", describe(obj), err)
	}
	return nil
}

// Rehearse sends the operations as a dry run, for RBAC, admission policies and webhooks to judge.
func Rehearse(ctx context.Context, c client.Writer, obj client.Object, ops ...Op) error {
	body, err := json.Marshal(ops)
	if err == nil {
		err = c.Patch(ctx, obj.DeepCopyObject().(client.Object), client.RawPatch(types.JSONPatchType, body), client.DryRunAll)
	}
	return client.IgnoreNotFound(err)
}

// Delete deletes an object, unless it has changed since it was read.
func Delete(ctx context.Context, c client.Writer, obj client.Object) error {
	if err := c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}); err != nil {
		return fmt.Errorf("deleting %s: %w", describe(obj), err)
	}
	return nil
}

// Get reads an object, and reports false if it is gone or, given a UID, is now another.
func Get(ctx context.Context, c client.Reader, namespace, name string, uid types.UID, obj client.Object) (bool, error) {
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return uid == "" || obj.GetUID() == uid, nil
}

func describe(obj client.Object) string {
	return reflect.TypeOf(obj).Elem().Name() + " " + obj.GetName()
}
