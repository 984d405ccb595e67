package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestACancelUndoesTheSurgeOfSeveralNodes(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2)
	a := p.Apps(p.M...)
	a.Deployment("web", 4)
	a.Budget("web", "web", "min 4")
	r := a.Begin("remove", p.M[0].Node, p.M[1].Node, "--surge", "--allow", "capacity")
	r.Blocked(v1.CauseBudget, "surged from 4")
	a.Run("cancel", r.Name).Want(t, 0)
	awaitReplicas(t, a, 4, false)
	p.Expect(rig.Outcome{})
}

func TestACancelNeedsNoWriteThatIsDenied(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 2)
	defer proxy.Inject(func(r rig.Request) bool {
		denied := r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/machines/"+p.M[0].Name)
		if denied {
			r.Fail(apierrors.NewForbidden(schema.GroupResource{Resource: "machines"}, p.M[0].Name, errors.New("a webhook says no")))
		}
		return denied
	})()
	r := p.Begin("remove", p.M[0].Node)
	r.Await("the denial", func(n *v1.NodeRemoval) bool { return strings.Contains(fmt.Sprint(n.Status), "a webhook says no") })
	p.Run("cancel", r.Name).Want(t, 0)
	r.End(v1.PhaseCancelled)
	p.Expect(rig.Outcome{})
}
