package render

import (
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/request"
)

func TestAPlansCostIsOneLineAndAVolumeNeedsTheNameTyped(t *testing.T) {
	volume := []v1.PlannedVolume{{Name: "pv", Claim: "shop/data"}}
	for _, c := range []struct {
		plan        v1.Plan
		want, typed string
	}{
		{v1.Plan{}, "", ""},
		{v1.Plan{Downtime: []string{"a", "b", "c"}, MoreDowntime: 4}, "This takes down a, b and 5 more.", ""},
		{v1.Plan{PodsLosingData: 1}, "This deletes the local data of 1 pod.", ""},
		{v1.Plan{Downtime: []string{"a"}, LostVolumes: volume}, "This takes down a; it destroys volume pv (claim shop/data).", "prod"},
	} {
		c.plan.Cluster, c.plan.Action = "prod", v1.ActionRemove
		if got, typed := Cost(&c.plan), (&request.Draft{Plan: &c.plan}).NameToType(); got != c.want || typed != c.typed {
			t.Errorf("got %q and %q to type, want %q and %q", got, typed, c.want, c.typed)
		}
	}
}
