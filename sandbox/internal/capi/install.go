package capi

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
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

// Install applies Cluster API's CRDs and webhook configurations, and the
// cloud's CRDs. The webhooks are to be served at webhookURL.
func Install(ctx context.Context, c client.Client, webhookURL string, ca []byte) error {
	crds, err := upstreamCRDs(webhookURL, ca)
	if err != nil {
		return err
	}
	crds = append(crds, cloud.CRDs()...)
	for _, crd := range crds {
		if err := kube.Apply(ctx, c, crd); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		if err := kube.Await(ctx, crd.Name, func(ctx context.Context) error {
			if apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
				return nil
			}
			return errors.Join(errors.New("not established"), c.Get(ctx, client.ObjectKeyFromObject(crd), crd))
		}); err != nil {
			return err
		}
	}
	return installWebhooks(ctx, c, webhookURL, ca)
}

func upstreamCRDs(webhookURL string, ca []byte) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	files, err := fs.Glob(upstream, "upstream/"+clusterv1.GroupVersion.Group+"_*.yaml")
	if err != nil {
		return nil, err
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

func installWebhooks(ctx context.Context, c client.Client, webhookURL string, ca []byte) error {
	data, err := upstream.ReadFile("upstream/manifests.yaml")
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
	return kube.Apply(ctx, c, &mutating, &validating)
}
