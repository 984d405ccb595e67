package crd

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// maintenanceNote is the value of v1.AnnotationMaintenance.
type maintenanceNote struct {
	v1.Maintenance
	// Shielded is set if the annotation that keeps health checks away is ours to remove.
	Shielded bool `json:"shielded,omitempty"`
}

func noteOn(obj metav1.Object) (note maintenanceNote) {
	if value, ok := obj.GetAnnotations()[v1.AnnotationMaintenance]; ok {
		_ = json.Unmarshal([]byte(value), &note) // one that is not ours names no removal
	}
	return note
}

// MaintenanceOf returns why a Machine's node is drained, or nil.
func MaintenanceOf(obj metav1.Object) *v1.Maintenance {
	if note := noteOn(obj); note.Removal != "" {
		return &note.Maintenance
	}
	return nil
}

// Shield is the annotation that keeps a platform's health checks from replacing a machine.
type Shield struct{ Key, Value string }

// Maintain returns the operations that change a Machine's maintenance from one to another. Either may be
// nil. There are none if it has another than from, so that ending an old maintenance leaves a newer one alone.
func Maintain(obj metav1.Object, shield Shield, from, to *v1.Maintenance) []Op {
	note := noteOn(obj)
	if from != nil && from.Removal != note.Removal {
		return nil
	}
	return Annotate(obj, func(a map[string]string) {
		if to == nil {
			if note.Shielded && a[shield.Key] == shield.Value {
				delete(a, shield.Key)
			}
			delete(a, v1.AnnotationMaintenance)
			return
		}
		if _, theirs := a[shield.Key]; !theirs {
			a[shield.Key], note.Shielded = shield.Value, true
		}
		note.Maintenance = *to
		value, _ := json.Marshal(note) // it has only strings and times
		a[v1.AnnotationMaintenance] = string(value)
	})
}
