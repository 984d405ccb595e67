package e2e

import (
	"crypto/x509"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeshed/nodeshed/test/rig"
)

// released is a folder outside the checkout, with what `make dist` builds for this machine.
type released struct {
	t   *testing.T
	dir string
}

// run has the folder first on its PATH, as someone who has unpacked a release there would.
func (r released) run(program string, args ...string) string {
	r.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + r.dir + ":" + os.Getenv("PATH"), "KUBECONFIG=" + sandbox.Kubeconfig(), "HOME=" + sandbox.Dir}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func (r released) read(path ...string) []byte {
	r.t.Helper()
	return rig.Must(os.ReadFile(filepath.Join(append([]string{r.dir}, path...)...)))(r.t)
}

func TestARelease(t *testing.T) {
	t.Parallel()
	r := released{t, t.TempDir()}
	if out, err := exec.Command("make", "-C", rig.Root(), "dist", "DIST="+r.dir, "PLATFORMS=linux/"+runtime.GOARCH,
		"VERSION=v9.8.7", "IMAGE=example.com/nodeshed:v9.8.7", "URL=https://example.com/r").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	archive := "nodeshed_v9.8.7_linux_" + runtime.GOARCH + ".tar.gz"
	rig.Contains(t, r.run("sha256sum", "-c", "checksums.txt"), archive+": OK", "nodeshed_v9.8.7_image.tar: OK", "nodeshed.yaml: OK")
	rig.Contains(t, string(r.read("nodeshed.yaml")), "uri: https://example.com/r/"+archive, "sha256: "+digest.FromBytes(r.read(archive)).Encoded(), "bin: nodeshed\n")
	r.run("tar", "-xzf", archive)
	rig.Contains(t, r.run("./nodeshed", "install", "--dry-run"), `image: "example.com/nodeshed:v9.8.7"`)
	r.checkPlugin()
	r.checkImage()
}

func (r released) checkPlugin() {
	t := r.t
	for _, name := range []string{"kubectl-nodeshed", "kubectl_complete-nodeshed"} {
		rig.Check(t, os.Symlink("nodeshed", filepath.Join(r.dir, name)))
	}
	kubectl := func(args ...string) string { return r.run(filepath.Join(sandbox.Dir, "bin", "kubectl"), args...) }
	completes := func(line string) (names []string) {
		for line := range strings.Lines(kubectl(append([]string{"__completeNoDesc", "nodeshed"}, strings.Split(line, " ")...)...)) {
			if !strings.HasPrefix(line, ":") && !strings.HasPrefix(line, "Completion ended") && !strings.HasPrefix(line, "[Debug]") {
				names = append(names, strings.TrimSpace(line))
			}
		}
		return names
	}
	// A completion gives up after a few seconds, which a busy API server can exceed.
	offers := func(line string, want ...string) {
		t.Helper()
		rig.Eventually(t, "the completion of "+line, func() error {
			got := completes(line)
			return rig.Unless(slices.Equal(got, want), "it offers %q, want %q", got, want)
		})
	}
	p := plain.NewPool(t, 2)
	rig.Contains(t, kubectl("nodeshed", "--help"), "kubectl nodeshed [command]")
	offers("remove "+p.M[0].Node+" "+p.Name, p.M[1].Node)
	rig.Equal(t, "another cluster's nodes", completes("remove --cluster other "+p.Name), "[]")
	offers("scale "+p.Name, p.Name)
	offers("get pools --cluster othe", "other")

	rig.Contains(t, kubectl("nodeshed", "remove", p.M[1].Node, "--cluster", plain.Name, "--yes"), "succeeded")
	p.Expect(rig.Removed(p.M[1]))
	offers("status remove-"+p.Name, removalsOf(t, plain, p.Name)...)
	rig.Equal(t, "removals that can be cancelled", completes("cancel remove-"+p.Name), "[]")
}

// checkImage follows the digests from the layout's index to the binary, as a runtime would.
func (r released) checkImage() {
	t := r.t
	r.run("tar", "-xf", "nodeshed_v9.8.7_image.tar")
	blob := func(d oci.Descriptor) []byte {
		data := r.read("blobs", "sha256", d.Digest.Encoded())
		if digest.FromBytes(data) != d.Digest || int64(len(data)) != d.Size {
			t.Fatalf("the blob of %+v does not match it", d)
		}
		return data
	}
	var top, images oci.Index
	var manifest oci.Manifest
	var image oci.Image
	rig.Check(t, json.Unmarshal(r.read(oci.ImageIndexFile), &top))
	rig.Check(t, json.Unmarshal(blob(top.Manifests[0]), &images))
	rig.Check(t, json.Unmarshal(blob(images.Manifests[0]), &manifest))
	rig.Check(t, json.Unmarshal(blob(manifest.Config), &image))
	rig.Equal(t, "its platform", image.OS+"/"+image.Architecture, "linux/"+runtime.GOARCH)
	rig.Equal(t, "its user", image.Config.User, "65532:65532")

	rig.Check(t, os.WriteFile(filepath.Join(r.dir, "layer.tar.gz"), blob(manifest.Layers[0]), 0o600))
	r.run("gzip", "-d", "layer.tar.gz")
	rig.Equal(t, "its layers", image.RootFS.DiffIDs, []digest.Digest{digest.FromBytes(r.read("layer.tar"))})
	rig.Check(t, os.Mkdir(filepath.Join(r.dir, "root"), 0o700))
	r.run("tar", "-xf", "layer.tar", "-C", "root")
	rig.Contains(t, r.run(filepath.Join(r.dir, "root", image.Config.Entrypoint[0]), "version"), "nodeshed v9.8.7")
	rig.Equal(t, "it has public roots", x509.NewCertPool().AppendCertsFromPEM(r.read("root/etc/ssl/certs/ca-certificates.crt")), true)
}
