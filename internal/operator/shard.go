package operator

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeshed/nodeshed/internal/shard"
)

const leaseName = "nodeshed"

// shard names the lease after what the operator serves, so that only operators with the same shard wait for each other.
func (o Options) shard() shard.Shard {
	served := shard.Shard{Selector: o.Selector, Lease: types.NamespacedName{Name: cmp.Or(o.LeaseName, leaseName)}}
	if o.LeaderElect {
		served.Lease.Namespace = o.LeaseNamespace
	}
	// A lease in the first of the operator's own namespaces is told apart by that.
	if o.LeaseName != "" || o.Selector.Empty() && (len(o.Namespaces) == 0 || o.Namespaces[0] == o.LeaseNamespace) {
		return served
	}
	requirements, _ := o.Selector.Requirements()
	parts := slices.Clone(o.Namespaces)
	for _, r := range requirements {
		parts = append(parts, fmt.Sprint("-l ", r.Key(), " ", strings.Replace(string(r.Operator()), "==", "=", 1), " ", r.Values().List()))
	}
	slices.Sort(parts)
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(parts), "\n")))
	served.Lease.Name = fmt.Sprintf("%s-%x", leaseName, sum[:5])
	return served
}
