package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// parsed is a flag that hands its text to a function. Such flags leave their field nil unless given.
type parsed struct {
	kind string
	set  func(string) error
}

func (p parsed) Set(s string) error { return p.set(strings.TrimSpace(s)) }
func (p parsed) String() string     { return "" }
func (p parsed) Type() string       { return p.kind }

func durationFlag(flags *pflag.FlagSet, into **metav1.Duration, name, help string) {
	flags.Var(parsed{"duration", func(s string) error {
		d, err := text.ParseDuration(s)
		*into = &metav1.Duration{Duration: d}
		return err
	}}, name, help)
}

func boolFlag(flags *pflag.FlagSet, into **bool, name, help string) {
	flags.VarPF(parsed{"bool", func(s string) error {
		b, known := map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}[tidy(s)]
		if *into = &b; !known {
			return errors.New("give true or false")
		}
		return nil
	}}, name, "", help).NoOptDefVal = "true"
}

func countFlag(flags *pflag.FlagSet, into **int32, lowest int64, name, help string) {
	const highest = 100_000
	flags.Var(parsed{"int", func(s string) error {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil || n < lowest || n > highest {
			return fmt.Errorf("give a whole number from %d to %d", lowest, highest)
		}
		*into = new(int32(n))
		return nil
	}}, name, help)
}

func choiceFlag[T ~string](into *T, choices ...T) parsed {
	return parsed{"string", func(s string) error {
		i := slices.IndexFunc(choices, func(c T) bool { return strings.EqualFold(string(c), s) })
		if i < 0 {
			return fmt.Errorf("give one of %s", joinChoices(choices))
		}
		*into = choices[i]
		return nil
	}}
}

func joinChoices[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, c := range choices {
		words[i] = string(c)
	}
	return strings.Join(words, ", ")
}

func drainFlags(flags *pflag.FlagSet, d *v1.DrainSettings) {
	boolFlag(flags, &d.Enabled, "drain", "Drain before deleting; --drain=false takes the pods down with the machine")
	durationFlag(flags, &d.Timeout, "drain-timeout", "How long each machine may drain; 0s for no limit")
	flags.Var(choiceFlag(&d.OnTimeout, v1.OnTimeoutCancel, v1.OnTimeoutDeletePods, v1.OnTimeoutProceed),
		"on-timeout", "What follows the timeout: cancel (the default), delete-pods or proceed")
	boolFlag(flags, &d.DisableEviction, "disable-eviction", "Delete pods past their budgets")
	durationFlag(flags, &d.GracePeriod, "grace-period", "The time that pods get to stop, in place of their own")
	boolFlag(flags, &d.WaitForVolumes, "wait-for-volumes", "Wait for volumes to detach (the default)")
	durationFlag(flags, &d.VolumeTimeout, "volume-timeout", "How long to wait for volumes; 0s for no limit")
	boolFlag(flags, &d.Surge, "surge", "Add a replica where a Deployment's budget can never allow an eviction")
	durationFlag(flags, &d.LoadBalancerWait, "load-balancer-wait", "How long to give load balancers before the first eviction")
}

func allowFlag(flags *pflag.FlagSet, into *[]v1.Guard) {
	flags.Var(parsed{"guard", func(s string) error {
		for word := range strings.SplitSeq(s, ",") {
			guard := v1.Guard(tidy(word))
			if !slices.Contains(v1.WaivableGuards(), guard) {
				return fmt.Errorf("%q cannot be waived; these can: %s", word, joinChoices(v1.WaivableGuards()))
			}
			if !slices.Contains(*into, guard) {
				*into = append(*into, guard)
			}
		}
		return nil
	}}, "allow", "Waive a guard: "+joinChoices(v1.WaivableGuards()))
}
