package web

import (
	"regexp"
	"strings"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func blockerWith(cause v1.Cause, kinds ...v1.RemedyKind) v1.Blocker {
	var remedies v1.Remedies
	for _, kind := range kinds {
		remedies = append(remedies, v1.Remedy{Kind: kind, Object: "w-2", Text: "nodeshed edit r --surge"})
	}
	return v1.Blocker{Cause: cause}.WithRemedies(remedies...)
}

func TestABlockersButtons(t *testing.T) {
	for name, c := range map[string]struct {
		blocker v1.Blocker
		want    string
	}{
		"a surge helps":               {blockerWith(v1.CauseBudget, v1.RemedySurge, v1.RemedyDisableEviction), "surge timeout delete-pods cancel"},
		"only the words say so":       {blockerWith(v1.CauseBudget, v1.RemedyManual, v1.RemedyDisableEviction), "timeout delete-pods cancel"},
		"a surge that hangs":          {blockerWith(v1.CauseDowntime, v1.RemedyManual, v1.RemedyNoSurge), "timeout delete-pods cancel"},
		"a slow stop":                 {blockerWith(v1.CausePodStopping, v1.RemedyWait, v1.RemedyGracePeriod), "grace-period timeout cancel"},
		"a kind under another cause":  {blockerWith(v1.CauseStalled, v1.RemedyVolumeTimeout), "volume-timeout cancel"},
		"a kind from a later version": {blockerWith(v1.CauseHook, "Teleport"), "cancel"},
		"an older operator's budget":  {v1.Blocker{Cause: v1.CauseBudget, Remedy: "anything"}, "surge timeout delete-pods cancel"},
		"an older operator's volume":  {v1.Blocker{Cause: v1.CauseVolume, Remedy: "anything"}, "volume-timeout cancel"},
	} {
		var keys []string
		for _, e := range edits {
			if e.helps(c.blocker) {
				keys = append(keys, e.key)
			}
		}
		if got := strings.Join(keys, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEachButtonIsNamedInPlaceOfItsFlag(t *testing.T) {
	for _, e := range edits {
		for _, kind := range e.remedies {
			for _, cause := range []v1.Cause{v1.CauseBudget, v1.CauseOperator} {
				if got := blockerRemedies(blockerWith(cause, kind))[0]; !strings.Contains(got, e.label) || strings.Contains(got, "--") {
					t.Errorf("%s for %s reads %q, and its button %q", kind, cause, got, e.label)
				}
			}
		}
	}
}

func TestEachFieldIsNamedInPlaceOfItsFlag(t *testing.T) {
	var fields strings.Builder
	if err := new(form).drainOptions(nil, true).Render(t.Context(), &fields); err != nil {
		t.Fatal(err)
	}
	for kind, words := range planRemedyWords {
		_, rest, _ := strings.Cut(words, "“")
		title, _, _ := strings.Cut(rest, "”")
		if !regexp.MustCompile("<span>" + title + `( \(.*?\))?</span>`).MatchString(fields.String()) {
			t.Errorf("%s names %q, which the dialog lacks", kind, title)
		}
	}
}

func TestRemedyWords(t *testing.T) {
	surge := v1.Remedies{{Kind: v1.RemedyManual, Text: "add one"}, {Kind: v1.RemedySurge, Text: "give --surge"}}
	lines := func(b v1.Blocker) string { return strings.Join(blockerRemedies(b), "|") }
	for name, c := range map[string]struct{ got, want string }{
		"no control for it":           {lines(blockerWith(v1.CauseDowntime, v1.RemedyNoSurge)), "nodeshed edit r --surge"},
		"another machine":             {lines(blockerWith(v1.CauseHook, v1.RemedyReplace)), "replace w-2, from its menu on the cluster's page"},
		"an older operator's blocker": {lines(v1.Blocker{Remedy: "wait; or edit --surge"}), "wait; or edit --surge"},
		"no remedy":                   {lines(v1.Blocker{}), ""},
		"a refusal":                   {refusalWords(v1.Refusal{Message: "down; give --surge", Problem: "down", Remedies: surge}), "down; add one; or " + planRemedyWords[v1.RemedySurge]},
		"a refusal without remedies":  {refusalWords(v1.Refusal{Message: "down; give --surge"}), "down; give --surge"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}

func TestAPlansSentenceNamesTheDialogsFields(t *testing.T) {
	for sentence, want := range map[string]string{
		"or set --max-surge to 0":                             "or set “Extra machines” to 0",
		"let old machines go first, with --max-unavailable 1": "let old machines go first, with “Unavailable at most” 1",
		"--surge moves it; --allow capacity goes on":          "“Surge” moves it; waiving capacity goes on",
		"--drain=false skips it (--allow downtime)":           "“Drain first” off skips it (waiving downtime)",
		"pod shop/web--surge-0 in gpu--protected":             "pod shop/web--surge-0 in gpu--protected",
		"--protected is not --protect":                        "--protected is not “Refuse”",
		"pool general-surge is rolling out":                   "pool general-surge is rolling out",
	} {
		if got := withoutFlags(sentence); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
