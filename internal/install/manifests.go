package install

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

const (
	// Name is that of the Deployment, its ServiceAccount, its ClusterRole and binding, and its Lease.
	Name         = "nodeshed"
	ownNodesName = Name + "-own-nodes"
	// DefaultNamespace is where the operator runs unless told otherwise.
	DefaultNamespace = "nodeshed"
	// ProviderSecret holds the autoscaler provider's certificates.
	ProviderSecret = "provider-tls"
)

var (
	//go:embed crds/*.yaml
	crds embed.FS
	//go:embed roles.yaml
	roles []byte
	//go:embed own-nodes.yaml
	ownNodesRole []byte
	//go:embed operator.yaml.tmpl
	operator string
)

// Options are all that differs between installations.
type Options struct {
	Namespace string
	Image     string
	// AutoscalerCluster, as NAMESPACE/NAME, turns the autoscaler provider on.
	AutoscalerCluster string
	// WatchNamespaces, separated by commas, and Selector narrow what the operator serves.
	WatchNamespaces, Selector string
	// Gardener has the operator reach shoots inside the seed, with the labels that its network policies ask for.
	Gardener bool
	// OwnNodes has the operator serve the cluster that it runs in, and gives it the rights for that.
	OwnNodes bool
	// OwnNodesUnasked has it stop serving that cluster if it becomes a management cluster.
	OwnNodesUnasked bool
	// ProtectControlPlane adds the admission policies.
	ProtectControlPlane bool
	// Retention, as a duration, and NotifySecret are the operator's flags of those names.
	Retention, NotifySecret string
	// KubernetesMinor decides which of the admission policies of Authors there are.
	KubernetesMinor int
	Tuning
}

// Tuning is what someone has changed on the Deployment, for an upgrade to keep. What is nil has its default.
type Tuning struct {
	// AddedArgs are further arguments of the operator.
	AddedArgs    []string
	Replicas     *int32
	NodeSelector map[string]string
	Resources    *corev1.ResourceRequirements
}

// OwnNamespace reports whether the namespace is nodeshed's alone, so that its Pod Security level is ours to set.
func (o Options) OwnNamespace() bool { return o.Namespace == DefaultNamespace }

var imageName = regexp.MustCompile(`^[a-zA-Z0-9]([-.\w]*(:\d+)?/)?[a-z0-9]*([-._/]+[a-z0-9]+)*(:\w[-.\w]{0,127})?(@sha\d+:[0-9a-f]{32,})?$`)

// Check finds mistakes in the options that are set.
func (o Options) Check() error {
	namespace, name, _ := strings.Cut(o.AutoscalerCluster, "/")
	switch {
	case o.Namespace != "" && len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return fmt.Errorf("--namespace %q is not a namespace's name", o.Namespace)
	case o.Image != "" && !imageName.MatchString(o.Image):
		return fmt.Errorf("--image %q is not an image's name, such as registry.example.com/nodeshed:v1.0.0", o.Image)
	case o.NotifySecret != "" && len(validation.IsDNS1123Subdomain(o.NotifySecret)) > 0:
		return errors.New("--notify-secret takes the name of a Secret, which holds the address") // what was given may be that address
	case o.AutoscalerCluster != "" && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("--autoscaler-cluster takes NAMESPACE/NAME, not %q; `nodeshed get clusters` lists both", o.AutoscalerCluster)
	}
	watched := strings.FieldsFunc(o.WatchNamespaces, func(r rune) bool { return r == ',' })
	if i := slices.IndexFunc(watched, func(ns string) bool { return len(validation.IsDNS1123Label(ns)) > 0 }); i >= 0 {
		return fmt.Errorf("--watch-namespaces: %q is not a namespace's name", watched[i])
	}
	if o.AutoscalerCluster != "" && len(watched) > 0 && !slices.Contains(watched, namespace) {
		return fmt.Errorf("--autoscaler-cluster is in namespace %s, which --watch-namespaces leaves out", namespace)
	}
	selector, err := labels.Parse(o.Selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if o.OwnNodes && !selector.Matches(labels.Set{}) {
		return errors.New("--selector leaves out the operator's own cluster, which has no labels, so it cannot go with --own-nodes")
	}
	return nil
}

// Manifest is one object.
type Manifest struct {
	head metav1.PartialObjectMetadata
	// YAML starts with a document separator.
	YAML []byte
}

// Kind is the object's kind.
func (m Manifest) Kind() string { return m.head.Kind }

// Object returns a new handle on the object, for a client to fill.
func (m Manifest) Object() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: m.head.TypeMeta, ObjectMeta: metav1.ObjectMeta{Namespace: m.head.Namespace, Name: m.head.Name}}
}

// String names the object for people.
func (m Manifest) String() string {
	if m.Kind() == kindCRD {
		return m.head.Name
	}
	return m.Kind() + " " + strings.TrimPrefix(m.head.Namespace+"/"+m.head.Name, "/")
}

const (
	kindCRD       = "CustomResourceDefinition"
	kindNamespace = "Namespace"
	kindService   = "Service"

	kindStampsBinding = "MutatingAdmissionPolicyBinding"
)

// CRDs returns the definitions of nodeshed's kinds.
func CRDs() ([]Manifest, error) {
	names, err := fs.Glob(crds, "crds/*.yaml")
	files := make([][]byte, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		files[i], err = crds.ReadFile(names[i])
	}
	if err != nil {
		return nil, err
	}
	return split(files...)
}

var asJSON = template.FuncMap{"json": func(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}}

// Manifests returns a whole installation, in the order in which to apply it.
func Manifests(o Options) ([]Manifest, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	var rendered bytes.Buffer
	if err := template.Must(template.New("operator").Funcs(asJSON).Parse(operator)).Execute(&rendered, o); err != nil {
		return nil, err
	}
	definitions, err := CRDs()
	if err != nil {
		return nil, err
	}
	files := [][]byte{roles, rendered.Bytes()}
	if o.OwnNodes {
		files = [][]byte{roles, ownNodesRole, rendered.Bytes()}
	}
	if o.ProtectControlPlane {
		files = append(files, protection)
	}
	rest, err := split(files...)
	authors, authorsErr := Authors(o.KubernetesMinor)
	return slices.Concat(definitions, authors, rest), errors.Join(err, authorsErr)
}

// Everything returns each object that an installation in a namespace may have, whatever its options, but not the namespace.
func Everything(namespace string) ([]Manifest, error) {
	all, err := Manifests(Options{Namespace: namespace, AutoscalerCluster: "any/any", OwnNodes: true, ProtectControlPlane: true, KubernetesMinor: StampsFrom})
	return slices.DeleteFunc(all, func(m Manifest) bool { return m.Kind() == kindNamespace }), err
}

var separator = regexp.MustCompile(`(?m)^---\r?\n`)

func split(files ...[]byte) (manifests []Manifest, err error) {
	for _, file := range files {
		for _, document := range separator.Split(string(file), -1)[1:] {
			m := Manifest{YAML: []byte("---\n" + document)}
			if err := yaml.Unmarshal(m.YAML, &m.head); err != nil {
				return nil, fmt.Errorf("reading a built-in manifest: %w", err)
			}
			manifests = append(manifests, m)
		}
	}
	return manifests, nil
}
