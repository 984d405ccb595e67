package install

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	//go:embed authors.yaml
	vouching []byte
	//go:embed stamps.yaml
	stamping []byte
)

// The minor versions of Kubernetes that first serve each kind of admission policy.
const (
	VouchesFrom = 30
	StampsFrom  = 36
)

// Authors returns the admission policies that vouch for who wrote a request, as far as a minor version of Kubernetes has their kinds.
func Authors(minor int) ([]Manifest, error) {
	switch {
	case minor >= StampsFrom:
		return split(vouching, stamping)
	case minor >= VouchesFrom:
		return split(vouching)
	}
	return nil, nil
}

func (m Manifest) vouches() bool { return m.head.Name == Name+"-authors" }

// Feasible drops the policies of Authors that the server lacks the kind for, or that the user may not write. nodeshed works without them.
// It reports whether requesters will be vouched for.
func (c Cluster) Feasible(ctx context.Context, manifests []Manifest) (feasible []Manifest, vouched bool) {
	vouched = true
	return slices.DeleteFunc(manifests, func(m Manifest) bool {
		if !m.vouches() {
			return false
		}
		_, err := c.apply(ctx, m, client.DryRunAll)
		dropped := meta.IsNoMatchError(err) || apierrors.IsForbidden(err)
		vouched = vouched && (!dropped || !strings.HasPrefix(m.Kind(), "Validating"))
		return dropped
	}), vouched
}

// Vouched reports whether the policy that denies a forged requester is installed.
func (c Cluster) Vouched(ctx context.Context) (bool, error) {
	manifests, err := Authors(VouchesFrom)
	for _, m := range manifests {
		if err := c.Get(ctx, client.ObjectKeyFromObject(m.Object()), m.Object()); err != nil {
			return false, IgnoreAbsent(err)
		}
	}
	return true, err
}
