package text

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90s", "5M", " 1h 30m ", "1.5h", "300", "0", "1 5m", "-1s", "1d", "1h30", "8760h1ms", "0.0000000001s", "1000us"} {
		f.Add(seed)
	}
	stored := regexp.MustCompile(`^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,3}$`) // the CRDs' rule
	part := regexp.MustCompile(`(\d*\.?\d+|\d+\.)([^\d.]+)`)
	seconds := map[string]float64{"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
	f.Fuzz(func(t *testing.T, typed string) {
		d, err := ParseDuration(typed)
		if err != nil {
			return
		}
		if back, err := ParseDuration(Duration(d)); back != d || err != nil || !stored.MatchString(d.String()) || d > 8760*time.Hour {
			t.Fatalf("%q gives %s, which cannot be stored or read back", typed, d)
		}
		var sum float64
		for _, p := range part.FindAllStringSubmatch(strings.ToLower(typed), -1) {
			n, _ := strconv.ParseFloat(p[1], 64)
			sum += n * seconds[strings.Join(strings.Fields(p[2]), "")]
		}
		if math.Abs(sum-d.Seconds()) > 1e-6 || d == 0 && sum != 0 {
			t.Fatalf("%q gives %s, and its parts add up to %gs", typed, d, sum)
		}
	})
}

func FuzzPlain(f *testing.F) {
	for _, seed := range []string{"größe 节点", "a\r\nb", "\x1b[2J", "\x1b]0;title\a", "\x9b2J", "\u009d8;;x\u009c", "a\u202eb", "a\u2028b", "\xc2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got := Plain(s)
		if !utf8.ValidString(got) || ansi.Strip(got) != got || Plain(got) != got {
			t.Fatalf("%q gives %q", s, got)
		}
		before, after := []rune(s), []rune(got)
		if len(before) != len(after) {
			t.Fatalf("%q gives %q, which hides a character", s, got)
		}
		for i, r := range after {
			if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || unicode.IsPrint(before[i]) && r != before[i] {
				t.Fatalf("%q gives %q", s, got)
			}
		}
	})
}
