package capi

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

//go:embed all:upstream
var upstream embed.FS

// CheckBuild fails on a binary that was built without Cluster API's manifests.
func CheckBuild() error {
	if _, err := upstream.ReadFile("upstream/manifests.yaml"); err != nil {
		return errors.New("this binary lacks Cluster API's manifests; build it with `make sandbox`")
	}
	return nil
}

// Provider is one of upstream's managers, as far as its manifests go.
type Provider struct {
	name, webhooks string
	groups         []string
}

// The providers whose manifests the binary holds.
var (
	Core                = Provider{"core", "manifests.yaml", []string{"cluster.x-k8s.io", "runtime.cluster.x-k8s.io"}}
	KubeadmControlPlane = Provider{"kubeadm-control-plane", "control-plane-webhooks.yaml", []string{"controlplane.cluster.x-k8s.io"}}
	KubeadmBootstrap    = Provider{"kubeadm-bootstrap", "bootstrap-webhooks.yaml", []string{"bootstrap.cluster.x-k8s.io"}}
)

// Install applies the provider's CRDs and webhook configurations. The webhooks are to be served at webhookURL.
func (p Provider) Install(ctx context.Context, c client.Client, webhookURL string, ca []byte, olderVersions bool) error {
	crds, err := p.crds(webhookURL, ca)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return !v.Storage && !olderVersions
		})
		ownStatusWhole(crd)
	}
	if err := kube.Define(ctx, c, crds...); err != nil {
		return err
	}
	return p.installWebhooks(ctx, c, webhookURL, ca)
}

func (p Provider) crds(webhookURL string, ca []byte) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	var files []string
	for _, group := range p.groups {
		found, err := fs.Glob(upstream, "upstream/"+group+"_*.yaml")
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, file := range files {
		data, err := upstream.ReadFile(file)
		if err != nil {
			return nil, err
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		// Upstream's kustomization adds the first label, and names the webhook configurations. clusterctl adds the second.
		crd.Labels = map[string]string{clusterv1.GroupVersion.String(): clusterv1.GroupVersion.Version, clusterctlv1.ClusterctlLabel: ""}
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new(webhookURL + "/convert"), CABundle: ca},
			},
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

func (p Provider) installWebhooks(ctx context.Context, c client.Client, webhookURL string, ca []byte) error {
	data, err := upstream.ReadFile("upstream/" + p.webhooks)
	if err != nil {
		return err
	}
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	dec := yaml.NewYAMLToJSONDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("---\n"))))
	if err := errors.Join(dec.Decode(&mutating), dec.Decode(&validating)); err != nil {
		return fmt.Errorf("reading Cluster API's webhook configurations: %w", err)
	}
	local := func(cfg *admissionv1.WebhookClientConfig) {
		*cfg = admissionv1.WebhookClientConfig{URL: new(webhookURL + *cfg.Service.Path), CABundle: ca}
	}
	for i := range mutating.Webhooks {
		local(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		local(&validating.Webhooks[i].ClientConfig)
	}
	mutating.Name, validating.Name = p.name, p.name
	return kube.Apply(ctx, c, &mutating, &validating)
}
