package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// cell is a word of a line, and how many characters are before it.
type cell struct {
	word string
	at   int
}

func cellsOf(line string) (cells []cell) {
	runes := []rune(line + " ")
	start := 0
	for i, r := range runes {
		if unicode.IsSpace(r) {
			if i > start {
				cells = append(cells, cell{string(runes[start:i]), start})
			}
			start = i + 1
		}
	}
	return cells
}

var nodeStatus = regexp.MustCompile(`^(Ready|NotReady|Unknown)(,SchedulingDisabled)?$`)

// nodeRow recognises a row of `kubectl get nodes`, which grep leaves without its header.
func nodeRow(cells []cell) bool { return len(cells) >= 5 && nodeStatus.MatchString(cells[1].word) }

// header is the first line of a table.
type header []cell

// column returns the index of NAME, or -1.
func (h header) column() int {
	return slices.IndexFunc(h, func(c cell) bool { return c.word == "NAME" })
}

// check refuses a table of other things, since a pod or a pool may share its name with a node.
func (h header) check() error {
	listed := map[string]string{"RESTARTS": "pods", "DESIRED": "pools or workloads", "REPLICAS": "pools or workloads", "UP-TO-DATE": "pools or workloads", "POOLS": "clusters"}
	// Cluster API's machines have some of those columns too.
	if slices.ContainsFunc(h, func(c cell) bool { return c.word == "NODE" || c.word == "NODENAME" }) {
		listed = map[string]string{"RESTARTS": "pods"}
	}
	for _, c := range h {
		if what := listed[c.word]; what != "" {
			return fmt.Errorf("this is a table of %s, not of nodes or machines", what)
		}
	}
	return nil
}

// nameIn returns a row's name. Empty cells and cells of several words move the others, so a
// row that has not one word for each heading must show by its alignment which is the name.
func (h header) nameIn(row []cell) ([]string, error) {
	i := h.column()
	underHeading := func(c cell) bool {
		return slices.ContainsFunc(h, func(heading cell) bool { return heading.at == c.at })
	}
	alone := i == 0 && len(row) == 1 && row[0].at <= h[0].at
	aligned := i+1 < len(row) && row[i].at == h[i].at && underHeading(row[i+1])
	if len(row) == len(h) || alone || aligned || (i == 0 && nodeRow(row)) {
		// With a comma, it is the start of a list.
		if name := row[i].word; !strings.ContainsFunc(name, separates) {
			return SplitNames(name), nil
		}
	}
	return nil, errors.New("it does not fit the table above it; keep the table's columns, or give the names alone")
}
