package request

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitNames(t *testing.T) {
	for name, words := range map[string][]string{
		"arguments":            {"w-1", "w-2"},
		"commas and spaces":    {" w-1,, w-2,"},
		"quotes and semicolon": {`"w-1";'w-2'`},
		"a no-break space":     {"w-1\u00a0w-2"},
		"repeats in any case":  {"w-1 w-2", "W-1"},
	} {
		if got := SplitNames(words...); !slices.Equal(got, []string{"w-1", "w-2"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestReadNames(t *testing.T) {
	const rows = "w-1   Ready                      <none>   5d   v1.36.0\nw-2   NotReady,SchedulingDisabled   etcd,worker   5d   v1.36.0\n"
	for name, text := range map[string]string{
		"lines":                "w-1\n\nw-2",
		"one line":             "w-1, w-2\n",
		"CRLF":                 "w-1\r\nw-2\r\n",
		"a byte order mark":    "\ufeffw-1\nw-2\n",
		"UTF-16, little end":   "\xff\xfew\x00-\x001\x00\r\x00\n\x00w\x00-\x002\x00",
		"UTF-16, big end":      "\xfe\xff\x00w\x00-\x001\x00\n\x00w\x00-\x002",
		"comments":             "# NAME them here\nw-1 # not w-3\n#w-4\nw-2\n",
		"kubectl get nodes":    "NAME  STATUS  ROLES  AGE  VERSION\n" + rows,
		"without its header":   rows,
		"NAME in second place": "NAMESPACE NAME PHASE\nfleet w-1 Running\nfleet w-2 Running\n",
		"the largest file":     "w-1" + strings.Repeat(" ", 1<<20-6) + "w-2",
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := ReadNames(strings.NewReader(text)); err != nil || !slices.Equal(got, []string{"w-1", "w-2"}) {
				t.Errorf("got %q and %v", got, err)
			}
		})
	}
}

func TestReadNamesNeverReturnsPartOfAFile(t *testing.T) {
	if got, err := ReadNames(strings.NewReader(strings.Repeat("w-1\n", 1<<18) + "w")); got != nil || err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("got %q and %v", got, err)
	}
}
