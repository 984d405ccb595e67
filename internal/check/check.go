// Package check evaluates a PoolPolicy's checks: CEL expressions over objects of a workload cluster.
package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

const (
	// costLimit bounds one object's evaluation, in CEL's own units. It is the API server's limit for one rule.
	costLimit = 1_000_000

	defaultHoldFor = 5 * time.Second
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.Variable("object", cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(), ext.Sets())
})

// compiled is a check that can be run.
type compiled struct {
	v1.Check
	version  schema.GroupVersion
	selector labels.Selector
	program  cel.Program
}

// Validate returns what is wrong with some checks. Its error starts with the field at fault, as in checks[0].expression.
func Validate(checks []v1.Check) error {
	for i, c := range checks {
		if _, err := compile(c); err != nil {
			return fmt.Errorf("checks[%d].%w", i, err)
		}
	}
	return nil
}

func compile(check v1.Check) (c compiled, err error) {
	c.Check, c.selector = check, labels.Everything()
	if c.version, err = schema.ParseGroupVersion(check.APIVersion); err != nil || c.version.Version == "" {
		return c, fmt.Errorf("apiVersion: %q is not a group and a version, such as longhorn.io/v1beta2", check.APIVersion)
	}
	if c.version.Group == "" && strings.EqualFold(strings.TrimSuffix(strings.ToLower(check.Kind), "s"), "secret") {
		return c, errors.New("kind: a check may not read Secrets")
	}
	if check.Selector != nil {
		if c.selector, err = metav1.LabelSelectorAsSelector(check.Selector); err != nil {
			return c, fmt.Errorf("selector: %w", err)
		}
	}
	if c.program, err = program(check.Expression); err != nil {
		return c, fmt.Errorf("expression: %w", err)
	}
	return c, nil
}

func program(expression string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if result := ast.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("it gives a %s, and must give true or false", result)
	}
	return env.Program(ast, cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100))
}

// errFalse is an object's plain failure.
var errFalse = errors.New("it is false")

func (c compiled) evaluate(ctx context.Context, object *unstructured.Unstructured) error {
	result, _, err := c.program.ContextEval(ctx, map[string]any{"object": object.Object})
	if err != nil {
		return err
	}
	switch holds, ok := result.Value().(bool); {
	case !ok:
		return fmt.Errorf("it gives a %s, and must give true or false", result.Type().TypeName())
	case !holds:
		return errFalse
	}
	return nil
}

// HoldFor returns how long some checks must keep passing.
func HoldFor(checks []v1.Check) (longest time.Duration) {
	for _, c := range checks {
		if c.HoldFor == nil {
			longest = max(longest, defaultHoldFor)
		} else {
			longest = max(longest, c.HoldFor.Duration)
		}
	}
	return longest
}
