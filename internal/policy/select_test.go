package policy

import (
	"strings"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

func TestUnscalable(t *testing.T) {
	five := new(int32(5))
	for name, c := range map[string]struct {
		pool    fleet.Pool
		maxSize *int32
		says    string
	}{
		"the policy's maximum":   {maxSize: five},
		"the platform's maximum": {pool: fleet.Pool{Max: five}},
		"a maximum of zero":      {maxSize: new(int32(0))},
		"no maximum":             {pool: fleet.Pool{Min: five}, says: "no maximum"},
		"a fixed pool":           {pool: fleet.Pool{Change: fleet.Unsupported("it is a MachinePool")}, maxSize: five, says: "MachinePool"},
		"etcd beside workers":    {pool: fleet.Pool{Roles: []v1.Role{v1.RoleEtcd, v1.RoleWorker}}, maxSize: five, says: "runs etcd"},
		"the control plane":      {pool: fleet.Pool{Roles: []v1.Role{v1.RoleControlPlane}}, maxSize: five, says: "control plane"},
	} {
		t.Run(name, func(t *testing.T) {
			p := &v1.PoolPolicy{Spec: v1.PoolPolicySpec{MaxSize: c.maxSize}}
			if got := Unscalable(p, &c.pool); !strings.Contains(got, c.says) || c.says == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.says)
			}
			if Autoscaled(p, &c.pool) {
				t.Error("it is autoscaled without opting in")
			}
			p.Spec.Autoscale = new(true)
			if Autoscaled(p, &c.pool) != (c.says == "") {
				t.Error("Autoscaled disagrees with Unscalable")
			}
		})
	}
}
