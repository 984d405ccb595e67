package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

func readCRDs(dir fs.FS) ([]apiextensionsv1.CustomResourceDefinition, error) {
	names, _ := fs.Glob(dir, "*.yaml")
	if len(names) == 0 {
		return nil, errors.New("found no CRDs; run it from the repository's root")
	}
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(names))
	for i, name := range names {
		data, err := fs.ReadFile(dir, name)
		if err == nil {
			err = yaml.UnmarshalStrict(data, &crds[i])
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
	}
	return crds, nil
}

func apiPage(crds []apiextensionsv1.CustomResourceDefinition) string {
	p := newPage("API reference", "the types in api/v1")
	p.block("[NodeRemoval](noderemoval.md), [NodeRotation](../tasks/rotate-a-pool.md), [PoolPolicy](../concepts/pool-policy.md) and [ClusterChange](../tasks/history.md) each have a page that explains them. A required field is required only where its parent is given. A duration has a unit, as in `90s`, `5m` or `1h30m`, and is at most `8760h`.")
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			kind, root := crd.Spec.Names.Kind, version.Schema.OpenAPIV3Schema
			p.block("## %s", kind)
			p.block("`apiVersion: %s/%s`. To kubectl it is `%s`.", crd.Spec.Group, version.Name,
				strings.Join(append([]string{crd.Spec.Names.Plural}, crd.Spec.Names.ShortNames...), "` or `"))
			p.block("%s", prose(root.Description))
			for _, part := range []string{"spec", "status"} {
				p.block("### %s %s", kind, part)
				p.table("Field | Type | Meaning", fieldRows("", root.Properties[part]))
				p.rules(root.Properties[part])
			}
		}
	}
	return p.String()
}

// rules lists the checks that span several fields.
func (p *page) rules(s schema) {
	var rules []string
	for _, rule := range s.XValidations {
		if field := strings.TrimPrefix(rule.FieldPath, "."); field != "" {
			rule.Message = code(field) + ": " + rule.Message
		}
		rules = append(rules, "- "+rule.Message)
	}
	if len(rules) > 0 {
		p.block("The API server also checks:\n\n%s", strings.Join(rules, "\n"))
	}
}

func fieldRows(prefix string, parent schema) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		field, path := parent.Properties[name], prefix+name
		entry := field
		if field.Items != nil {
			entry, path = *field.Items.Schema, path+"[]"
		}
		facts := []string{cmp.Or(standardType(entry), typeOf(entry))}
		if slices.Contains(parent.Required, name) {
			facts = append(facts, "required")
		}
		rows = append(rows, []string{code(path), strings.Join(append(facts, limits(field)...), ", "), prose(field.Description)})
		if standardType(entry) == "" {
			rows = append(rows, fieldRows(path+".", entry)...)
		}
	}
	return rows
}

// standardType names the types of Kubernetes itself, whose fields are not repeated here.
func standardType(s schema) string {
	has := func(field string) bool { return s.Properties[field].Type != "" }
	switch {
	case has("lastTransitionTime"):
		return "Condition"
	case has("matchExpressions"):
		return "LabelSelector"
	}
	return ""
}

func typeOf(s schema) string {
	switch {
	case len(s.Enum) > 0:
		var values []string
		for _, value := range s.Enum {
			values = append(values, literal(value))
		}
		return "one of " + strings.Join(values, " ")
	case slices.ContainsFunc(s.XValidations, func(r apiextensionsv1.ValidationRule) bool { return strings.Contains(r.Rule, "duration(self)") }):
		return "duration"
	case s.Format == "date-time":
		return "time"
	case s.AdditionalProperties != nil:
		return "map"
	}
	return s.Type
}

func limits(s schema) (facts []string) {
	if s.Default != nil {
		facts = append(facts, "default "+literal(*s.Default))
	}
	if s.Minimum != nil {
		facts = append(facts, fmt.Sprintf("at least %g", *s.Minimum))
	}
	if s.MaxItems != nil {
		facts = append(facts, fmt.Sprintf("up to %d entries", *s.MaxItems))
	}
	if s.MaxLength != nil && typeOf(s) == "string" {
		facts = append(facts, fmt.Sprintf("up to %d characters", *s.MaxLength))
	}
	for _, rule := range s.XValidations {
		if strings.Contains(rule.Rule, "oldSelf") {
			facts = append(facts, rule.Message)
		}
	}
	return facts
}

func literal(value apiextensionsv1.JSON) string { return code(strings.Trim(string(value.Raw), `"`)) }
