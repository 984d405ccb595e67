package main

import (
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

type krewPlugin struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	Homepage         string         `json:"homepage"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Caveats          string         `json:"caveats"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

func (r *release) krewManifest(archives map[string][]byte) ([]byte, error) {
	spec := krewSpec{
		Version: r.version, Homepage: homepage, ShortDescription: summary,
		Description: "Drains and deletes the named machines of a Cluster API, Rancher or Gardener pool,\nand shrinks the pool by exactly that number.\n",
		Caveats:     "`kubectl nodeshed plan NODE` works at once. To remove nodes, the management\ncluster needs the operator: see `kubectl nodeshed install --help`.\n",
	}
	for _, p := range r.platforms {
		name := r.archiveName(p)
		spec.Platforms = append(spec.Platforms, krewPlatform{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": p.os, "arch": p.arch}},
			URI:      r.url + "/" + name, SHA256: fmt.Sprintf("%x", sha256.Sum256(archives[name])), Bin: p.binaryName(),
		})
	}
	return yaml.Marshal(krewPlugin{metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"}, metav1.ObjectMeta{Name: "nodeshed"}, spec})
}
