package fleetfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// place is where a mistake is: its line, and the cluster, pool or workload around it.
type place struct {
	label string
	node  *yaml.Node
}

func (p place) String() string { return fmt.Sprintf("line %d: %s", max(p.node.Line, 1), p.label) }

// field narrows the place to the first of these fields that is written there.
func (p place) field(names ...string) place {
	for _, name := range names {
		for i := 0; p.node.Kind == yaml.MappingNode && i < len(p.node.Content); i += 2 {
			if p.node.Content[i].Value == name {
				return place{p.label, p.node.Content[i+1]}
			}
		}
	}
	return p
}

// item narrows the place to an entry of a list. One that comes by an alias has the alias's line.
func (p place) item(list string, i int, label string) place {
	node := p.field(list).node
	if node.Kind == yaml.SequenceNode && i < len(node.Content) {
		node = node.Content[i]
	}
	return place{label, node}
}
