package gardener

import (
	"time"

	manager "github.com/gardener/machine-controller-manager/cmd/machine-controller-manager/app"
	manageroptions "github.com/gardener/machine-controller-manager/cmd/machine-controller-manager/app/options"
	machines "github.com/gardener/machine-controller-manager/pkg/util/provider/app"
	machineoptions "github.com/gardener/machine-controller-manager/pkg/util/provider/app/options"
	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// The names of MCM's two processes.
const (
	Manager           = "machine-controller-manager"
	MachineController = "machine-controller"
)

// NewManagerCommand is the component that runs one cluster's MachineDeployments and MachineSets.
func NewManagerCommand() *cobra.Command {
	s := manageroptions.NewMCMServer()
	s.ConcurrentNodeSyncs = 50
	// A set that froze in a large scale-down thaws only at this check.
	s.SafetyOptions.MachineSafetyOvershootingPeriod.Duration = 5 * time.Second
	cmd := newComponent(Manager, &s.Address, &s.Port, func() error { return manager.Run(s) })
	s.AddFlags(cmd.Flags())
	return cmd
}

// NewMachineControllerCommand is the component that runs one cluster's Machines, over the sandbox's cloud.
func NewMachineControllerCommand() *cobra.Command {
	s := machineoptions.NewMCServer()
	// MCM annotates any Node older than this that is not its own, and strips its
	// finalizer. On a shared API server that would hit other clusters' nodes.
	// Machines carry the usual timeout in their spec instead.
	s.SafetyOptions.MachineCreationTimeout.Duration = 365 * 24 * time.Hour
	cmd := newComponent(MachineController, &s.Address, &s.Port, func() error { return machines.Run(s, cloudDriver{}) })
	s.AddFlags(cmd.Flags())
	return cmd
}

// newComponent moves the metrics server, which cannot be turned off, to loopback.
// It picks the port at the last moment, so that nobody else takes it first.
func newComponent(name string, address *string, port *int32, run func() error) *cobra.Command {
	return &cobra.Command{Use: name, RunE: func(*cobra.Command, []string) error {
		free, err := kube.FreePort()
		if err != nil {
			return err
		}
		*address, *port = "127.0.0.1", int32(free)
		return run()
	}}
}
