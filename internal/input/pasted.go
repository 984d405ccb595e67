package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	maxFileSize = 1 << 20
	quotes      = "\"'`‘’“”"
)

var (
	lineEnd = regexp.MustCompile(`\r\n?|\n`)
	// A # inside a word starts no comment: what is left of "w-1#2" is another node's name.
	comment = regexp.MustCompile(`(^|[\s\pZ,;])#.*`)
	// plausible keeps out only what is surely no name, so that the error can give its line.
	plausible = regexp.MustCompile(`^[A-Za-z0-9][^\pC\x{fffd}]*$`)
)

func separates(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

// SplitNames takes names as people paste them: with commas or spaces between, in quotes, and with repeats.
func SplitNames(words ...string) []string {
	var names []string
	seen := map[string]bool{}
	for _, word := range strings.FieldsFunc(strings.Join(words, " "), separates) {
		if name := strings.Trim(word, quotes); name != "" && !seen[strings.ToLower(name)] {
			seen[strings.ToLower(name)] = true
			names = append(names, name)
		}
	}
	return names
}

// ArgumentNames reads a command's arguments. One that holds whole lines is read as a file is.
// In any other a # is no comment, since the shell may have split off the words that it was to hide.
func ArgumentNames(args []string) ([]string, error) {
	if slices.Contains(args, "NAME") && len(args) > 1 {
		return nil, errors.New("the shell has split a table into words; put it in quotes, or pipe it to --from-file -")
	}
	var words []string
	for _, arg := range args {
		names := []string{arg}
		if lineEnd.MatchString(arg) || nodeRow(cellsOf(arg)) {
			var err error
			names, err = namesOfLines(arg)
			if err != nil {
				return nil, err
			}
		}
		words = append(words, names...)
	}
	return SplitNames(words...), nil
}

// ReadNames reads a list of names, or a table with a NAME column such as kubectl prints.
// A # starts a comment. One doubtful line fails the whole file.
func ReadNames(r io.Reader) ([]string, error) {
	limited := &io.LimitedReader{R: r, N: maxFileSize + 1}
	data, err := io.ReadAll(transform.NewReader(limited, encoding.BOMOverride(encoding.UTF8.NewDecoder())))
	switch {
	case err != nil:
		return nil, err
	case limited.N == 0:
		return nil, errors.New("it is larger than 1 MiB")
	case slices.Contains(data, 0):
		return nil, errors.New("it is not text in UTF-8, or in UTF-16 with a byte-order mark")
	}
	return namesOfLines(string(data))
}

func namesOfLines(lines string) ([]string, error) {
	var words []string
	var table header
	for i, line := range lineEnd.Split(lines, -1) {
		// Files that were joined have a byte-order mark each.
		line = comment.ReplaceAllString(strings.TrimPrefix(line, "\ufeff"), "")
		names, err := namesOfLine(line, &table)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		words = append(words, names...)
	}
	return SplitNames(words...), nil
}

// namesOfLine reads a line under the last header, or takes it as the new one.
func namesOfLine(line string, table *header) (names []string, err error) {
	cells := cellsOf(line)
	names = SplitNames(line)
	switch {
	case len(names) == 0:
		return nil, nil
	case cells[0].word[0] == ';':
		return nil, errors.New("it starts with a semicolon; a comment starts with #")
	case header(cells).column() >= 0:
		*table = cells
		return nil, table.check()
	case *table != nil:
		names, err = table.nameIn(cells)
		if err != nil {
			return nil, err
		}
	case nodeRow(cells):
		names = SplitNames(cells[0].word)
	}
	for _, name := range names {
		if !plausible.MatchString(name) {
			return nil, fmt.Errorf("%+q is not a name; a comment starts with #", text.Clip(name, 80))
		}
	}
	return names, nil
}
