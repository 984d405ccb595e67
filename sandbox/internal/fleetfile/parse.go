package fleetfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Management is the name of the management cluster, which no other may take.
const Management = "management"

const maxReplicas = 10_000

// Parse reads a fleet file, fills in its defaults and reports every mistake in it.
func Parse(data []byte) (*Fleet, error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	var c checker
	file := place{"the file", root}
	if c.shape(file, reflect.TypeFor[Fleet]()); len(c.errs) > 0 {
		return nil, errors.Join(c.errs...)
	}
	// Only a decoder can refuse the unknown fields that an alias brings.
	dec := yaml.NewDecoder(bytes.NewReader(data))
	dec.KnownFields(true)
	var f Fleet
	if err := dec.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if c.fleet(file, &f); len(c.errs) > 0 {
		return nil, errors.Join(c.errs...)
	}
	return &f, nil
}

// document returns the file's only document. A second would be ignored, and its clusters never start.
func document(data []byte) (*yaml.Node, error) {
	root := &yaml.Node{}
	for dec, first := yaml.NewDecoder(bytes.NewReader(data)), true; ; first = false {
		var doc yaml.Node
		switch err := dec.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, located(err, data)
		case first:
			root = doc.Content[0]
		case doc.Content[0].ShortTag() != "!!null":
			return nil, fmt.Errorf("line %d: a second document starts; list all clusters in the first", doc.Line)
		}
	}
}

// located adds the line to a syntax error in the first, for which the library gives none.
func located(err error, data []byte) error {
	first, _, _ := bytes.Cut(data, []byte("\n"))
	if alone := yaml.Unmarshal(first, &yaml.Node{}); alone != nil && alone.Error() == err.Error() && !strings.Contains(err.Error(), "line ") {
		return fmt.Errorf("line 1: %w", err)
	}
	return err
}

func (c *checker) fleet(file place, f *Fleet) {
	if len(f.Clusters) == 0 {
		c.fail(file, "list at least one cluster")
	}
	clusters, pools := sets.New[string](), sets.New[string]()
	for i := range f.Clusters {
		cl := &f.Clusters[i]
		at := file.item("clusters", i, fmt.Sprintf("cluster %q", cl.Name))
		c.name(at, "name", cl.Name)
		c.once(at, clusters, cl.Name)
		if cl.Name == Management {
			c.fail(at.field("name"), "that name belongs to the management cluster")
		}
		c.platform(at, cl)
		c.namespace(at, cl)
		for j := range cl.Pools {
			p := &cl.Pools[j]
			at := at.item("pools", j, fmt.Sprintf("%s, pool %q", at.label, p.Name))
			c.pool(at, p)
			c.poolOnPlatform(at, *cl, p)
			// Only plain Cluster API names an object after the pool alone.
			if cl.Kind == ClusterAPI {
				c.once(place{fmt.Sprintf("pool %q in namespace %q", p.Name, cl.Namespace), at.node}, pools, cl.Namespace+"/"+p.Name)
			} else {
				c.once(at, pools, cl.Namespace+"/"+cl.Name+"/"+p.Name)
			}
		}
		c.workloads(at, cl.Workloads)
	}
}

type checker struct{ errs []error }

func (c *checker) fail(at place, problem string) {
	c.errs = append(c.errs, fmt.Errorf("%s: %s", at, problem))
}

func (c *checker) pool(at place, p *Pool) {
	c.name(at, "name", p.Name)
	c.choice(at, "kind", &p.Kind, MachineDeployment, MachineSet, MachinePool)
	c.choice(at, "strategy", &p.Strategy, "RollingUpdate", "OnDelete")
	c.replicas(at, p.Replicas)
	c.quantity(at, "cpu", &p.VM.CPU, "8")
	c.quantity(at, "memory", &p.VM.Memory, "32Gi")
	c.notNegative(at, "bootTime", p.VM.BootTime < 0)
	c.notNegative(at, "shutdownTime", p.VM.ShutdownTime < 0)
}

func (c *checker) notNegative(at place, field string, negative bool) {
	if negative {
		c.fail(at.field(field), field+" may not be negative")
	}
}

func (c *checker) name(at place, field, value string) {
	if len(validation.IsDNS1123Label(value)) > 0 {
		c.fail(at.field(field), fmt.Sprintf("%s %q must be 1 to 63 lower-case letters, digits and dashes", field, value))
	}
}

func (c *checker) once(at place, seen sets.Set[string], key string) {
	if seen.Has(key) {
		c.fail(at, "listed twice")
	}
	seen.Insert(key)
}

// choice accepts any letter case, and takes the first choice as the default.
func (c *checker) choice(at place, field string, value *string, choices ...string) {
	for _, choice := range choices {
		if *value == "" || strings.EqualFold(*value, choice) {
			*value = choice
			return
		}
	}
	c.fail(at.field(field), fmt.Sprintf("%s %q is none of %s", field, *value, strings.Join(choices, ", ")))
}

func (c *checker) replicas(at place, n int32) {
	if n < 0 || n > maxReplicas {
		c.fail(at.field("replicas"), fmt.Sprintf("replicas must be between 0 and %d", maxReplicas))
	}
}

func (c *checker) quantity(at place, field string, value *string, fallback string) {
	*value = cmp.Or(*value, fallback)
	if q, err := resource.ParseQuantity(*value); err != nil || q.Sign() < 0 {
		c.fail(at.field(field), fmt.Sprintf("%s %q is not a quantity such as %s", field, *value, fallback))
	}
}
