package text_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/text"
)

func TestWording(t *testing.T) {
	for name, c := range map[string]struct{ got, want string }{
		"none":             {text.Count(0, "pod"), "0 pods"},
		"one":              {text.Count(1, "pod"), "1 pod"},
		"a short list":     {text.List(strings.Fields("a b c d e")), "a, b, c, d, e"},
		"a long list":      {text.List(strings.Fields("a b c d e f g")), "a, b, c, d, e and 2 more"},
		"no time":          {text.Duration(0), "0s"},
		"minutes":          {text.Duration(10 * time.Minute), "10m"},
		"hours":            {text.Duration(time.Hour), "1h"},
		"hours, minutes":   {text.Duration(90 * time.Minute), "1h30m"},
		"minutes, seconds": {text.Duration(90 * time.Second), "1m30s"},
		"an age":           {text.Age(time.Unix(0, 0), time.Unix(600, 0)), "10m"},
		"a clock ahead":    {text.Age(time.Unix(600, 0), time.Unix(0, 0)), "0s"},
		"clipped":          {text.Clip("abcdefgh", 7), "abcd..."},
		"one line":         {text.Plain("a\r\nb\tc\u2028d"), "a  b c d"},
		"escapes":          {text.Plain("\x1b[2J\u009b2J\a"), "\ufffd[2J\ufffd2J\ufffd"},
		"a raw C1 byte":    {text.Plain("\x9b2J"), "\ufffd2J"},
		"reversed text":    {text.Plain("a\u202eb"), "a\ufffdb"},
		"other scripts":    {text.Plain("größe 节点 →"), "größe 节点 →"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}

func TestDurationReadsBack(t *testing.T) {
	build.Check(t, 500, func(t *rapid.T) {
		d := time.Duration(rapid.IntRange(0, 4000).Draw(t, "n")) * rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, time.Minute, time.Hour}).Draw(t, "unit")
		if back, err := time.ParseDuration(text.Duration(d)); err != nil || back != d {
			t.Fatalf("%s is written as %s", d, text.Duration(d))
		}
	})
}

func TestClipKeepsWholeCharacters(t *testing.T) {
	build.Check(t, 500, func(t *rapid.T) {
		s, n := rapid.String().Draw(t, "s"), rapid.IntRange(3, 20).Draw(t, "n")
		if got := text.Clip(s, n); len(got) > n || !utf8.ValidString(got) || !strings.HasPrefix(s, strings.TrimSuffix(got, "...")) || (got == s) != (len(s) <= n) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestParseDuration(t *testing.T) {
	for typed, want := range map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "5M": 5 * time.Minute, "1h 30m": 90 * time.Minute, "8760h": 8760 * time.Hour} {
		if got, err := text.ParseDuration(typed); got != want || err != nil {
			t.Errorf("%q: got %s and %v, want %s", typed, got, err, want)
		}
	}
}

func TestParseDurationRefuses(t *testing.T) {
	for typed, says := range map[string]string{
		"300": "300s or 300m", " 1.5 ": "1.5s or 1.5m", "1 5m": "such as", "1h30": "such as", "1,5h": "such as", "inf": "such as", "": "such as", "0.0000000001s": "such as",
	} {
		if got, err := text.ParseDuration(typed); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %s and %v, want %q", typed, got, err, says)
		}
	}
}
