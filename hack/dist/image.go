package main

import (
	"encoding/json"
	"encoding/pem"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// layout gathers the files of an OCI image layout. It keeps the first error, so that its callers need not look each time.
type layout struct {
	files []file
	err   error
}

var schemaVersion = specs.Versioned{SchemaVersion: 2}

// imageArchive returns an OCI layout as a tar file, with one image for each architecture's binary. It has no base image.
func imageArchive(name, version string, binaries map[string][]byte, license []byte) ([]byte, error) {
	l := &layout{}
	images := oci.Index{Versioned: schemaVersion, MediaType: oci.MediaTypeImageIndex}
	for _, arch := range slices.Sorted(maps.Keys(binaries)) {
		images.Manifests = append(images.Manifests, l.image(arch, version, []file{
			{"nodeshed", 0o755, binaries[arch]}, {"LICENSE", 0o644, license},
			{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil},
			{"etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()},
		}))
	}
	top := l.blob(oci.MediaTypeImageIndex, l.keep(json.Marshal(images)))
	top.Annotations = map[string]string{oci.AnnotationRefName: name[strings.LastIndex(name, ":")+1:], "io.containerd.image.name": name}
	l.files = append(l.files,
		file{oci.ImageIndexFile, 0o644, l.keep(json.Marshal(oci.Index{Versioned: schemaVersion, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{top}}))},
		file{oci.ImageLayoutFile, 0o644, l.keep(json.Marshal(oci.ImageLayout{Version: oci.ImageLayoutVersion}))})
	archive := l.keep(tarred(l.files))
	return archive, l.err
}

func (l *layout) image(arch, version string, files []file) oci.Descriptor {
	layer, runsOn := l.keep(tarred(files)), oci.Platform{OS: "linux", Architecture: arch}
	config := oci.Image{
		Created: &epoch, Platform: runsOn,
		RootFS: oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
		Config: oci.ImageConfig{User: "65532:65532", Entrypoint: []string{"/nodeshed"}, Cmd: []string{"operator"}, Labels: map[string]string{
			oci.AnnotationTitle: "nodeshed", oci.AnnotationDescription: summary, oci.AnnotationVersion: version,
			oci.AnnotationSource: homepage, oci.AnnotationLicenses: "Apache-2.0",
		}},
	}
	manifest := l.blob(oci.MediaTypeImageManifest, l.keep(json.Marshal(oci.Manifest{
		Versioned: schemaVersion, MediaType: oci.MediaTypeImageManifest,
		Config: l.blob(oci.MediaTypeImageConfig, l.keep(json.Marshal(config))),
		Layers: []oci.Descriptor{l.blob(oci.MediaTypeImageLayerGzip, l.keep(gzipped(layer)))},
	})))
	manifest.Platform = &runsOn
	return manifest
}

func (l *layout) blob(mediaType string, data []byte) oci.Descriptor {
	sum := digest.FromBytes(data)
	l.files = append(l.files, file{path.Join(oci.ImageBlobsDir, sum.Algorithm().String(), sum.Encoded()), 0o644, data})
	return oci.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(data))}
}

func (l *layout) keep(data []byte, err error) []byte {
	if l.err == nil {
		l.err = err
	}
	return data
}

// publicRoots serve kubeconfigs that name no CA. A PEM file cannot say that a root is partly distrusted, so those are left out.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
