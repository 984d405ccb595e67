package lifecycle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// awaitVolumes shows the volumes that the pods which left still have attached. Destroying a VM under one can corrupt it.
func (d *decider) awaitVolumes() Action {
	for _, t := range filter(d.drainable(v1.StateDetaching), d.drained) {
		volumes := d.awaitedVolumes(t)
		switch {
		case len(volumes) == 0:
		case d.volumesTimedOut(t):
			var attached []string
			for _, v := range volumes {
				attached = append(attached, v.Name)
			}
			d.event(corev1.EventTypeWarning, "VolumeTimeout",
				fmt.Sprintf("%s still has %s attached after %s; going on", t.name(), text.List(attached), text.Duration(t.settings.VolumeTimeout)))
		default:
			for _, v := range volumes {
				t.wait(d.volumeWait(v))
			}
		}
	}
	return nil
}

func (d *decider) awaitedVolumes(t *target) []drain.Volume {
	if !t.settings.WaitForVolumes {
		return nil
	}
	return drain.AttachedVolumes(d.Workload, t.NodeObject)
}

func (d *decider) volumesTimedOut(t *target) bool {
	return t.settings.VolumeTimeout > 0 && d.due(t.Since(v1.StateDetaching).Add(t.settings.VolumeTimeout))
}

// detached reports whether a target is drained, and has no volume left to wait for.
func (d *decider) detached(t *target) bool {
	if t.State != v1.StateDetaching || t.NodeObject == nil || !d.drained(t) {
		return false
	}
	return len(d.awaitedVolumes(t)) == 0 || d.volumesTimedOut(t)
}

func (d *decider) volumeWait(v drain.Volume) fleet.Wait {
	what := "volume " + v.Name
	if v.Claim != "" {
		what += " of claim " + v.Claim
	}
	what += " is still attached"
	if v.Problem != "" {
		what += ": " + text.Clip(v.Problem, 200)
	}
	return fleet.Wait{Cause: v1.CauseVolume, Object: v.Name, For: what,
		Remedies: v1.Remedies{fleet.Manually("look at its CSI driver"), {Kind: v1.RemedyVolumeTimeout, Text: d.editCommand("--volume-timeout 1s")}}}
}
