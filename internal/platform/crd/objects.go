package crd

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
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

// IPs picks the IP addresses out of a machine's addresses.
func IPs(addresses []corev1.NodeAddress) (ips []string) {
	for _, a := range addresses {
		if strings.HasSuffix(string(a.Type), "IP") {
			ips = append(ips, a.Address)
		}
	}
	return ips
}
