package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"
)

func TestBadVariablesAreNamed(t *testing.T) {
	for says, c := range map[string]struct {
		release
		platforms string
	}{
		"PLATFORMS is empty": {release{version: "v1.0.0"}, " "},
		`has "linux"`:        {release{version: "v1.0.0"}, "darwin/arm64,linux"},
		"VERSION":            {release{version: "1.0"}, "linux/amd64"},
		"IMAGE":              {release{version: "v1.0.0", image: "localhost:5000/nodeshed"}, "linux/amd64"},
	} {
		if err := c.complete(c.platforms); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// The end-to-end tests build only the host's archive.
func TestWindowsGetsAZip(t *testing.T) {
	p := platform{"windows", "amd64"}
	data, err := p.archive([]file{{p.binaryName(), 0o755, []byte("program")}})
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	got, err := fs.ReadFile(archive, "nodeshed.exe")
	if name := (&release{version: "v1.0.0"}).archiveName(p); err != nil || string(got) != "program" || name != "nodeshed_v1.0.0_windows_amd64.zip" {
		t.Errorf("%s has %q, %v", name, got, err)
	}
}
