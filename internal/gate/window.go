package gate

import (
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/window"
)

// inWindow lets a machine start only while one of the removal's windows is open.
func inWindow(v View, _ Candidate) fleet.Wait { return Window(v.Removal.Spec.Windows, v.Now) }

// Window is the wait for the next of some windows, unless one is open.
func Window(windows v1.Windows, now time.Time) fleet.Wait {
	schedule, err := window.Compile(windows)
	switch {
	case err != nil:
		return fleet.Wait{Cause: v1.CauseWindow, For: "spec." + err.Error(), Remedies: v1.Remedies{fleet.Manually("correct that field")}}
	case schedule.Open(now):
		return fleet.Wait{}
	}
	next := schedule.Next(now)
	// A window that daylight saving skips comes two weeks after the last, and waiting for it is no stall.
	return fleet.Wait{For: "waiting for the next window, at " + window.Moment(next), Until: next, Patience: 15 * 24 * time.Hour}
}
