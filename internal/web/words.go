package web

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// tone picks a badge's colour and shape. The badge's text always says the same.
type tone string

const (
	toneGood  tone = "good"
	toneBusy  tone = "busy"
	toneWarn  tone = "warn"
	toneBad   tone = "bad"
	toneQuiet tone = "quiet"
)

type badge struct {
	text string
	tone tone
}

func stateBadge(state v1.State) badge {
	return badge{string(state), cmp.Or(map[v1.State]tone{v1.StateActive: toneGood, v1.StateDeleted: toneQuiet, v1.StateDrained: toneQuiet}[state], toneBusy)}
}

// blockedAfter keeps the short waits of a healthy drain from looking like trouble.
const blockedAfter = 3 * time.Second

func lastingBlockers(m *v1.MachineStatus) []v1.Blocker {
	return slices.DeleteFunc(slices.Clone(m.Blockers), func(b v1.Blocker) bool { return time.Since(b.Since.Time) < blockedAfter })
}

func blocked(r *v1.NodeRemoval) bool {
	return slices.ContainsFunc(r.Status.Machines, func(m v1.MachineStatus) bool { return len(lastingBlockers(&m)) > 0 })
}

func phaseBadge(r *v1.NodeRemoval) badge {
	if blocked(r) {
		return badge{"Blocked", toneWarn}
	}
	return outcomeBadge(r.Status.Phase, meta.IsStatusConditionTrue(r.Status.Conditions, v1.ConditionForced))
}

func outcomeBadge(phase v1.Phase, forced bool) badge {
	if forced && phase == v1.PhaseSucceeded {
		return badge{"Succeeded, forced", toneWarn}
	}
	return badgeOfPhase(phase)
}

func badgeOfPhase(phase v1.Phase) badge {
	switch {
	case phase == "":
		return badge{"Not taken up", toneWarn}
	case !phase.Finished():
		return badge{string(phase), toneBusy}
	default:
		return badge{string(phase), cmp.Or(map[v1.Phase]tone{v1.PhaseSucceeded: toneGood, v1.PhaseCancelled: toneQuiet}[phase], toneBad)}
	}
}

func verdictTone(v v1.Verdict) tone {
	return cmp.Or(map[v1.Verdict]tone{v1.VerdictMoves: toneGood, v1.VerdictStays: toneQuiet, v1.VerdictLost: toneWarn, v1.VerdictWaits: toneBusy,
		v1.VerdictOperatorMoves: toneBusy, v1.VerdictForced: toneWarn, v1.VerdictUnknown: toneWarn}[v], toneBad)
}

// titleOf says what a removal does, and to what.
func titleOf(r *v1.NodeRemoval) string {
	if r.Spec.Pool != nil {
		return "Delete pool " + r.Spec.Pool.Name
	}
	var names []string
	if r.Status.Plan != nil {
		for _, m := range r.Status.Plan.Machines {
			names = append(names, fleet.DisplayName(m.MachineRef))
		}
	}
	if len(names) == 0 {
		for _, t := range r.Spec.Targets {
			names = append(names, t.Name)
		}
	}
	return string(r.Spec.Action) + " " + text.List(names)
}

func clusterURL(key fleet.Key) string {
	return "/clusters/" + url.PathEscape(key.Namespace) + "/" + url.PathEscape(key.Name)
}

func removalURL(namespace, name string) string {
	return "/removals/" + url.PathEscape(namespace) + "/" + url.PathEscape(name)
}

func age(then time.Time) string { return text.Age(then, time.Now()) }

// coarseAge changes at most once a minute, so that a table of young machines is not sent again and again.
func coarseAge(then time.Time) string {
	if d := time.Since(then); d >= time.Minute {
		return duration.ShortHumanDuration(d)
	}
	return "<1m"
}

func percent[N int | int32 | int64](part, whole N) int {
	if whole <= 0 {
		return 0
	}
	return int(float64(part)*100/float64(whole) + 0.5)
}

// fill is a bar's length, in the steps that the style sheet has: the content policy allows no inline style.
func fill(percent int) string {
	if percent <= 0 {
		return "0"
	}
	return strconv.Itoa(min(max((percent+2)/5*5, 5), 100))
}

func cores(s plan.Load) string {
	return fmt.Sprintf("%.1f of %.0f cores", float64(s.Requested)/1000, float64(s.Allocatable)/1000)
}

func gibibytes(s plan.Load) string {
	const unit = 1000 << 30
	return fmt.Sprintf("%.1f of %.0f GiB", float64(s.Requested)/unit, float64(s.Allocatable)/unit)
}

func number(n *int32) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(int(*n))
}

// sentence starts a message, written to follow a colon, with a capital. Only use it where the first word is no name.
func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + s[size:]
}
