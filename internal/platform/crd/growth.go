package crd

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// growthPrefix starts the key of a growth's marker, whose value is "UID.TOTAL". It
// is a label, because controllers copy a deployment's annotations to its sets.
const growthPrefix = "nodeshed.io/grown."

// growthKey differs for each rotation and pool, since pools can share the object that has their sizes.
func growthKey(rotation types.UID, pool string) string {
	sum := sha256.Sum256([]byte(string(rotation) + pool))
	return fmt.Sprintf("%s%x", growthPrefix, sum[:8])
}

// GrownBy returns the rotations that have a marker for a pool on an object.
func GrownBy(obj metav1.Object, pool string) (rotations []types.UID) {
	for key, value := range obj.GetLabels() {
		if uid, _, _ := strings.Cut(value, "."); strings.HasPrefix(key, growthPrefix) && key == growthKey(types.UID(uid), pool) {
			rotations = append(rotations, types.UID(uid))
		}
	}
	return rotations
}

// Size is the field that owns a pool's size, as it was just read.
type Size struct {
	Client client.Writer
	Object client.Object
	Value  int32
	// Set returns the operations that write another value.
	Set func(to int32) []Op
	// Machines counts the pool's machines, past every cache.
	Machines func(context.Context) (int, error)
}

// Grow is fleet.Grower's. It writes its marker together with the size, so
// that after a crash the object itself tells whether the growth happened.
func (s Size) Grow(ctx context.Context, g *fleet.Growth) (int32, error) {
	// An operator that stalled would otherwise repeat a growth whose marker another has since removed.
	if err := g.Current(ctx); err != nil {
		return 0, err
	}
	key := growthKey(g.Rotation.UID, g.Pool.Name)
	_, total, _ := strings.Cut(s.Object.GetLabels()[key], ".")
	parsed, _ := strconv.ParseInt(total, 10, 32) // no marker, no growth
	grown := int32(parsed)
	if grown == g.Total {
		return grown, nil
	}

	// It is relative to the size just read, so a change by someone else survives.
	to := s.Value + g.Total - grown
	declined := g.Abandon || (to > s.Value && g.Max != nil && to > *g.Max)
	if to < s.Value && !declined {
		machines, err := s.Machines(ctx)
		if err != nil {
			return grown, err
		}
		declined = int(to) < machines
	}
	if declined {
		return grown, BumpResourceVersion(ctx, s.Client, s.Object, true)
	}
	marker := Label(s.Object, func(l map[string]string) { l[key] = fmt.Sprintf("%s.%d", g.Rotation.UID, g.Total) })
	return g.Total, Patch(ctx, s.Client, s.Object, append(s.Set(to), marker...)...)
}

// ReleaseGrowth is fleet.Grower's.
func (s Size) ReleaseGrowth(ctx context.Context, g *fleet.Growth) error {
	return client.IgnoreNotFound(Patch(ctx, s.Client, s.Object, Label(s.Object, func(l map[string]string) {
		delete(l, growthKey(g.Rotation.UID, g.Pool.Name))
	})...))
}
