package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Permission is one verb on one resource.
type Permission struct{ Verb, Group, Resource string }

func (p Permission) String() string { return p.Verb + " " + path.Join(p.Group, p.Resource) }

// Usage is what the shipped ServiceAccount has asked of API servers.
type Usage struct{ Allowed, Forbidden sets.Set[Permission] }

// UsageIn reads it from the sandboxes' audit logs.
func UsageIn(sandboxes ...*Sandbox) (Usage, error) {
	u := Usage{sets.New[Permission](), sets.New[Permission]()}
	for _, s := range sandboxes {
		// The pattern also takes in what an API server has rotated away.
		logs, err := filepath.Glob(filepath.Join(s.Dir, "logs", "*-audit*.jsonl"))
		for i := 0; i < len(logs) && err == nil; i++ {
			err = u.read(logs[i])
		}
		if err != nil {
			return u, fmt.Errorf("reading the audit logs: %w", err)
		}
	}
	return u, nil
}

func (u Usage) read(file string) error {
	log, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) || !bytes.Contains(line, []byte(`"username":"`+Account+`"`)) {
			continue
		}
		var event struct {
			Verb        string
			ObjectRef   struct{ APIGroup, Resource, Subresource string }
			Annotations struct {
				Decision string `json:"authorization.k8s.io/decision"`
			}
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		asked := Permission{event.Verb, event.ObjectRef.APIGroup, path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource)}
		switch event.Annotations.Decision {
		case "allow":
			u.Allowed.Insert(asked)
		case "forbid":
			u.Forbidden.Insert(asked)
		}
	}
	return nil
}

// Unused returns the permissions of the shipped ServiceAccount that it never used.
// A wildcard counts as used only in place of a resource.
func (s *Sandbox) Unused(u Usage) (unused []Permission, err error) {
	objects, err := s.shippedAccess()
	used := u.Allowed.Clone()
	for p := range u.Allowed {
		used.Insert(Permission{p.Verb, p.Group, rbacv1.ResourceAll})
	}
	for _, rule := range boundRules(objects) {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					// No request has a restriction's verb, so no audit log does. The scenario of restrictions needs each.
					restriction := slices.ContainsFunc(v1.Restrictions(), func(r v1.Restriction) bool { return r.Verb() == verb })
					if p := (Permission{verb, group, resource}); !used.Has(p) && !restriction {
						unused = append(unused, p)
					}
				}
			}
		}
	}
	return unused, err
}

// boundRules are those of the roles that have a binding. Only the operator's account is bound to any.
func boundRules(objects []client.Object) (rules []rbacv1.PolicyRule) {
	var bound []string
	for _, obj := range objects {
		switch o := obj.(type) {
		case *rbacv1.ClusterRoleBinding:
			bound = append(bound, o.RoleRef.Name)
		case *rbacv1.RoleBinding:
			bound = append(bound, o.RoleRef.Name)
		}
	}
	for _, obj := range objects {
		if !slices.Contains(bound, obj.GetName()) {
			continue
		}
		switch o := obj.(type) {
		case *rbacv1.ClusterRole:
			rules = append(rules, o.Rules...)
		case *rbacv1.Role:
			rules = append(rules, o.Rules...)
		}
	}
	return rules
}
