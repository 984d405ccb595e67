package gardener

import (
	"context"
	"encoding/json"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloudapi"
)

// cloudDriver is MCM's provider for the sandbox's cloud.
type cloudDriver struct{}

func (cloudDriver) CreateMachine(ctx context.Context, req *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	o := cloudapi.Order{Verb: cloudapi.Launch, Machine: req.Machine.Name}
	if err := json.Unmarshal(req.MachineClass.ProviderSpec.Raw, &o.Spec); err != nil {
		return nil, status.Error(codes.InvalidArgument, "reading providerSpec: "+err.Error())
	}
	o.Labels = map[string]string{workerPoolLabel: o.Spec.Pool}
	a, err := send(ctx, req.Secret, o)
	return &driver.CreateMachineResponse{ProviderID: a.VM.ProviderID, NodeName: a.VM.Hostname}, err
}

// InitializeMachine boots the VM. If its Node were there when CreateMachine
// returns, MCM would take it for a stale one and destroy the VM.
func (cloudDriver) InitializeMachine(ctx context.Context, req *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	a, err := send(ctx, req.Secret, cloudapi.Order{Verb: cloudapi.Boot, Machine: req.Machine.Name})
	return &driver.InitializeMachineResponse{ProviderID: a.VM.ProviderID, NodeName: a.VM.Hostname}, err
}

func (cloudDriver) GetMachineStatus(ctx context.Context, req *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	a, err := send(ctx, req.Secret, cloudapi.Order{Verb: cloudapi.Describe, Machine: req.Machine.Name})
	if err == nil && !a.VM.Started {
		err = status.Error(codes.Uninitialized, "the VM has not been started")
	}
	return &driver.GetMachineStatusResponse{ProviderID: a.VM.ProviderID, NodeName: a.VM.Hostname}, err
}

func (cloudDriver) DeleteMachine(ctx context.Context, req *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	_, err := send(ctx, req.Secret, cloudapi.Order{Verb: cloudapi.Terminate, Machine: req.Machine.Name})
	return &driver.DeleteMachineResponse{}, err
}

func (cloudDriver) ListMachines(ctx context.Context, req *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	a, err := send(ctx, req.Secret, cloudapi.Order{Verb: cloudapi.List})
	machines := map[string]string{}
	for _, vm := range a.VMs {
		machines[vm.ProviderID] = vm.Machine
	}
	return &driver.ListMachinesResponse{MachineList: machines}, err
}

func (cloudDriver) GetVolumeIDs(_ context.Context, req *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	var ids []string
	for _, volume := range req.PVSpecs {
		if volume != nil && volume.CSI != nil {
			ids = append(ids, volume.CSI.VolumeHandle)
		}
	}
	return &driver.GetVolumeIDsResponse{VolumeIDs: ids}, nil
}
