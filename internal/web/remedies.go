package web

import (
	"cmp"
	"regexp"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// A remedy's own text is the command line's. These tables word the kinds for which
// the dashboard has a control. Any other kind keeps its text, command and all.
var (
	// planRemedyWords name the fields of the plan dialog.
	planRemedyWords = map[v1.RemedyKind]string{
		v1.RemedySurge:               "turn on “Surge” below to move a Deployment with no downtime",
		v1.RemedyGracePeriod:         "set a shorter “Grace period” below",
		v1.RemedyWaitForJobs:         "set “Running Jobs” below to wait for them",
		v1.RemedyWaitForDoNotDisrupt: "set “Do-not-disrupt pods” below to wait for them",
		v1.RemedyNoSurge:             "turn off “Surge” below",
		v1.RemedyDisableEviction:     "set “Disruption budgets” below to override them",
		v1.RemedyDeletePods:          "set a “Timeout” below that deletes the pods",
		v1.RemedyProceed:             "set a “Timeout” below that deletes the machine",
		v1.RemedyVolumeTimeout:       "set a “Volume timeout” below",
		v1.RemedyEvictJobs:           "set “Running Jobs” below to evict them",
		v1.RemedyEvictDoNotDisrupt:   "take the mark off, or set “Do-not-disrupt pods” below to evict them",
		v1.RemedySetDrain:            "choose on or off for “Drain first” below",
		v1.RemedySetTimeout:          "choose a “Timeout” below (0s for none)",
	}
	// blockerRemedyWords name the buttons under a blocker.
	blockerRemedyWords = map[v1.RemedyKind]string{
		v1.RemedySurge:           "“Surge” moves it with no downtime",
		v1.RemedyGracePeriod:     "“Shorten the grace period” cuts that short",
		v1.RemedyDisableEviction: "“Delete the pods” takes them down, past their budgets",
		v1.RemedyDeletePods:      "“Set a timeout” can delete every pod that is left, past its budget",
		v1.RemedyProceed:         "“Set a timeout” can delete the machine with the pods still on it",
		v1.RemedyVolumeTimeout:   "“Set a volume timeout” stops waiting for it",
		v1.RemedySkipChecks:      "“Skip the checks” starts it regardless",
		v1.RemedyCancel:          "“Cancel removal” keeps the machines that wait",
	}
)

var (
	// flagWord needs a space or a bracket before it, since an object's name may have two hyphens too.
	flagWord    = regexp.MustCompile(`(^|[\s(])--[a-z-]+(=false)?`)
	fieldByFlag = map[string]string{
		"--surge": "“Surge”", "--disable-eviction": "overriding “Disruption budgets”", "--drain-timeout": "“Timeout”", "--on-timeout": "“After the timeout”",
		"--grace-period": "“Grace period”", "--volume-timeout": "“Volume timeout”", "--wait-for-jobs": "“Running Jobs”", "--wait-for-do-not-disrupt": "“Do-not-disrupt pods”",
		"--drain=false": "“Drain first” off", "--max-surge": "“Extra machines”", "--max-unavailable": "“Unavailable at most”", "--allow": "waiving", "--protect": "“Refuse”",
	}
)

// withoutFlags names the dialog's fields where a plan's sentence names the command line's flags.
func withoutFlags(sentence string) string {
	return flagWord.ReplaceAllStringFunc(sentence, func(match string) string {
		at := strings.Index(match, "--")
		return match[:at] + cmp.Or(fieldByFlag[match[at:]], match[at:])
	})
}

// planRemedies words the remedies of a plan's verdict, warning or refusal as one clause.
func planRemedies(remedies v1.Remedies) string {
	words := make([]string, len(remedies))
	for i, r := range remedies {
		words[i] = cmp.Or(planRemedyWords[r.Kind], r.Text)
	}
	return strings.Join(words, "; or ")
}

// withPlanRemedies completes a warning or a refusal.
func withPlanRemedies(problem string, remedies v1.Remedies) string {
	if len(remedies) == 0 {
		return problem
	}
	return problem + "; " + planRemedies(remedies)
}

func refusalWords(r v1.Refusal) string {
	return withPlanRemedies(cmp.Or(r.Problem, r.Message), r.Remedies)
}

// blockerRemedies words each of a blocker's remedies.
func blockerRemedies(b v1.Blocker) (words []string) {
	for _, r := range b.Remedies.OrText(b.Remedy) {
		switch {
		case r.Kind == v1.RemedyReplace:
			words = append(words, "replace "+r.Object+", from its menu on the cluster's page")
		case r.Kind == v1.RemedyDisableEviction && b.Cause == v1.CauseOperator:
			words = append(words, "“Delete the pods” kills it in the middle of whatever its operator is doing")
		default:
			words = append(words, cmp.Or(blockerRemedyWords[r.Kind], r.Text))
		}
	}
	return words
}

// rotationRemedies words those of a rotation's blocker. One that comes from its removal has its buttons on that removal's page.
func rotationRemedies(r *v1.NodeRotation, b v1.Blocker) (words []string) {
	for _, remedy := range b.Remedies.OrText(b.Remedy) {
		_, hasButton := blockerRemedyWords[remedy.Kind]
		switch {
		case remedy.Kind == v1.RemedyResume:
			words = append(words, "“Resume” goes on, once that is fixed or if you accept it")
		case remedy.Kind == v1.RemedyCancel && !r.Spec.Cancel:
			words = append(words, "“Cancel rotation” keeps the old machines that are left")
		case hasButton:
			words = append(words, "under “Its removal” below, "+blockerRemedies(v1.Blocker{Cause: b.Cause}.WithRemedies(remedy))[0])
		default:
			words = append(words, blockerRemedies(v1.Blocker{Cause: b.Cause}.WithRemedies(remedy))...)
		}
	}
	return words
}
