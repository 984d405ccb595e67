// Package manual reads the README and the docs, for the tests that keep them true.
package manual

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Page is one Markdown file.
type Page struct {
	// Path is from the repository's root.
	Path, Text string
	// Anchors are those that GitHub gives its headings.
	Anchors  []string
	Links    []string
	Commands []Command
	// Mentions are the pieces of code within its sentences and tables.
	Mentions []string
}

// Read returns the pages in the repository's root, and all those under docs/.
func Read(root fs.FS) ([]*Page, error) {
	paths, _ := fs.Glob(root, "*.md")
	err := fs.WalkDir(root, "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var pages []*Page
	for _, path := range paths {
		source, err := fs.ReadFile(root, path)
		if err != nil {
			return nil, err
		}
		page, err := Parse(path, source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		pages = append(pages, page)
	}
	return pages, nil
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

// Parse reads one page.
func Parse(path string, source []byte) (*Page, error) {
	p := &Page{Path: path, Text: string(source)}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	return p, ast.Walk(document, func(node ast.Node, entering bool) (_ ast.WalkStatus, err error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.Heading:
			title := strings.ToLower(string(n.Lines().Value(source)))
			p.Anchors = append(p.Anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-"))
		case *ast.Link:
			p.Links = append(p.Links, string(n.Destination))
		case *ast.Image:
			p.Links = append(p.Links, string(n.Destination))
		case *ast.CodeSpan:
			if words, ok := n.FirstChild().(*ast.Text); ok {
				p.Mentions = append(p.Mentions, string(words.Value(source)))
			}
		case *ast.FencedCodeBlock:
			err = p.addCommands(string(n.Language(source)), string(n.Lines().Value(source)))
		}
		return ast.WalkContinue, err
	})
}
