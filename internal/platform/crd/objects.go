package crd

import (
	"context"
	"hash/maphash"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var revisionSeed = maphash.MakeSeed()

// RevisionOf returns an object's share of fleet.Pool.Revision.
func RevisionOf(obj metav1.Object) uint64 {
	return maphash.String(revisionSeed, obj.GetResourceVersion())
}

// ControllerOf returns the UID of an object's controller, if it has one.
func ControllerOf(obj metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		return owner.UID
	}
	return ""
}

// Filter returns the objects to keep, in a new list.
func Filter[T any](objects []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(obj T) bool { return !keep(obj) })
}

// UIDs returns the objects' UIDs.
func UIDs[T metav1.Object](objects []T) []types.UID {
	ids := make([]types.UID, len(objects))
	for i, obj := range objects {
		ids[i] = obj.GetUID()
	}
	return ids
}

// Each works on several objects at once. One's failure does not cut another's request short.
func Each[T any](ctx context.Context, objects []T, do func(context.Context, T) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, obj := range objects {
		group.Go(func() error { return do(ctx, obj) })
	}
	return group.Wait()
}

// Versions returns the objects' resourceVersions, by UID.
func Versions[T metav1.Object](objects []T) map[types.UID]string {
	versions := map[types.UID]string{}
	for _, obj := range objects {
		versions[obj.GetUID()] = obj.GetResourceVersion()
	}
	return versions
}

// Require makes the next write of each object conflict, unless it still has its version among these.
func Require[T metav1.Object](objects []T, versions map[types.UID]string) {
	for _, obj := range objects {
		if version, ok := versions[obj.GetUID()]; ok {
			obj.SetResourceVersion(version)
		}
	}
}
