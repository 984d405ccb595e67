package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// gardenerAccessLabel has Gardener give a namespace the network policies that lead to its shoots.
const gardenerAccessLabel = "networking.gardener.cloud/access-target-apiserver"

// Install applies the manifests of some options, takes off what those no longer have, and tells of each object that it has written.
func (c Cluster) Install(ctx context.Context, o Options, manifests []Manifest, first bool, installed func(Manifest)) error {
	if first {
		if err := c.checkAlone(ctx, o.Namespace); err != nil {
			return err
		}
	}
	if o.AutoscalerCluster != "" {
		if err := c.checkProviderSecret(ctx, o.Namespace); err != nil {
			return err
		}
	}
	if err := c.Apply(ctx, manifests, installed); err != nil {
		return err
	}
	return c.deleteUnwanted(ctx, o)
}

// deleteUnwanted takes off what an option that is now off has made.
func (c Cluster) deleteUnwanted(ctx context.Context, o Options) error {
	all, err := Everything(o.Namespace)
	for _, m := range all {
		unwanted := (m.Kind() == kindService && o.AutoscalerCluster == "") || (m.head.Name == ownNodesName && !o.OwnNodes)
		if !unwanted {
			continue
		}
		foreign, err := c.Foreign(ctx, m)
		if err == nil && !foreign {
			err = client.IgnoreNotFound(c.Delete(ctx, m.Object()))
		}
		if err != nil {
			return err
		}
	}
	return err
}

// checkProviderSecret spares a rollout of pods that could never start.
func (c Cluster) checkProviderSecret(ctx context.Context, namespace string) error {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ProviderSecret}, &secret); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("looking for the provider's certificates: %w", err)
	}
	for _, key := range []string{"tls.crt", "tls.key", "ca.crt"} {
		if len(secret.Data[key]) == 0 {
			return fmt.Errorf("the autoscaler provider needs the Secret %s/%s with tls.crt, tls.key and ca.crt; create it first", namespace, ProviderSecret)
		}
	}
	return nil
}

// Apply writes manifests by server-side apply, so fields that others have added stay.
// It rehearses them all first: one that would be rejected leaves the cluster as it was.
func (c Cluster) Apply(ctx context.Context, manifests []Manifest, installed func(Manifest)) error {
	for _, m := range manifests {
		switch foreign, err := c.Foreign(ctx, m); {
		case err != nil:
			return fmt.Errorf("installing %s: %w; nothing was changed", m, err)
		case foreign:
			return fmt.Errorf("%s exists without the label %s=%s, so it is someone else's; nothing was changed", m, nameLabel, Name)
		}
		// What is not found is a namespace or a role that an earlier manifest would have made.
		if _, err := c.apply(ctx, m, client.DryRunAll); meta.IsNoMatchError(err) {
			return fmt.Errorf("the management cluster has no %s, which needs Kubernetes 1.30 or later; nothing was changed", m.Kind())
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
	}
	for _, m := range manifests {
		wrote, err := c.apply(ctx, m)
		if err == nil && m.Kind() == kindCRD {
			err = c.awaitServed(ctx, m)
		}
		if err == nil && m.Kind() == kindStampsBinding {
			err = c.awaitStamps(ctx)
		}
		if err != nil {
			return err
		}
		if wrote {
			installed(m)
		}
	}
	return nil
}

func (c Cluster) apply(ctx context.Context, m Manifest, opts ...client.PatchOption) (wrote bool, err error) {
	obj := m.Object()
	// A namespace that exists may hold others' pods, so its Pod Security level is left alone.
	if m.Kind() == kindNamespace {
		err = c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	}
	access := m.head.Labels[gardenerAccessLabel]
	whole := m.Kind() != kindNamespace || apierrors.IsNotFound(err)
	relabel := err == nil && access != "" && obj.Labels[gardenerAccessLabel] != access
	wrote = whole || relabel
	if whole {
		err = c.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, m.YAML), append(opts, client.FieldOwner("nodeshed"), client.ForceOwnership)...)
	} else if relabel {
		before := obj.DeepCopy()
		metav1.SetMetaDataLabel(&obj.ObjectMeta, gardenerAccessLabel, access)
		err = c.Patch(ctx, obj, client.MergeFrom(before), opts...)
	}
	if err == nil && obj.DeletionTimestamp != nil {
		err = errors.New("it is being deleted; wait until it is gone, or finish with `nodeshed uninstall`")
	}
	if err != nil {
		return false, fmt.Errorf("installing %s: %w", m, err)
	}
	return wrote, nil
}

func (c Cluster) awaitServed(ctx context.Context, m Manifest) error {
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var crd apiextensionsv1.CustomResourceDefinition
		err := c.Get(ctx, client.ObjectKeyFromObject(m.Object()), &crd)
		return apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established), err
	}); err != nil {
		return fmt.Errorf("waiting for %s to be served: %w", m, err)
	}
	return nil
}
