package check

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	// mostObjects and runTimeout keep one check from holding a worker.
	mostObjects = 10_000
	runTimeout  = 20 * time.Second
	pageSize    = "500"
)

// Failure is a check that does not hold.
type Failure struct {
	// Object is the first that fails, as "Kind namespace/name". It is the check's name if no object is at fault.
	Object  string
	Message string
	// Err is set if the objects could not be read.
	Err error
}

// Run returns the first check that fails, or nil. It reads past every cache.
func Run(ctx context.Context, api rest.Interface, checks []v1.Check) *Failure {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	for i, check := range checks {
		c, err := compile(check)
		if err != nil {
			return &Failure{Object: check.Name, Message: fmt.Sprintf("check %s is not valid: spec.checks[%d].%s", check.Name, i, err)}
		}
		if failure := c.run(ctx, api); failure != nil {
			return failure
		}
	}
	return nil
}

func (c compiled) run(ctx context.Context, api rest.Interface) *Failure {
	objects, err := c.list(ctx, api)
	switch {
	case err != nil:
		return &Failure{Object: c.Name, Err: err, Message: fmt.Sprintf("check %s cannot read its objects: %s", c.Name, text.Clip(err.Error(), 400))}
	case len(objects) == 0 && !c.AllowEmpty:
		return &Failure{Object: c.Name, Message: fmt.Sprintf("check %s matches no %s; if that is fine, set its allowEmpty", c.Name, c.Kind)}
	}
	var failing []string
	var first error
	for i := range objects {
		if err := c.evaluate(ctx, &objects[i]); err != nil {
			failing = append(failing, path.Join(objects[i].GetNamespace(), objects[i].GetName()))
			if first == nil {
				first = err
			}
		}
		if ctx.Err() != nil {
			return &Failure{Object: c.Name, Message: fmt.Sprintf("check %s did not end within %s", c.Name, runTimeout)}
		}
	}
	if len(failing) == 0 {
		return nil
	}
	why := "not " + strings.Join(strings.Fields(c.Expression), " ")
	if !errors.Is(first, errFalse) {
		why = first.Error()
	}
	return &Failure{Object: c.Kind + " " + failing[0], Message: fmt.Sprintf("check %s fails for %s %s: %s", c.Name, c.Kind, text.List(failing), text.Clip(why, 300))}
}

func (c compiled) list(ctx context.Context, api rest.Interface) (objects []unstructured.Unstructured, err error) {
	prefix := []string{"/apis", c.version.Group, c.version.Version}
	if c.version.Group == "" {
		prefix = []string{"/api", c.version.Version}
	}
	get := func() *rest.Request { return api.Get().AbsPath(prefix...).SetHeader("Accept", runtime.ContentTypeJSON) }
	resource, err := c.resource(ctx, get())
	if err != nil {
		return nil, err
	}
	for more, next := true, ""; more; more = next != "" {
		request := get().NamespaceIfScoped(c.Namespace, resource.Namespaced && c.Namespace != "").Resource(resource.Name).
			Param("labelSelector", c.selector.String()).Param("limit", pageSize).Param("continue", next)
		var page unstructured.UnstructuredList
		if err := decode(request.Do(ctx), &page); err != nil {
			return nil, err
		}
		objects, next = append(objects, page.Items...), page.GetContinue()
		if len(objects) > mostObjects {
			return nil, fmt.Errorf("there are more than %d; narrow it with a namespace or a selector", mostObjects)
		}
	}
	return objects, nil
}

// resource goes by the kind alone, so that no short name or plural leads to Secrets.
func (c compiled) resource(ctx context.Context, discovery *rest.Request) (metav1.APIResource, error) {
	var served metav1.APIResourceList
	if err := decode(discovery.Do(ctx), &served); err != nil && !apierrors.IsNotFound(err) {
		return metav1.APIResource{}, err
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool {
		return strings.EqualFold(r.Kind, c.Kind) && !strings.Contains(r.Name, "/")
	})
	if i < 0 {
		return metav1.APIResource{}, fmt.Errorf("the cluster has no kind %s in %s", c.Kind, c.APIVersion)
	}
	return served.APIResources[i], nil
}

func decode[T any](result rest.Result, into *T) error {
	body, err := result.Raw()
	if err != nil {
		return result.Error() // this one has the server's own message
	}
	return json.Unmarshal(body, into)
}
