// Package text words the numbers and lists in messages, and keeps foreign text harmless.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Count returns "1 pod" or "2 pods".
func Count[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first few items, and counts the rest.
func List(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// Join lists every item.
func Join[T ~string](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = string(item)
	}
	return strings.Join(words, ", ")
}

// Clip shortens s to at most n bytes, without splitting a character.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n-len("...")], "") + "..."
}

// Plain makes s one line that a terminal shows and does not obey.
func Plain(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

var shellWord = regexp.MustCompile(`^\w[-.\w]*$`)

// ShellQuote makes s one word of a command that someone may paste.
func ShellQuote(s string) string {
	if shellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Cell makes s one line that a spreadsheet shows, and does not take for a formula.
func Cell(s string) string {
	s = Plain(s)
	if start := strings.TrimLeft(s, " "); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
		return "'" + s
	}
	return s
}
