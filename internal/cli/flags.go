package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

// parsed is a flag that hands its text to a function.
type parsed struct {
	kind string
	set  func(string) error
}

func (p parsed) Set(s string) error { return p.set(strings.TrimSpace(s)) }
func (p parsed) String() string     { return "" }
func (p parsed) Type() string       { return p.kind }

// optional is a flag whose field is nil unless it is given.
func optional[T any](kind string, into **T, parse func(string) (T, error)) parsed {
	return parsed{kind, func(s string) error {
		value, err := parse(s)
		*into = &value
		return err
	}}
}

func durationFlag(flags *pflag.FlagSet, into **metav1.Duration, name, help string) {
	flags.Var(optional("duration", into, input.ParseDuration), name, help)
}

func boolFlag(flags *pflag.FlagSet, into **bool, name, help string) {
	flags.VarPF(optional("bool", into, input.ParseBool), name, "", help).NoOptDefVal = "true"
}

func countFlag(flags *pflag.FlagSet, into **int32, lowest int32, name, help string) {
	flags.Var(optional("int", into, input.CountFrom(lowest)), name, help)
}

func choiceFlag[T ~string](into *T, choices ...T) parsed {
	return parsed{"string", func(s string) (err error) {
		*into, err = input.ParseChoice(s, choices...)
		return err
	}}
}

func drainFlags(flags *pflag.FlagSet, d *v1.DrainSettings) {
	boolFlag(flags, &d.Enabled, "drain", "Drain before deleting; --drain=false takes the pods down with the machine")
	durationFlag(flags, &d.Timeout, "drain-timeout", "How long each machine may drain; 0s for no limit")
	flags.Var(parsed{"string", func(s string) (err error) {
		d.OnTimeout, err = input.ParseOnTimeout(s)
		return err
	}}, "on-timeout", "What follows the timeout: cancel (the default), delete-pods or proceed")
	boolFlag(flags, &d.DisableEviction, "disable-eviction", "Delete pods past their budgets")
	durationFlag(flags, &d.GracePeriod, "grace-period", "The time that pods get to stop, in place of their own")
	boolFlag(flags, &d.WaitForVolumes, "wait-for-volumes", "Wait for volumes to detach (the default)")
	durationFlag(flags, &d.VolumeTimeout, "volume-timeout", "How long to wait for volumes; 0s for no limit")
	boolFlag(flags, &d.Surge, "surge", "Add a replica first where a Deployment would go down, or its budget can never allow an eviction")
	boolFlag(flags, &d.WaitForJobs, "wait-for-jobs", "Let the pods of Jobs finish, up to the drain timeout")
	boolFlag(flags, &d.WaitForDoNotDisrupt, "wait-for-do-not-disrupt", "Wait for pods marked do-not-disrupt or safe-to-evict=false, up to the drain timeout")
	boolFlag(flags, &d.ExcludeFromLoadBalancers, "exclude-from-load-balancers", "Take each node out of external load balancers at its turn (the default)")
	durationFlag(flags, &d.LoadBalancerWait, "load-balancer-wait", "How long to give load balancers before the first eviction")
}

func allowFlag(flags *pflag.FlagSet, into *[]v1.Guard) {
	flags.Var(parsed{"guard", func(s string) (err error) {
		*into, err = input.Waive(*into, strings.Split(s, ",")...)
		return err
	}}, "allow", "Waive a guard: "+text.Join(v1.WaivableGuards()))
}

func protectFlag(flags *pflag.FlagSet, into *[]v1.Protection) {
	flags.Var(parsed{"guard", func(s string) (err error) {
		*into, err = input.Protect(*into, strings.Split(s, ",")...)
		return err
	}}, "protect", "Refuse what would otherwise be a warning: downtime, local-data")
}

func windowFlag(flags *pflag.FlagSet, into *v1.Windows, help string) {
	flags.Var(parsed{"window", func(s string) error {
		w, err := window.Parse(s)
		if !slices.ContainsFunc(*into, func(have v1.Window) bool { return equality.Semantic.DeepEqual(have, w) }) {
			*into = append(*into, w)
		}
		return err
	}}, "window", help+", as in 'Sat,Sun 22:00-04:00 Europe/Berlin'; it can be repeated")
}

func limitFlags(flags *pflag.FlagSet, pace *v1.Pace) {
	flags.Var(optional("amount", &pace.MaxSurge, input.ParseLimit), "max-surge", "How many machines, or what percentage, a rotation may add to a pool (default 1); 0 deletes first")
	flags.Var(optional("amount", &pace.MaxUnavailable, input.ParseLimit), "max-unavailable", "How many of a pool's machines, or what percentage, may be down in a rotation (default 0)")
}
