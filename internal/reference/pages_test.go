package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/cli"
	"github.com/nodeshed/nodeshed/internal/reference/manual"
)

var repository = os.DirFS("../..")

func readPages(t *testing.T) map[string]*manual.Page {
	t.Helper()
	pages, err := manual.Read(repository)
	if err != nil || len(pages) == 0 {
		t.Fatalf("read %d pages: %v", len(pages), err)
	}
	byPath := map[string]*manual.Page{}
	for _, page := range pages {
		byPath[page.Path] = page
	}
	return byPath
}

func TestLinksResolve(t *testing.T) {
	pages := readPages(t)
	for _, page := range pages {
		for _, link := range page.Links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := page.Path
			if file != "" {
				target = path.Join(path.Dir(page.Path), file)
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.Path, link)
			} else if anchor != "" && (pages[target] == nil || !slices.Contains(pages[target].Anchors, anchor)) {
				t.Errorf("%s links to %s, which has no such heading", page.Path, link)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	pages := readPages(t)
	for path := range pages {
		link, inManual := strings.CutPrefix(path, "docs/")
		if inManual && path != index && !slices.Contains(pages[index].Links, link) {
			t.Errorf("%s does not link to %s", index, link)
		}
	}
}

// constants returns the values of the API's constants of a type.
func constants(t *testing.T, file, typeName string) (values []string) {
	t.Helper()
	source, err := fs.ReadFile(repository, "api/v1/"+file)
	for _, match := range regexp.MustCompile(`(?m)^\s*\w+\s+`+typeName+` = "(.+)"`).FindAllStringSubmatch(string(source), -1) {
		values = append(values, match[1])
	}
	if len(values) == 0 {
		t.Fatalf("%s has no constants of type %s: %v", file, typeName, err)
	}
	return values
}

func TestEveryCauseAndGuardIsExplained(t *testing.T) {
	pages := readPages(t)
	for _, cause := range constants(t, "status.go", "Cause") {
		if stuck := pages["docs/tasks/unblock-a-removal.md"]; !strings.Contains(stuck.Text, "\n### "+cause+"\n") || !slices.Contains(stuck.Links, "#"+strings.ToLower(cause)) {
			t.Errorf("docs/tasks/unblock-a-removal.md lacks a section or a row for the cause %s", cause)
		}
	}
	waivable, others, _ := strings.Cut(pages["docs/reference/guards.md"].Text, "\n### Guards that cannot be waived\n")
	for _, guard := range constants(t, "guard.go", "Guard") {
		row, want := "\n| `"+guard+"` |", slices.Contains(v1.WaivableGuards(), v1.Guard(guard))
		if strings.Contains(waivable, row) != want || strings.Contains(others, row) == want {
			t.Errorf("docs/reference/guards.md has no row for the guard %s, or has it in the wrong table", guard)
		}
	}
}

// This covers the commands that no test can run, and those within sentences.
func TestCommandsAndTheirFlagsExist(t *testing.T) {
	root := cli.Tree()
	call := regexp.MustCompile(`(?:^(?:kubectl |\S*bin/)?|\| )nodeshed ([a-z][a-z-]*)([^|&;)]*)`)
	flag := regexp.MustCompile(`\s--([a-z][a-z-]*)`)
	for _, page := range readPages(t) {
		lines := slices.Clone(page.Mentions)
		for _, command := range page.Commands {
			lines = append(lines, command.Line)
		}
		for _, line := range lines {
			parts := call.FindStringSubmatch(line)
			if parts == nil {
				continue
			}
			i := slices.IndexFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == parts[1] })
			if i < 0 {
				t.Errorf("%s: %q: there is no such command", page.Path, line)
				continue
			}
			for _, name := range flag.FindAllStringSubmatch(parts[2], -1) {
				if root.Commands()[i].Flag(name[1]) == nil && name[1] != "help" {
					t.Errorf("%s: %q: there is no flag --%s", page.Path, line, name[1])
				}
			}
		}
	}
}
