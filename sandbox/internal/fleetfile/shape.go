package fleetfile

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

var (
	// The decoder would read 2.5 as 2, and 010 as 8.
	wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)$`)
	bareNumber  = regexp.MustCompile(`^\d+(\.\d+)?$`)
)

// shape checks that a value fits the type that it is to be decoded into, and says so in the file's terms.
func (c *checker) shape(at place, t reflect.Type) {
	n := at.node
	switch {
	case n.Kind == yaml.AliasNode, n.ShortTag() == "!!null":
	case t.Kind() == reflect.Pointer:
		c.shape(at, t.Elem())
	case t.Kind() == reflect.Struct && n.Kind == yaml.MappingNode:
		c.fields(at, t)
	case t.Kind() == reflect.Struct:
		c.fail(at, "give fields, each as `field: value`")
	case t.Kind() == reflect.Slice && n.Kind == yaml.SequenceNode:
		for _, entry := range n.Content {
			if entry.ShortTag() == "!!null" {
				c.fail(place{at.label, entry}, "an entry is empty")
			}
			c.shape(place{at.label, entry}, t.Elem())
		}
	case t.Kind() == reflect.Slice:
		c.fail(at, "give a list, as in [a, b]")
	case t.Kind() == reflect.Map && n.Kind == yaml.MappingNode:
		for _, keyOrValue := range n.Content {
			c.shape(place{at.label, keyOrValue}, t.Elem())
		}
	case t.Kind() == reflect.Map:
		c.fail(at, "give entries, as in {key: value}")
	case n.Kind != yaml.ScalarNode:
		c.fail(at, "give a single value")
	default:
		c.scalar(at, t)
	}
}

func (c *checker) scalar(at place, t reflect.Type) {
	value, fits := at.node.Value, at.node.Decode(reflect.New(t).Interface()) == nil
	switch duration := t == reflect.TypeFor[time.Duration](); {
	case duration && !fits && bareNumber.MatchString(value):
		c.fail(at, fmt.Sprintf("give a unit, as in %ss or %[1]sm", value))
	case duration && !fits:
		c.fail(at, fmt.Sprintf("%q is not a duration such as 90s, 5m or 1h30m", value))
	case t.Kind() == reflect.Bool && !fits:
		c.fail(at, fmt.Sprintf("%q is not true or false, without quotes", value))
	case (t.Kind() == reflect.Int || t.Kind() == reflect.Int32) && (!fits || !wholeNumber.MatchString(value)):
		c.fail(at, fmt.Sprintf("%q is not a whole number such as 3, without quotes", value))
	}
}

func (c *checker) fields(at place, t reflect.Type) {
	known := fieldsOf(t)
	for pair := range slices.Chunk(at.node.Content, 2) {
		key := pair[0].Value
		if field, ok := known[key]; ok {
			c.shape(place{key, pair[1]}, field)
		} else if pair[0].ShortTag() != "!!merge" {
			c.fail(place{fmt.Sprintf("field %s", key), pair[0]}, "it is none of "+strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name := f.Tag.Get("yaml"); name == ",inline" {
			maps.Copy(fields, fieldsOf(f.Type))
		} else {
			fields[name] = f.Type
		}
	}
	return fields
}
