// Package version says which build of nodeshed this is.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"
)

// `make dist` sets these through the linker.
var release, image string

// Info describes a build. Its JSON keys are a contract.
type Info struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Image is where whoever made this build put its image, if they said.
	Image string `json:"image,omitempty"`
}

// Get describes this build. For `go install` and `go build`, the version is the one that Go recorded.
func Get() Info {
	var recorded string
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" {
		recorded = build.Main.Version
	}
	return Info{Version: cmp.Or(release, recorded, "dev"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Image: image}
}

// LocalImage names a version's image until it is in a registry. No stranger can publish under localhost.
func LocalImage(version string) string {
	return "localhost/nodeshed:" + strings.ReplaceAll(version, "+", "_")
}
