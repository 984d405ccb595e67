// Package install puts nodeshed's CRDs on a management cluster.
package install

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

//go:embed crds/*.yaml
var files embed.FS

// ErrMissing means that the management cluster lacks nodeshed's CRDs.
var ErrMissing = errors.New("nodeshed's CRDs are not installed; run `nodeshed install --crds-only`")

// Explain turns the error from listing or creating one of nodeshed's kinds into ErrMissing, where it means that.
func Explain(err error) error {
	if apierrors.IsNotFound(err) {
		return ErrMissing
	}
	return err
}

// Manifests returns the CRDs as YAML documents.
func Manifests() ([][]byte, error) {
	names, err := fs.Glob(files, "crds/*.yaml")
	manifests := make([][]byte, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		manifests[i], err = files.ReadFile(names[i])
	}
	return manifests, err
}

// CRDs installs or upgrades the CRDs, waits until they are served, and returns their names.
func CRDs(ctx context.Context, c client.Client) ([]string, error) {
	manifests, err := Manifests()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, manifest := range manifests {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(manifest, crd); err != nil {
			return nil, err
		}
		name := crd.Name
		if err := c.Patch(ctx, crd, client.RawPatch(types.ApplyPatchType, manifest), client.FieldOwner("nodeshed"), client.ForceOwnership); err != nil {
			return nil, fmt.Errorf("installing %s: %w", name, err)
		}
		if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			err := c.Get(ctx, client.ObjectKey{Name: name}, crd)
			return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established), err
		}); err != nil {
			return nil, fmt.Errorf("waiting for %s to be served: %w", name, err)
		}
		names = append(names, name)
	}
	return names, nil
}
