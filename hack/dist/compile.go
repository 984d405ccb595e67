package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

func (r *release) compile(p platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "nodeshed-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, p.binaryName())
	args := []string{"build", "-o", binary, "-ldflags", fmt.Sprintf("-s -w -X %s/internal/version.release=%s -X %[1]s/internal/version.image=%[3]s", module, r.version, r.image)}
	// Trimming paths means a cold build. Other platforms have one anyway; this one has what `make build` compiled.
	if p != (platform{runtime.GOOS, runtime.GOARCH}) {
		args = append(args, "-trimpath")
	}
	fmt.Fprintf(os.Stderr, "Building %s for %s/%s\n", r.version, p.os, p.arch)
	build := exec.Command("go", append(args, "./cmd/nodeshed")...)
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building for %s/%s: %w", p.os, p.arch, err)
	}
	return os.ReadFile(binary)
}

func (p platform) binaryName() string {
	if p.os == "windows" {
		return "nodeshed.exe"
	}
	return "nodeshed"
}
