package manual

import (
	"reflect"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	page, err := Parse("a.md", []byte(strings.ReplaceAll(`## Don't use 'x' 2

| a |
| --- |
| [b](b.md#c) 'd e' |

'''sh
# a note
one \
  --more   # why
two <<EOF
a: b
EOF
'''

'''console
$ three
out
$ echo $?
3
'''

'''yaml
four: no
'''
`, "'", "`")))
	want := []Command{{Line: "one \\\n  --more"}, {Line: "two <<EOF\na: b\nEOF"}, {Line: "three", Shown: []string{"out"}, Code: 3}}
	if err != nil || !reflect.DeepEqual(page.Commands, want) || page.Anchors[0] != "dont-use-x-2" || page.Links[0] != "b.md#c" {
		t.Errorf("got %+v and %v", page, err)
	}
	if _, err := Parse("a.md", []byte("```\nnodeshed plan\n```\n")); err == nil {
		t.Error("an unmarked block could hide a command")
	}
}

func TestShows(t *testing.T) {
	const output = "w-1  machine w-h9m9x-whtfk  2 pods\n12:00:01  Cordoned  2m5s\nDone.\n"
	for shown, want := range map[string]bool{
		"w-1 machine w-b2c4d-zzzzz 2 pods\n09:30:00 Cordoned 7s\nDone.": true,
		"w-1 machine w-b2c4d-zzzzz 2 pods\n…":                           true,
		"…\nDone.":                                                      true,
		"Done.":                                                         false,
		"w-1 machine w-b2c4d-zzzzz 3 pods\n…":                           false,
		"w-2 machine w-b2c4d-zzzzz 2 pods\n…":                           false,
		"…\nDone.\n…\nCordoned":                                         false,
	} {
		if got := (Command{Shown: strings.Split(shown, "\n")}).Shows(output); got != want {
			t.Errorf("%q: got %t", shown, got)
		}
	}
}
