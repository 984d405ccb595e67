package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// format is the value of -o.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
	formatWide format = "wide"
	formatName format = "name"
)

func (f *format) bind(cmd *cobra.Command, choices ...format) {
	cmd.Flags().VarP(choiceFlag(f, choices...), "output", "o", "Output format: "+text.Join(choices))
	_ = cmd.RegisterFlagCompletionFunc("output", completeChoices(choices...)) // fails only without the flag
}

func (f format) structured() bool { return f == formatJSON || f == formatYAML }

func encode[T any](a *app, f format, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	data = append(data, '\n')
	if err == nil && f == formatYAML {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = a.out.Write(data)
	}
	return err
}

// manifest returns a removal as kubectl would print it.
func manifest(r *v1.NodeRemoval) *v1.NodeRemoval {
	r = r.DeepCopy()
	r.SetGroupVersionKind(v1.GroupVersion.WithKind("NodeRemoval"))
	r.ManagedFields = nil
	return r
}
