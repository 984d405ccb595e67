package soak

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// Rivals try again, since Cluster API's webhooks are away while it restarts.

func (e *episode) as(deed referee.Deed) client.FieldOwner {
	return client.FieldOwner(deed.Manager(e.Name))
}

func (e *episode) scaleUp() { e.Resize(1, e.as(referee.ScaleUp)) }

func (e *episode) scaleDown() { e.Resize(-1, e.as(referee.ScaleDown)) }

// rollOut has every machine of the pool replaced by a rolling update.
func (e *episode) rollOut() {
	now := time.Now().UTC().Format(time.RFC3339)
	patch := fmt.Sprintf(`{"spec":{"rollout":{"after":%q}}}`, now)
	if e.Gardener() || e.Karpenter() {
		patch = fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"example.com/rolled":%q}}}}}`, now)
	}
	rig.Eventually(e.T, "the rollout to be written", func() error {
		return e.Management.Patch(e.T.Context(), e.Top(), client.RawPatch(types.MergePatchType, []byte(patch)), e.as(referee.Rollout))
	})
}

// deleteMachine deletes a Machine, unless it is gone.
func (e *episode) deleteMachine(m rig.Machine) {
	u := e.MachineObject(m)
	rig.Eventually(e.T, "the deletion to be written", func() error { return client.IgnoreNotFound(e.Management.Delete(e.T.Context(), u)) })
}
