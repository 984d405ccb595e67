package input

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	encoding "golang.org/x/text/encoding/unicode"
)

func TestSplitNames(t *testing.T) {
	for name, words := range map[string][]string{
		"arguments":            {"w-1", "w-2"},
		"commas and spaces":    {" w-1,, w-2,"},
		"quotes and semicolon": {`"w-1";'w-2'`},
		"quotes from a chat":   {"`w-1` “w-2”"},
		"a no-break space":     {"w-1\u00a0w-2"},
		"repeats in any case":  {"w-1 w-2", "W-1"},
	} {
		if got := SplitNames(words...); !slices.Equal(got, []string{"w-1", "w-2"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

const (
	wide = `NAME   STATUS                     ROLES    AGE   VERSION   INTERNAL-IP   OS-IMAGE             KERNEL-VERSION
w-1    Ready                      <none>   5d    v1.36.0   10.0.0.1      Ubuntu 24.04.1 LTS   6.8.0 (amd64)
w-2    Ready,SchedulingDisabled   worker   5d    v1.36.0   <none>                             6.8.0
`
	machines = `NAMESPACE   NAME   CLUSTER   NODE NAME   FAILURE DOMAIN   READY   UP-TO-DATE   PHASE
fleet       w-1    prod      w-7                          True    True         Running
fleet       w-2    prod                                                        Provisioning
`
)

func TestReadNames(t *testing.T) {
	const rows = "w-1   Ready                      <none>   5d   v1.36.0\nw-2   NotReady,SchedulingDisabled   etcd,worker   5d   v1.36.0\n"
	for name, text := range map[string]string{
		"lines":                        "w-1\n\nw-2",
		"one line":                     "w-1, w-2\n",
		"CRLF":                         "w-1\r\nw-2\r\n",
		"a byte order mark":            "\ufeffw-1\nw-2\n",
		"UTF-16, little end":           "\xff\xfew\x00-\x001\x00\r\x00\n\x00w\x00-\x002\x00",
		"UTF-16, big end":              "\xfe\xff\x00w\x00-\x001\x00\n\x00w\x00-\x002",
		"comments":                     "# NAME them here\nw-1 # not w-3\n#w-4\nw-2\n",
		"kubectl get nodes":            "NAME  STATUS  ROLES  AGE  VERSION\n" + rows,
		"without its header":           rows,
		"NAME in second place":         "NAMESPACE NAME PHASE\nfleet w-1 Running\nfleet w-2 Running\n",
		"CR alone":                     "# to go\rw-1\rw-2\r",
		"two files joined":             "\ufeffw-1\r\n\ufeffw-2\r\n",
		"a spreadsheet's empty cells":  "w-1;;\n;;\nw-2,,\n",
		"-o wide":                      wide,
		"-o wide with its spaces lost": regexp.MustCompile(` +`).ReplaceAllString(wide, " "),
		"machines with empty cells":    machines,
		"a name added to a table":      "NAME  STATUS  AGE\nw-1   Ready   5d\nw-2\n",
		"a row commented out":          "NAME  AGE\nw-1   5d\n# w-3   5d\nw-2   5d # bad disk\n",
		"the largest file":             "w-1" + strings.Repeat(" ", 1<<20-6) + "w-2",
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

func TestReadNamesRefusesWhatIsInDoubt(t *testing.T) {
	for name, c := range map[string]struct{ text, says string }{
		"a semicolon as a comment":   {"w-1\n; w-2\n", "line 2: it starts with a semicolon"},
		"slashes as a comment":       {"w-1\r\n\r\n// w-2\r\n", `line 3: "//" is not a name`},
		"a range":                    {"w-1 - w-9", `"-" is not a name`},
		"JSON":                       {`["w-1"]`, "is not a name"},
		"an invisible character":     {"w-1\u200b", `"w-1\u200b" is not a name`},
		"UTF-16 without its mark":    {"w\x00-\x001\x00", "byte-order mark"},
		"UTF-16 cut short":           {"\xff\xfew\x00-\x001\x000", "is not a name"},
		"a table of pods":            {"NAME  READY  STATUS  RESTARTS  AGE  NODE\nw-1  1/1  Running  0  5d  w-2\n", "table of pods"},
		"a table of pools":           {"NAME  CLUSTER  DESIRED\nw-1  prod  3\n", "table of pools"},
		"a prompt after a table":     {wide + "w-3 ~ # \n", "line 4: it does not fit"},
		"a list after a table":       {"NAME  AGE\nw-1   5d\nw-2, w-3\n", "line 3: it does not fit"},
		"an empty name":              {"NAME  PEER\n      w-2\n", "does not fit"},
		"an empty cell before names": {"ZONE  NAME  PEER\n      w-1   w-2\n", "does not fit"},
	} {
		if got, err := ReadNames(strings.NewReader(c.text)); got != nil || err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.says)
		}
	}
}

func TestArgumentNames(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"a quoted table":             {[]string{wide, "w-3"}, "w-1 w-2 w-3"},
		"a quoted row":               {[]string{"w-1  Ready  <none>  5d  v1.36.0"}, "w-1"},
		"quoted lines":               {[]string{"node/w-1\n# w-2\nnode/w-3"}, "node/w-1 node/w-3"},
		"a comment split into words": {[]string{"w-1", "#", "w-2"}, "w-1 # w-2"},
		"marks inside a word":        {[]string{"w-1#2\nw-1'0"}, "w-1#2 w-1'0"},
	} {
		if got, err := ArgumentNames(c.args); err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}

func FuzzSplitNames(f *testing.F) {
	for _, seed := range []string{"w-1,W-1 w-2", `"w-1";'w-2'`, "w-1'0", "aws:///a/i-1", "\xff,\u00a0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		names := SplitNames(typed)
		for _, name := range names {
			if !standsAlone(name, typed) {
				t.Fatalf("%q gives %q, which is only part of a word", typed, name)
			}
		}
		if again := SplitNames(append(names, names...)...); !slices.Equal(again, names) {
			t.Fatalf("%q gives %q, and that twice gives %q", typed, names, again)
		}
	})
}

func standsAlone(name, line string) bool {
	return slices.ContainsFunc(strings.Fields(strings.NewReplacer(",", " ", ";", " ").Replace(line)), func(word string) bool {
		return strings.Trim(word, quotes) == name
	})
}

func FuzzReadNames(f *testing.F) {
	for _, seed := range []string{wide, machines, "w-1, w-2 # w-3\n\n#w-4\n", "w-1#2\n", "; w-1", "NAME\nw-1\n", "w-1 Ready a b c\n"} {
		f.Add(seed)
	}
	utf16 := encoding.UTF16(encoding.LittleEndian, encoding.UseBOM)
	f.Fuzz(func(t *testing.T, file string) {
		file = strings.NewReplacer("\r", "\n", "\ufeff", "").Replace(strings.ToValidUTF8(file, "?"))
		names, err := ReadNames(strings.NewReader(file))
		if err != nil && names != nil {
			t.Fatalf("it gives %q with an error", names)
		}
		fromWindows, _ := utf16.NewEncoder().String(strings.ReplaceAll(file, "\n", "\r\n"))
		for how, same := range map[string]string{
			"PowerShell":  fromWindows,
			"a BOM":       "\ufeff" + file,
			"blank lines": strings.ReplaceAll(file, "\n", "\n\n"),
			"comments":    strings.ReplaceAll(file, "\n", " # NAME w-9\n"),
		} {
			if got, gotErr := ReadNames(strings.NewReader(same)); !slices.Equal(got, names) || (gotErr == nil) != (err == nil) {
				t.Fatalf("with %s it gives %q and %v, and without %q and %v", how, got, gotErr, names, err)
			}
		}
		for _, name := range names {
			if !slices.ContainsFunc(strings.Split(file, "\n"), func(line string) bool {
				line, _, _ = strings.Cut(" "+line, " #")
				return standsAlone(name, line)
			}) {
				t.Fatalf("%q is part of a word or of a comment", name)
			}
		}
	})
}
