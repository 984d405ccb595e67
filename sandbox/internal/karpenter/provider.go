package karpenter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloudapi"
)

// provider is Karpenter's cloud provider for the sandbox's cloud. Each node class is one instance type.
type provider struct {
	classes client.Reader
	cloud   cloudapi.Endpoint
}

func (p provider) classOf(ctx context.Context, ref *karpv1.NodeClassReference) (*SandboxNode, error) {
	class := &SandboxNode{}
	return class, p.classes.Get(ctx, client.ObjectKey{Name: ref.Name}, class)
}

func (p provider) Create(ctx context.Context, claim *karpv1.NodeClaim) (*karpv1.NodeClaim, error) {
	class, err := p.classOf(ctx, claim.Spec.NodeClassRef)
	if err != nil {
		return nil, err
	}
	capacity, err := class.Spec.Capacity()
	if err != nil {
		return nil, err
	}
	vm, allowed := class.Spec, scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...).Get(corev1.LabelTopologyZone)
	vm.Zones, vm.StartupTaint = slices.DeleteFunc(slices.Clone(vm.Zones), func(zone string) bool { return !allowed.Has(zone) }), karpv1.UnregisteredTaintKey

	_, err = p.cloud.Send(ctx, cloudapi.Order{Verb: cloudapi.Launch, Machine: claim.Name, Spec: vm})
	if errors.Is(err, cloud.ErrOutOfStock) {
		return nil, cloudprovider.NewInsufficientCapacityError(err)
	} else if err != nil {
		return nil, err
	}
	booted, err := p.cloud.Send(ctx, cloudapi.Order{Verb: cloudapi.Boot, Machine: claim.Name})
	created := claimOf(booted.VM)
	created.Labels = labelsOf(class)
	created.Labels[corev1.LabelTopologyZone] = booted.VM.Zone
	created.Status.Capacity, created.Status.Allocatable = capacity, capacity
	return created, err
}

func labelsOf(class *SandboxNode) map[string]string {
	return map[string]string{
		corev1.LabelInstanceTypeStable: class.Name, corev1.LabelArchStable: cloud.Architecture, corev1.LabelOSStable: string(corev1.Linux),
		karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand,
	}
}

func claimOf(vm cloud.Instance) *karpv1.NodeClaim {
	return &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: vm.Machine}, Status: karpv1.NodeClaimStatus{ProviderID: vm.ProviderID}}
}

// Delete returns once the VM is gone, which Karpenter is told as "not found".
func (p provider) Delete(ctx context.Context, claim *karpv1.NodeClaim) error {
	if _, err := p.cloud.Send(ctx, cloudapi.Order{Verb: cloudapi.Terminate, Machine: claim.Name}); err != nil && !errors.Is(err, cloud.ErrNoVM) {
		return err
	}
	return cloudprovider.NewNodeClaimNotFoundError(cloud.ErrNoVM)
}

func (p provider) Get(ctx context.Context, providerID string) (*karpv1.NodeClaim, error) {
	claims, err := p.List(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(claims, func(c *karpv1.NodeClaim) bool { return c.Status.ProviderID == providerID }); i >= 0 {
		return claims[i], nil
	}
	return nil, cloudprovider.NewNodeClaimNotFoundError(cloud.ErrNoVM)
}

func (p provider) List(ctx context.Context) (claims []*karpv1.NodeClaim, err error) {
	listed, err := p.cloud.Send(ctx, cloudapi.Order{Verb: cloudapi.List})
	for _, vm := range listed.VMs {
		claims = append(claims, claimOf(vm))
	}
	return claims, err
}

func (p provider) GetInstanceTypes(ctx context.Context, pool *karpv1.NodePool) ([]*cloudprovider.InstanceType, error) {
	class, err := p.classOf(ctx, pool.Spec.Template.Spec.NodeClassRef)
	if err != nil {
		return nil, fmt.Errorf("reading the class of NodePool %s: %w", pool.Name, err)
	}
	capacity, err := class.Spec.Capacity()
	size := &cloudprovider.InstanceType{Name: class.Name, Capacity: capacity, Overhead: &cloudprovider.InstanceTypeOverhead{},
		Requirements: scheduling.NewLabelRequirements(labelsOf(class))}
	zones := map[string]bool{}
	for i := range max(len(class.Spec.Zones), 1) {
		zone := class.Spec.Zone(i)
		zones[zone] = true
		size.Offerings = append(size.Offerings, &cloudprovider.Offering{Price: 1, Available: true,
			Requirements: scheduling.NewLabelRequirements(map[string]string{corev1.LabelTopologyZone: zone, karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand})})
	}
	size.Requirements.Add(scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, slices.Collect(maps.Keys(zones))...))
	return []*cloudprovider.InstanceType{size}, err
}

// IsDrifted has nothing to find: a changed VM is another class, which Karpenter notices by itself.
func (provider) IsDrifted(context.Context, *karpv1.NodeClaim) (cloudprovider.DriftReason, error) {
	return "", nil
}

func (provider) RepairPolicies() []cloudprovider.RepairPolicy { return nil }

func (provider) Name() string { return "sandbox" }

func (provider) GetSupportedNodeClasses() []status.Object { return []status.Object{&SandboxNode{}} }
