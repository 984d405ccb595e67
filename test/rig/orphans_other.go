//go:build !linux

package rig

import "os/exec"

// Only Linux can tie a process to its parent. Elsewhere, tests that end in good order kill their own.
func dieWithParent(*exec.Cmd) {}
