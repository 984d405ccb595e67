package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

type object interface {
	metav1.Object
	runtime.Object
}

// version is an object as one write left it. It is never modified.
type version struct {
	object
	encoded []byte
}

func (v *version) json() []byte {
	if v.encoded == nil {
		v.encoded = must(json.Marshal(v.object))
	}
	return v.encoded
}

// must is for errors that only a fault in the model can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shelf holds objects of one kind, in order of name.
type shelf struct{ versions []*version }

func (s *shelf) search(name string) (int, bool) {
	return slices.BinarySearchFunc(s.versions, name, func(v *version, name string) int { return cmp.Compare(v.GetName(), name) })
}

func (s *shelf) find(name string) *version {
	if i, found := s.search(name); found {
		return s.versions[i]
	}
	return nil
}

func (s *shelf) apply(c change) {
	switch i, found := s.search(c.GetName()); {
	case c.kind == watch.Deleted:
		s.versions = slices.Delete(s.versions, i, i+1)
	case found:
		s.versions[i] = c.version
	default:
		s.versions = slices.Insert(s.versions, i, c.version)
	}
}

// change is what a watch reports.
type change struct {
	kind watch.EventType
	*version
}

// store is one resource of an API server. All its objects are in one namespace.
type store struct {
	shelf
	w                   *world
	kind                schema.GroupVersionKind
	resource, namespace string
	blank               object
	feeds               []*feed
	// changedAt is the revision of its last change.
	changedAt int
}

func (s *store) newObject() object {
	obj := s.blank.DeepCopyObject().(object)
	obj.GetObjectKind().SetGroupVersionKind(s.kind)
	return obj
}

func (s *store) publish(kind watch.EventType, obj object) *version {
	s.w.revision++
	s.changedAt = s.w.revision
	obj.SetResourceVersion(strconv.Itoa(s.w.revision))
	c := change{kind, &version{object: obj}}
	s.apply(c)
	s.feeds = slices.DeleteFunc(s.feeds, func(f *feed) bool { return f.closed() })
	for _, f := range s.feeds {
		f.send(c)
	}
	return c.version
}

func (s *store) create(obj object) {
	obj.GetObjectKind().SetGroupVersionKind(s.kind)
	obj.SetNamespace(s.namespace)
	obj.SetUID(types.UID(fmt.Sprintf("%08x-0000-4000-8000-000000000000", s.w.revision)))
	obj.SetCreationTimestamp(timestamp())
	obj.SetGeneration(1)
	s.publish(watch.Added, obj)
}

// update stores a change. An object that is deleting goes with its last finalizer.
func (s *store) update(old *version, next object) *version {
	if spec := field(next, "Spec"); spec.IsValid() && !sameSpec(spec.Interface(), field(old.object, "Spec").Interface()) {
		next.SetGeneration(old.GetGeneration() + 1)
	}
	grace := next.GetDeletionGracePeriodSeconds()
	if deleting(next) && len(next.GetFinalizers()) == 0 && (grace == nil || *grace == 0) {
		return s.publish(watch.Deleted, next)
	}
	return s.publish(watch.Modified, next)
}

// sameSpec tries the cheap comparison first.
func sameSpec(a, b any) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

// delete gives a pod its grace period. Other kinds get none.
func (s *store) delete(name string, grace int64) {
	old := s.find(name)
	if old == nil || (deleting(old) && grace >= *old.GetDeletionGracePeriodSeconds()) {
		return
	}
	next := old.DeepCopyObject().(object)
	next.SetDeletionTimestamp(new(metav1.NewTime(timestamp().Add(time.Duration(grace) * time.Second))))
	next.SetDeletionGracePeriodSeconds(&grace)
	next.SetGeneration(old.GetGeneration() + 1)
	s.update(old, next)
}

func field(obj object, name string) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName(name)
}

func timestamp() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

func deleting(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }

// view reads a store, or a cache of one.
type view[T object] struct{ from *shelf }

// get returns nil for an object that is not there.
func (v view[T]) get(name string) (obj T) {
	if found := v.from.find(name); found != nil {
		return found.object.(T)
	}
	return obj
}

func (v view[T]) where(matches func(T) bool) (found []T) {
	for _, item := range v.from.versions {
		if obj := item.object.(T); matches(obj) {
			found = append(found, obj)
		}
	}
	return found
}

func (v view[T]) all() []T { return v.where(func(T) bool { return true }) }

// table is a store as the model's own controllers use it.
type table[T object] struct {
	*store
	view[T]
}

// edit is a patch without a precondition.
func (t table[T]) edit(name string, mutate func(T)) {
	old := t.find(name)
	if old == nil {
		return
	}
	next := old.DeepCopyObject().(T)
	mutate(next)
	if !reflect.DeepEqual(old.object, object(next)) {
		t.update(old, next)
	}
}

// editSeen is a write with a resourceVersion. It reports false for a conflict.
func (t table[T]) editSeen(seen T, mutate func(T)) bool {
	if now := t.find(seen.GetName()); now == nil || now.GetResourceVersion() != seen.GetResourceVersion() {
		return false
	}
	t.edit(seen.GetName(), mutate)
	return true
}
