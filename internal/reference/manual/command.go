package manual

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Command is a line of an sh block, or a line after "$ " in a console block.
type Command struct {
	// Line is as a shell takes it, with its continuations and its here-document.
	Line string
	// Shown is the output that follows it in a console block.
	Shown []string
	// Code is its exit code: what an `echo $?` after it shows, or else 0.
	Code int
}

var trailingComment = regexp.MustCompile(`(^|\s+)#( .*)?$`)

func (p *Page) addCommands(language, block string) error {
	lines := strings.Split(strings.TrimSuffix(block, "\n"), "\n")
	switch {
	case slices.Contains([]string{"", "bash", "shell"}, language):
		return fmt.Errorf("the block that starts with %q must be marked sh or console, or else as text", lines[0])
	case language != "sh" && language != "console":
		return nil
	}
	for len(lines) > 0 {
		line, prompted := strings.CutPrefix(lines[0], "$ ")
		lines = lines[1:]
		switch last := len(p.Commands) - 1; {
		case language == "sh", prompted && line != "echo $?":
			for len(lines) > 0 && unfinished(line) {
				line, lines = line+"\n"+lines[0], lines[1:]
			}
			line = trailingComment.ReplaceAllString(line, "")
			if line != "" {
				p.Commands = append(p.Commands, Command{Line: line})
			}
		case last < 0:
			return errors.New("a console block must start with a command")
		case prompted:
			code, err := strconv.Atoi(strings.Join(lines[:min(1, len(lines))], ""))
			if err != nil {
				return errors.New("`echo $?` must show a number")
			}
			p.Commands[last].Code, lines = code, lines[1:]
		default:
			p.Commands[last].Shown = append(p.Commands[last].Shown, line)
		}
	}
	return nil
}

func unfinished(line string) bool {
	return strings.HasSuffix(line, `\`) || strings.Contains(line, "<<EOF") && !strings.HasSuffix(line, "\nEOF") ||
		strings.HasPrefix(line, "for ") && !strings.HasSuffix(line, "done")
}

// varying is what differs between two runs: a link's port and token, a time, an age, the
// random end of a name, in which Kubernetes uses no vowels, and the padding around them all.
var varying = []struct {
	pattern *regexp.Regexp
	mask    string
}{
	{regexp.MustCompile(`:\d+/\?token=\w+`), ":LINK"},
	{regexp.MustCompile(`\b\d\d:\d\d:\d\d\b`), "TIME"},
	{regexp.MustCompile(`(^|\s)(\d+m)?\d+[sm]\b`), " AGE"},
	{regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz0-9]{5,10}\b`), "-RANDOM"},
	{regexp.MustCompile(`\s+`), " "},
}

func steady(s string) string {
	for _, v := range varying {
		s = v.pattern.ReplaceAllString(s, v.mask)
	}
	return strings.TrimSpace(s)
}

// Shows reports whether the output is the one that is shown, all of it, but for
// what differs between runs. A line of "…" stands for any lines that are left out.
func (c Command) Shows(output string) bool {
	if len(c.Shown) == 0 {
		return true
	}
	var parts []string
	for part := range strings.SplitSeq("\n"+strings.Join(c.Shown, "\n")+"\n", "\n…\n") {
		parts = append(parts, regexp.QuoteMeta(steady(part)))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(steady(output))
}
