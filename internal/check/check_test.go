package check

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// serve has one kind, whose objects come one to a page. It returns the last query that listed them.
func serve(t *testing.T, check v1.Check, objects ...string) (failure *Failure, query string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		page := len(r.URL.Query().Get("continue"))
		switch {
		case strings.Contains(r.URL.Path, "unknown.io"):
			http.NotFound(w, r)
		case !strings.HasSuffix(r.URL.Path, "things"):
			fmt.Fprintf(w, `{"resources":[{"name":"things/status","kind":%q},{"name":"things","kind":%[1]q,"namespaced":true}]}`, check.Kind)
		case len(objects) == 0:
			fmt.Fprint(w, `{"kind":"ThingList","items":[]}`)
		default:
			query = r.URL.Path + "?" + r.URL.Query().Get("labelSelector")
			next := strings.Repeat("x", (page+1)%len(objects))
			fmt.Fprintf(w, `{"kind":"ThingList","metadata":{"continue":%q},"items":[{"metadata":{"namespace":"ns","name":"o%d"},%s}]}`, next, page, objects[page])
		}
	}))
	defer server.Close()
	failure = Run(t.Context(), discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}).RESTClient(), []v1.Check{check})
	return failure, query
}

func thing(expression string) v1.Check {
	return v1.Check{Name: "c", APIVersion: "example.com/v1", Kind: "Thing", Expression: expression}
}

func TestRun(t *testing.T) {
	const good, bad = `"status":{"n":1}`, `"status":{"n":2}`
	long := `"list":[` + strings.Repeat("1,", 200) + `1]`
	elsewhere, lenient := thing("true"), thing("false")
	elsewhere.APIVersion, lenient.AllowEmpty = "unknown.io/v1", true
	for name, c := range map[string]struct {
		check        v1.Check
		objects      []string
		object, says string
	}{
		"all hold":           {thing("object.status.n == 1"), []string{good, good}, "", ""},
		"one on a last page": {thing("object.status.n == 1"), []string{good, good, bad}, "Thing ns/o2", "check c fails for Thing ns/o2: not object.status.n == 1"},
		"a missing field":    {thing("object.status.m == 1"), []string{good}, "Thing ns/o0", "no such key: m"},
		"not a boolean":      {thing("object.status.n"), []string{good}, "Thing ns/o0", "must give true or false"},
		"too costly":         {thing("object.list.all(a, object.list.all(b, object.list.all(c, a == b)))"), []string{long}, "Thing ns/o0", "cost limit exceeded"},
		"no object":          {thing("true"), nil, "c", "matches no Thing"},
		"none is needed":     {lenient, nil, "", ""},
		"an unknown kind":    {elsewhere, nil, "c", "the cluster has no kind Thing in unknown.io/v1"},
		"a bad expression":   {thing("object."), []string{good}, "c", "spec.checks[0].expression: line 1, column 8"},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := serve(t, c.check, c.objects...)
			if (got == nil) != (c.says == "") || (got != nil && (got.Object != c.object || !strings.Contains(got.Message, c.says))) {
				t.Errorf("got %+v, want %q for %q", got, c.says, c.object)
			}
		})
	}
}

func TestANamespaceAndASelectorNarrowTheList(t *testing.T) {
	check := thing("true")
	check.Namespace, check.Selector = "db", &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "gold"}}
	if _, query := serve(t, check, `"spec":{}`); query != "/apis/example.com/v1/namespaces/db/things?tier=gold" {
		t.Errorf("it listed %s", query)
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for want, change := range map[string]func(*v1.Check){
		"checks[1].expression: line 1, column 1: undeclared reference to 'self'": func(c *v1.Check) { c.Expression = "self.ok" },
		"checks[1].expression: it gives a string":                                func(c *v1.Check) { c.Expression = "'yes'" },
		"checks[1].kind: a check may not read Secrets":                           func(c *v1.Check) { c.APIVersion, c.Kind = "/v1", "sEcReT" },
		"checks[1].apiVersion":                                                   func(c *v1.Check) { c.APIVersion = "a/b/c" },
		"checks[1].selector":                                                     func(c *v1.Check) { c.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"a b": ""}} },
	} {
		bad := thing("true")
		change(&bad)
		if err := Validate([]v1.Check{thing("true"), bad}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPresets(t *testing.T) {
	postgres := func(status string) string { return `"spec":{"instances":3},"status":{` + status + `}` }
	passes := map[string]map[string]bool{
		"longhorn": {
			`"status":{"state":"attached","robustness":"healthy"}`:  true,
			`"status":{"state":"detached","robustness":"unknown"}`:  true,
			`"status":{"state":"attaching","robustness":"unknown"}`: false,
			`"status":{"state":"attached","robustness":"degraded"}`: false,
			`"status":{"state":"detached","robustness":"faulted"}`:  false,
		},
		"rook": {`"status":{"ceph":{"health":"HEALTH_OK"}}`: true, `"status":{"ceph":{"health":"HEALTH_WARN"}}`: false, `"status":{}`: false},
		"cloudnative-pg": {
			postgres(`"readyInstances":3,"currentPrimary":"a","targetPrimary":"a"`): true,
			postgres(`"readyInstances":3,"currentPrimary":"a","targetPrimary":"b"`): false,
			postgres(`"readyInstances":2,"currentPrimary":"a","targetPrimary":"a"`): false,
			postgres(`"currentPrimary":"a","targetPrimary":"a"`):                    false,
		},
	}
	for _, preset := range Presets() {
		if len(passes[preset.Name]) == 0 {
			t.Errorf("%s has no case", preset.Name)
		}
		for object, want := range passes[preset.Name] {
			if failure, _ := serve(t, preset.Check, object); (failure == nil) != want {
				t.Errorf("%s gives %+v for %s", preset.Name, failure, object)
			}
		}
	}
}

func TestTheManualHasEachPreset(t *testing.T) {
	page, err := os.ReadFile("../../docs/tasks/rotate-a-pool.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []v1.Check
	for _, block := range strings.Split(string(page), "```yaml\n")[1:] {
		var policy v1.PoolPolicy
		if block, _, _ = strings.Cut(block, "```"); strings.Contains(block, "kind: PoolPolicy") {
			if err := yaml.UnmarshalStrict([]byte(block), &policy); err != nil {
				t.Fatal(err)
			}
		}
		documented = append(documented, policy.Spec.Checks...)
	}
	for _, preset := range Presets() {
		if !slices.ContainsFunc(documented, func(c v1.Check) bool { return equality.Semantic.DeepEqual(c, preset.Check) }) {
			t.Errorf("the page lacks %+v", preset.Check)
		}
	}
}
