package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// server is an API server, with its stores by the path of their group's version.
type server struct {
	w      *world
	groups map[string][]*store
}

func serve[T object](s *server, apiVersion, kind, resource, namespace string, blank T) table[T] {
	st := &store{w: s.w, kind: schema.FromAPIVersionAndKind(apiVersion, kind), resource: resource, namespace: namespace, blank: blank}
	s.groups[apiVersion] = append(s.groups[apiVersion], st)
	return table[T]{st, view[T]{&st.shelf}}
}

// serveMetadata is for a resource that is empty, and of which only metadata is asked for.
func (s *server) serveMetadata(apiVersion, resource string) {
	serve(s, apiVersion, "", resource, "", &metav1.PartialObjectMetadata{}).kind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")
}

// answer returns the status code and the body.
func (s *server) answer(r *request) (int, io.ReadCloser) {
	st := s.storeOf(r)
	if st != nil && r.watches() && r.query.Get("sendInitialEvents") == "true" {
		return http.StatusOK, st.watch(r.Context(), selectorOf(r))
	}
	body, err := s.handle(r, st)
	if err != nil {
		return failure(err)
	}
	return http.StatusOK, io.NopCloser(bytes.NewReader(body))
}

func failure(err error) (int, io.ReadCloser) {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		known = apierrors.NewBadRequest(err.Error())
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return int(status.Code), io.NopCloser(bytes.NewReader(must(json.Marshal(status))))
}

func (s *server) storeOf(r *request) *store {
	for _, st := range s.groups[r.apiVersion] {
		if st.resource == r.resource {
			return st
		}
	}
	return nil
}

var success = []byte(`{"apiVersion":"v1","kind":"Status","status":"Success"}`)

func (s *server) handle(r *request, st *store) ([]byte, error) {
	switch {
	case r.URL.Path == "/version":
		return []byte(`{}`), nil
	case r.resource == "" && s.groups[r.apiVersion] != nil:
		return s.discovery(r.apiVersion)
	case st == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: r.resource}, r.name)
	case r.Method == http.MethodGet && r.name == "" && !r.watches():
		return st.list(selectorOf(r)), nil
	case r.Method == http.MethodPost && r.name == "":
		return st.post(r)
	case r.name == "":
		return nil, s.unmodelled(r)
	}
	old := st.find(r.name)
	switch {
	case old == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: st.kind.Group, Resource: st.resource}, r.name)
	case r.Method == http.MethodGet:
		return old.json(), nil
	case r.Method == http.MethodPut, r.Method == http.MethodPatch:
		return st.write(r, old)
	case r.Method == http.MethodDelete:
		var opts metav1.DeleteOptions
		if err := decode(r, &opts); err != nil {
			return nil, err
		}
		return success, st.deleteIf(old, &opts)
	case r.subresource == "eviction" && !r.dryRun():
		var eviction policyv1.Eviction
		if err := decode(r, &eviction); err != nil {
			return nil, err
		}
		return success, s.w.evict(r.name, eviction.DeleteOptions)
	}
	return nil, s.unmodelled(r)
}

// unmodelled fails the test, or a request that the model cannot answer would pass for one more fault.
func (s *server) unmodelled(r *request) error {
	s.w.problem("the model has no answer to %s %s", r.Method, r.URL)
	return errors.New("not in the model")
}

func (s *server) discovery(apiVersion string) ([]byte, error) {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: apiVersion}
	for _, st := range s.groups[apiVersion] {
		list.APIResources = append(list.APIResources, metav1.APIResource{Name: st.resource, Kind: st.kind.Kind, Namespaced: true})
	}
	return json.Marshal(list)
}

func selectorOf(r *request) func(object) bool {
	byLabel, byField := must(labels.Parse(r.query.Get("labelSelector"))), must(fields.ParseSelector(r.query.Get("fieldSelector")))
	return func(obj object) bool {
		has := fields.Set{"metadata.name": obj.GetName()}
		if pod, ok := obj.(*corev1.Pod); ok {
			has["spec.nodeName"] = pod.Spec.NodeName
		}
		return byLabel.Matches(labels.Set(obj.GetLabels())) && byField.Matches(has)
	}
}

func (s *store) list(matches func(object) bool) []byte {
	var items [][]byte
	for _, v := range s.versions {
		if matches(v.object) {
			items = append(items, v.json())
		}
	}
	return fmt.Appendf(nil, `{"apiVersion":"%s","kind":"%sList","metadata":{"resourceVersion":"%s"},"items":[%s]}`,
		s.kind.GroupVersion(), s.kind.Kind, strconv.Itoa(s.w.revision), bytes.Join(items, []byte(",")))
}

func (s *store) post(r *request) ([]byte, error) {
	obj := s.newObject()
	if err := json.Unmarshal(r.body, obj); err != nil {
		return nil, err
	}
	if s.find(obj.GetName()) != nil {
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Group: s.kind.Group, Resource: s.resource}, obj.GetName())
	}
	s.create(obj)
	return s.find(obj.GetName()).json(), nil
}

// write is an update or a patch, of the object or of its status.
func (s *store) write(r *request, old *version) ([]byte, error) {
	body, err := patched(r, old)
	if err != nil {
		return nil, err
	}
	next := s.newObject()
	if err := json.Unmarshal(body, next); err != nil {
		return nil, err
	}
	if seen := next.GetResourceVersion(); seen != "" && seen != old.GetResourceVersion() {
		return nil, s.conflict(old)
	}
	status := field(old.object, "Status")
	if r.subresource == "status" {
		status, next = field(next, "Status"), old.DeepCopyObject().(object)
	}
	field(next, "Status").Set(status)
	next.SetResourceVersion(old.GetResourceVersion())
	// As on a real server, a write that changes nothing leaves the resourceVersion alone.
	if result := (&version{object: next}).json(); r.dryRun() || bytes.Equal(result, old.json()) {
		return result, nil
	}
	return s.update(old, next).json(), nil
}

func patched(r *request, old *version) ([]byte, error) {
	switch kind := r.Header.Get("Content-Type"); {
	case r.Method == http.MethodPut:
		return r.body, nil
	case kind == string(types.MergePatchType):
		return jsonpatch.MergePatch(old.json(), r.body)
	}
	patch, err := jsonpatch.DecodePatch(r.body)
	if err != nil {
		return nil, err
	}
	return patch.Apply(old.json())
}

func (s *store) deleteIf(old *version, opts *metav1.DeleteOptions) error {
	if p := opts.Preconditions; p != nil {
		if (p.UID != nil && *p.UID != old.GetUID()) || (p.ResourceVersion != nil && *p.ResourceVersion != old.GetResourceVersion()) {
			return s.conflict(old)
		}
	}
	var grace int64
	if pod, ok := old.object.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
		grace = corev1.DefaultTerminationGracePeriodSeconds
		if opts.GracePeriodSeconds != nil {
			grace = *opts.GracePeriodSeconds
		}
	}
	s.delete(old.GetName(), grace)
	return nil
}

func (s *store) conflict(old *version) error {
	return apierrors.NewConflict(schema.GroupResource{Group: s.kind.Group, Resource: s.resource}, old.GetName(), errors.New("the object has been modified"))
}

func decode(r *request, into interface{ Unmarshal([]byte) error }) error {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		return json.Unmarshal(r.body, into)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(bytes.TrimPrefix(r.body, protobufMagic)); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

var protobufMagic = []byte("k8s\x00")
