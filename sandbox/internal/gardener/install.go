package gardener

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	machinev1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

//go:embed all:upstream worker-crd.yaml
var manifests embed.FS

// AddToScheme registers MCM's kinds and the Worker.
func AddToScheme(s *runtime.Scheme) {
	utilruntime.Must(machinev1.AddToScheme(s))
	kube.Register[Worker](s, workerKind)
}

// Install applies MCM's CRDs and the Worker's.
func Install(ctx context.Context, c client.Client) error {
	files, err := fs.Glob(manifests, "upstream/*.yaml")
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return errors.New("this binary lacks machine-controller-manager's CRDs; build it with `make sandbox`")
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, file := range append(files, "worker-crd.yaml") {
		data, err := manifests.ReadFile(file)
		if err != nil {
			return err
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return fmt.Errorf("reading %s: %w", file, err)
		}
		crds = append(crds, crd)
	}
	return kube.Define(ctx, c, crds...)
}
