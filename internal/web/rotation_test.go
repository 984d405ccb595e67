package web

import (
	"strings"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestARotationsDialogNamesTheMachinesThatItRemoves(t *testing.T) {
	grown := func(cancelled bool, nodes ...string) *rotationModel {
		pool := v1.RotatedPool{Name: "w", Grown: 3, Subtracted: 1}
		for _, node := range nodes {
			pool.Extra = append(pool.Extra, v1.MachineRef{Name: "m", Node: node})
		}
		return &rotationModel{NodeRotation: &v1.NodeRotation{Spec: v1.NodeRotationSpec{Cancel: cancelled}, Status: v1.NodeRotationStatus{Pools: []v1.RotatedPool{pool}}}}
	}
	for name, c := range map[string]struct {
		*rotationModel
		control
		want string
	}{
		"a cancel":                {grown(false, "w-4", "w-5"), cancelRotation, "w-4, w-5"},
		"one is not made yet":     {grown(false, "w-4"), cancelRotation, "w-4, 1 machine still to come in pool w"},
		"a pause":                 {grown(false, "w-4", "w-5"), pauseRotation, ""},
		"a resume":                {grown(false, "w-4", "w-5"), resumeRotation, ""},
		"a resume after a cancel": {grown(true, "w-4", "w-5"), resumeRotation, "w-4, w-5"},
	} {
		if got := strings.Join(c.takenBack(c.control), ", "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	before, after := grown(false, "w-4", "w-5"), grown(false, "w-6", "w-7")
	if before.shown(cancelRotation) == after.shown(cancelRotation) || before.shown(pauseRotation) != after.shown(pauseRotation) {
		t.Error("a new batch must stop a cancel that was opened before it, and no pause")
	}
}
