// Command dist builds a release: an archive for each platform, a krew manifest, an OCI image and their checksums.
// Run it from the repository's root, through `make dist`.
package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/version"
)

const (
	module   = "github.com/nodeshed/nodeshed"
	homepage = "https://" + module
	summary  = "Remove exactly the nodes you name from a pool"
)

// release is what to build.
type release struct {
	version, image, url, out string
	platforms                []platform
}

type platform struct{ os, arch string }

func main() {
	var r release
	flag.StringVar(&r.version, "version", "", "The release's version, such as v1.0.0")
	flag.StringVar(&r.image, "image", "", "The name under which the image will be pushed; it becomes the default of `nodeshed install`")
	flag.StringVar(&r.url, "url", "", "Where the archives will be served, for the krew manifest")
	flag.StringVar(&r.out, "out", "dist", "The folder to write to")
	platforms := flag.String("platforms", "", "OS/ARCH pairs, apart by spaces or commas")
	flag.Parse()
	err := r.complete(*platforms)
	if err == nil {
		err = r.make()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

var (
	semantic  = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[-.0-9A-Za-z]+)?$`)
	supported = regexp.MustCompile(`^(linux|darwin|windows)/([a-z0-9]+)$`)
	tagged    = regexp.MustCompile(`^[^@]+:[^/@]+$`)
)

func (r *release) complete(platforms string) error {
	for pair := range strings.FieldsSeq(strings.ReplaceAll(platforms, ",", " ")) {
		parts := supported.FindStringSubmatch(pair)
		if parts == nil {
			return fmt.Errorf("PLATFORMS has %q; give linux, darwin or windows with an architecture, such as linux/amd64", pair)
		}
		if p := (platform{parts[1], parts[2]}); !slices.Contains(r.platforms, p) {
			r.platforms = append(r.platforms, p)
		}
	}
	switch {
	case len(r.platforms) == 0:
		return errors.New("PLATFORMS is empty")
	case !semantic.MatchString(r.version):
		return fmt.Errorf("VERSION is %q; krew needs one such as v1.0.0", r.version)
	case r.image != "" && (install.Options{Image: r.image}.Check() != nil || !tagged.MatchString(r.image)):
		return fmt.Errorf("IMAGE is %q; give a name with a tag, such as registry.example.com/nodeshed:%s", r.image, r.version)
	}
	r.url = strings.TrimSuffix(cmp.Or(r.url, homepage+"/releases/download/"+r.version), "/")
	return nil
}

// make writes nothing until everything is built.
func (r *release) make() error {
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	files, linux := map[string][]byte{}, map[string][]byte{}
	for _, p := range r.platforms {
		binary, err := r.compile(p)
		if err != nil {
			return err
		}
		if files[r.archiveName(p)], err = p.archive([]file{{p.binaryName(), 0o755, binary}, {"LICENSE", 0o644, license}}); err != nil {
			return err
		}
		if p.os == "linux" {
			linux[p.arch] = binary
		}
	}
	if files["nodeshed.yaml"], err = r.krewManifest(files); err != nil {
		return err
	}
	if len(linux) > 0 {
		name := cmp.Or(r.image, version.LocalImage(r.version))
		if files["nodeshed_"+r.version+"_image.tar"], err = imageArchive(name, r.version, linux, license); err != nil {
			return fmt.Errorf("making the image: %w", err)
		}
	}
	files["checksums.txt"] = checksums(files)
	return r.write(files)
}

// checksums is in the form that `sha256sum -c` reads.
func checksums(files map[string][]byte) (list []byte) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	return list
}

func (r *release) write(files map[string][]byte) error {
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(r.out, name)
		if err := os.WriteFile(path, files[name], 0o644); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
