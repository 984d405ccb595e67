package install

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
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

// awaitStamps waits until the API server signs requests. It reads a new CRD's schema only every 5 s,
// and until then answers 503 to each write that a mutating policy matches, whatever its failurePolicy.
func (c Cluster) awaitStamps(ctx context.Context) error {
	var last error
	began := time.Now()
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		probe := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "probe-"},
			Spec: v1.NodeRemovalSpec{Cluster: "nodeshed-probe", Targets: []v1.Target{{Name: "none"}}, DryRun: true}}
		switch last = c.Create(ctx, probe, client.DryRunAll); {
		case last == nil:
			// A server whose admission plugin is off never signs.
			return len(probe.Spec.Authors) > 0 || time.Since(began) > 10*time.Second, nil
		case apierrors.IsServiceUnavailable(last), meta.IsNoMatchError(last):
			return false, nil
		}
		// Whoever installs need not be allowed to ask for a removal.
		return true, nil
	}); err != nil {
		return fmt.Errorf("waiting for the API server to sign requests: %w", errors.Join(err, last))
	}
	return nil
}
