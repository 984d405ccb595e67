// Package platform has what the platforms' deletion protocols share. Each platform is a
// folder beneath it, and implements fleet.Platform.
package platform

import (
	"context"
	"path"
	"reflect"
	"runtime"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Step is one step of a protocol, and is safe to repeat. It does its write if that is still to do, and says what it waits for.
type Step func(context.Context) (fleet.Wait, error)

// Run runs the steps in order, until one waits or fails. A step's writes are logged under its name.
func Run(ctx context.Context, steps ...Step) (fleet.Wait, error) {
	for _, step := range steps {
		logger := log.FromContext(ctx).WithValues("step", step.name())
		wait, err := step(log.IntoContext(ctx, logger))
		if wait.Waiting() {
			logger.V(1).Info("The commit waits", "for", wait.For)
		}
		if err != nil || wait.Waiting() {
			return wait, err
		}
	}
	return fleet.Wait{}, nil
}

// name is that of the method. The runtime calls a method value "pkg.(*T).name-fm".
func (s Step) name() string {
	full := runtime.FuncForPC(reflect.ValueOf(s).Pointer()).Name()
	return strings.TrimSuffix(strings.TrimPrefix(path.Ext(full), "."), "-fm")
}
