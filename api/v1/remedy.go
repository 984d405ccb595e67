package v1

import "strings"

// Remedy is one way to get past a blocker, a verdict or a warning.
type Remedy struct {
	// What it does: Wait, Manual, Surge, NoSurge, AllowDowntime, DisableEviction,
	// SetDrain, SetTimeout, DeletePods, Proceed, GracePeriod, VolumeTimeout, WaitForJobs, EvictJobs,
	// WaitForDoNotDisrupt, EvictDoNotDisrupt, SkipChecks, Replace, Resume, Cancel or DeleteRemoval.
	// Show the text of a kind that you do not know.
	Kind RemedyKind `json:"kind"`
	// The machine to replace, for the kind Replace.
	// +optional
	Object string `json:"object,omitempty"`
	// The remedy in the command line's words.
	Text string `json:"text"`
}

// RemedyKind says what a remedy does, so that a front end can offer its own control for it.
type RemedyKind string

// The kinds of remedy.
const (
	// RemedyWait needs no action.
	RemedyWait RemedyKind = "Wait"
	// RemedyManual is something to inspect or to fix outside nodeshed.
	RemedyManual RemedyKind = "Manual"

	// RemedySurge turns on spec.drain.surge.
	RemedySurge RemedyKind = "Surge"
	// RemedyNoSurge turns off spec.drain.surge.
	RemedyNoSurge RemedyKind = "NoSurge"
	// RemedyAllowDowntime waives the guard downtime.
	RemedyAllowDowntime RemedyKind = "AllowDowntime"
	// RemedyDisableEviction turns on spec.drain.disableEviction.
	RemedyDisableEviction RemedyKind = "DisableEviction"
	// RemedySetDrain sets spec.drain.enabled, either way.
	RemedySetDrain RemedyKind = "SetDrain"
	// RemedySetTimeout sets spec.drain.timeout, to any value.
	RemedySetTimeout RemedyKind = "SetTimeout"
	// RemedyDeletePods sets a drain timeout that deletes the remaining pods.
	RemedyDeletePods RemedyKind = "DeletePods"
	// RemedyProceed sets a drain timeout that deletes the machine with its pods.
	RemedyProceed RemedyKind = "Proceed"
	// RemedyGracePeriod shortens spec.drain.gracePeriod.
	RemedyGracePeriod RemedyKind = "GracePeriod"
	// RemedyVolumeTimeout sets spec.drain.volumeTimeout.
	RemedyVolumeTimeout RemedyKind = "VolumeTimeout"
	// RemedyWaitForJobs turns on spec.drain.waitForJobs.
	RemedyWaitForJobs RemedyKind = "WaitForJobs"
	// RemedyEvictJobs turns off spec.drain.waitForJobs.
	RemedyEvictJobs RemedyKind = "EvictJobs"
	// RemedyWaitForDoNotDisrupt turns on spec.drain.waitForDoNotDisrupt.
	RemedyWaitForDoNotDisrupt RemedyKind = "WaitForDoNotDisrupt"
	// RemedyEvictDoNotDisrupt turns off spec.drain.waitForDoNotDisrupt.
	RemedyEvictDoNotDisrupt RemedyKind = "EvictDoNotDisrupt"
	// RemedySkipChecks waives the guard checks.
	RemedySkipChecks RemedyKind = "SkipChecks"

	// RemedyResume has a rotation that has stopped try again.
	RemedyResume RemedyKind = "Resume"
	// RemedyReplace replaces another machine.
	RemedyReplace RemedyKind = "Replace"
	// RemedyCancel cancels the removal or the rotation.
	RemedyCancel RemedyKind = "Cancel"
	// RemedyDeleteRemoval deletes the NodeRemoval.
	RemedyDeleteRemoval RemedyKind = "DeleteRemoval"
)

// Remedies are alternatives, the safest first.
//
// +listType=atomic
type Remedies []Remedy

// String joins the remedies into the sentence that a field named remedy holds.
func (all Remedies) String() string {
	texts := make([]string, len(all))
	for i, r := range all {
		texts[i] = r.Text
	}
	return strings.Join(texts, "; or ")
}

// OrText returns the remedies. A record that has only the sentence gets that, whole, as one manual remedy.
func (all Remedies) OrText(sentence string) Remedies {
	if len(all) > 0 || sentence == "" {
		return all
	}
	return Remedies{{Kind: RemedyManual, Text: sentence}}
}

// WithRemedies returns the blocker with both Remedies and Remedy set. It skips remedies that have no text.
func (b Blocker) WithRemedies(remedies ...Remedy) Blocker {
	b.Remedies = nil
	for _, r := range remedies {
		if r.Text != "" {
			b.Remedies = append(b.Remedies, r)
		}
	}
	b.Remedy = b.Remedies.String()
	return b
}
