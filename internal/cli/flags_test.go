package cli

import (
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
)

func changePolicy(spec *v1.PoolPolicySpec, args ...string) error {
	var change policyChange
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	change.bind(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	return change.apply(spec, &fleet.Pool{Name: "web"})
}

func TestUnsetTakesOutOneSetting(t *testing.T) {
	values := map[string]string{"bool": "false", "duration": "5m", "int": "3", "string": "proceed", "guard": "downtime", "name": "rook", "amount": "10%", "window": "22:00-04:00", "names": "delete-pool"}
	var all []string
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(policyChange).bind(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "unset" {
			all = append(all, "--"+f.Name+"="+values[f.Value.Type()])
		}
	})
	for i, arg := range all {
		name, _, _ := strings.Cut(arg[2:], "=")
		var got, want v1.PoolPolicySpec
		for _, err := range []error{changePolicy(&got, all...), changePolicy(&got, "--unset", name), changePolicy(&want, slices.Delete(slices.Clone(all), i, i+1)...)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("--unset %s leaves %+v, want %+v", name, got, want)
		}
	}
}

func TestAnAutoscaledPoolKeepsItsMaximum(t *testing.T) {
	spec := v1.PoolPolicySpec{Autoscale: new(true), MaxSize: new(int32(5))}
	if err := changePolicy(spec.DeepCopy(), "--unset", "max"); err == nil || !strings.Contains(err.Error(), "no maximum size") {
		t.Errorf("got %v", err)
	}
	if err := changePolicy(&spec, "--unset", "max,autoscale"); err != nil {
		t.Error(err)
	}
}

// Whatever is accepted is valid in the API, and what overrides a budget or a guard was asked for by name.
func FuzzFlags(f *testing.F) {
	for _, seed := range []string{"--drain=no|--surge", "--on-timeout|PROCEED|--drain-timeout|1h 30m", "--allow|capacity, Single-Etcd|--allow=capacity",
		"--allow=quorum", "--disable-eviction=0", "--by|-2", "--by=0x10", "--by=4294967295", "--grace-period=5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var spec v1.NodeRemovalSpec
		var by *int32
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SetOutput(io.Discard)
		drainFlags(flags, &spec.Drain)
		allowFlag(flags, &spec.Allow)
		countFlag(flags, &by, -input.HighestCount, "by", "")
		if flags.Parse(strings.Split(line, "|")) != nil {
			return
		}
		typed := func(word string) bool {
			return strings.Contains(strings.ToUpper(strings.ToLower(line)), strings.ToUpper(word))
		}
		for i, guard := range spec.Allow {
			if !slices.Contains(v1.WaivableGuards(), guard) || slices.Index(spec.Allow, guard) != i || !typed(string(guard)) {
				t.Errorf("%q waives %v", line, spec.Allow)
			}
		}
		d := spec.Drain
		if !slices.Contains([]v1.OnTimeout{"", v1.OnTimeoutCancel, v1.OnTimeoutDeletePods, v1.OnTimeoutProceed}, d.OnTimeout) || !typed(string(d.OnTimeout)) {
			t.Errorf("%q gives %q", line, d.OnTimeout)
		}
		if d.Enabled != nil && !*d.Enabled && !typed("--drain=") || d.DisableEviction != nil && !typed("--disable-eviction") {
			t.Errorf("%q overrides budgets", line)
		}
		if by != nil {
			if size := max(*by, -*by); size > input.HighestCount || !typed(strconv.Itoa(int(size))) {
				t.Errorf("%q scales by %d", line, *by)
			}
		}
	})
}
