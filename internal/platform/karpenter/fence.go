package karpenter

import (
	"encoding/json"
	"maps"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

const (
	// commitAnnotation, on a NodePool, holds a note. docs/reference/stored-keys.md lists it as a stored format.
	commitAnnotation = "nodeshed.io/commit"
	nodesLimit       = "nodes"
)

// note is all that a commit stores. The fence and the size are on the same object, so each changes in one write with it.
type note struct {
	Removal string    `json:"removal"`
	UID     types.UID `json:"uid"`
	// Fence is the limit on nodes that the removal has set, and Limit the one before it, if there was one.
	Fence *int32          `json:"fence,omitempty"`
	Limit json.RawMessage `json:"limit,omitempty"`
	// Stripped is set if someone changed the limit after a deletion had begun.
	Stripped bool `json:"stripped,omitempty"`
	// Deleting is written before the deletions, since a NodeClaim leaves no trace.
	Deleting []types.UID `json:"deleting,omitempty"`
	Lowered  int32       `json:"lowered,omitempty"`
}

func noteOn(pool *NodePool) (n note) {
	if json.Unmarshal([]byte(pool.Annotations[commitAnnotation]), &n) != nil {
		return note{}
	}
	return n
}

func (n note) owner() fleet.Owner { return fleet.Owner{Name: n.Removal, UID: n.UID} }

// write returns the operations that store the note, or with no removal in it, take it off.
func (n note) write(pool *NodePool) []crd.Op {
	text, _ := json.Marshal(n) // Limit was read as JSON
	return crd.Annotate(pool, func(a map[string]string) {
		delete(a, commitAnnotation)
		if n.UID != "" {
			a[commitAnnotation] = string(text)
		}
	})
}

// fenced reports whether a pool's limit is the one that the note's removal has set.
func (n note) fenced(pool *NodePool) bool {
	limit := count(pool.Spec.Limits[nodesLimit])
	return n.Fence != nil && limit != nil && *limit == *n.Fence
}

// ownersLimit is the limit on nodes that the pool's owner has set, behind any fence.
func ownersLimit(pool *NodePool) json.RawMessage {
	if n := noteOn(pool); n.fenced(pool) {
		return n.Limit
	}
	return pool.Spec.Limits[nodesLimit]
}

// setLimit takes the limit off if it is nil.
func setLimit(pool *NodePool, limit json.RawMessage) []crd.Op {
	if string(pool.Spec.Limits[nodesLimit]) == string(limit) {
		return nil
	}
	limits := map[string]json.RawMessage{}
	maps.Copy(limits, pool.Spec.Limits)
	delete(limits, nodesLimit)
	if limit != nil {
		limits[nodesLimit] = limit
	}
	if len(limits) == 0 {
		return []crd.Op{crd.Remove("/spec/limits")}
	}
	return []crd.Op{crd.Set("/spec/limits", limits)}
}

func quantity(n int32) json.RawMessage { return json.RawMessage(strconv.Quote(strconv.Itoa(int(n)))) }

// count reads a limit, or returns nil if there is none.
func count(limit json.RawMessage) *int32 {
	var q resource.Quantity
	if len(limit) == 0 || json.Unmarshal(limit, &q) != nil {
		return nil
	}
	return new(int32(min(q.Value(), 1<<31-1)))
}
