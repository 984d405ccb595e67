// Package mutant takes one barrier at a time out of nodeshed, to show that a test can fail.
package mutant

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Mutant is nodeshed without one part of a protocol.
type Mutant struct {
	Platform, Barrier string
	Edits             []Edit
}

// Edit replaces the one place where some text stands in a file, whose path starts at internal/platform.
type Edit struct{ File, From, To string }

// Without returns the mutant that lacks a barrier.
func Without(platform, barrier string) (Mutant, error) {
	for _, m := range slices.Concat(All, Karpenter) {
		if m.Platform == platform && m.Barrier == barrier {
			return m, nil
		}
	}
	return Mutant{}, fmt.Errorf("no mutant of %s lacks %s", platform, barrier)
}

// Overlay writes edited copies to dir, so the checkout at root stays as it is. It returns the file for the go command's -overlay.
func (m Mutant) Overlay(root, dir string) (string, error) {
	copies := map[string]string{}
	for i, e := range m.Edits {
		path := filepath.Join(root, "internal", "platform", e.File)
		from := path
		if earlier, edited := copies[path]; edited {
			from = earlier
		}
		source, err := os.ReadFile(from)
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), e.From); n != 1 {
			return "", fmt.Errorf("%s has %q %d times; correct the edit in test/mutant", e.File, e.From, n)
		}
		copies[path] = filepath.Join(dir, fmt.Sprint(i, "-", filepath.Base(path)))
		if err := os.WriteFile(copies[path], []byte(strings.Replace(string(source), e.From, e.To, 1)), 0o600); err != nil {
			return "", err
		}
	}
	list, err := json.Marshal(map[string]any{"Replace": copies})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, list, 0o600)
}
