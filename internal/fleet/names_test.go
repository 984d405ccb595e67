package fleet_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func expectBadName(t *testing.T, err error, says string) {
	t.Helper()
	if bad, ok := errors.AsType[*fleet.InputError](err); !ok || !strings.Contains(bad.Error(), says) {
		t.Errorf("got %v, want a InputError saying %q", err, says)
	}
}

func TestFind(t *testing.T) {
	prod, test := build.Cluster("web-1 both-1 db-1 old-1 lost-1 lost-2 same-1 odd-1"), build.Cluster("both-1")
	test.Name = "test"
	for node, claims := range map[string]string{"old-1": "db-1", "lost-2": "lost-1", "same-1": "m-same-1", "odd-1": "m-web-1"} {
		prod.Machine(build.UID(node)).Node = claims
	}
	index := fleet.NewIndex(prod, test)
	index.ProviderIDOf = func(_ *fleet.Cluster, node string) string {
		return map[string]string{"db-1": "vm://db-1", "both-1": "vm://both-1"}[node]
	}
	for name, c := range map[string]struct{ typed, want, fails string }{
		"a node":                       {"web-1", "m-web-1", ""},
		"a machine":                    {"m-db-1", "m-db-1", ""},
		"a provider ID":                {"vm://web-1", "m-web-1", ""},
		"any letter case":              {"Node/WEB-1", "m-web-1", ""},
		"a node named as its machine":  {"m-same-1", "m-same-1", ""},
		"a node named as another":      {"m-web-1", "", "ambiguous"},
		"node/ decides":                {"node/m-web-1", "m-odd-1", ""},
		"machine/ decides":             {"machine.cluster.x-k8s.io/m-web-1", "m-web-1", ""},
		"another kind":                 {"pod/web-1", "", "no node or machine"},
		"the provider ID decides":      {"db-1", "m-db-1", ""},
		"no provider ID to decide":     {"lost-1", "", "m-lost-1 in cluster fleet/prod and machine m-lost-2"},
		"two clusters":                 {"both-1", "", "fleet/prod and machine m-both-1 in cluster fleet/test"},
		"a typo is never a match":      {"web-2", "", "near matches: web-1"},
		"nor is the start of any name": {"web", "", "near matches: web-1"},
		"a path":                       {"./web-1", "", "no node or machine"},
		"another dash":                 {"web\u20131", "", `"web\u20131"; near matches: web-1`},
		"nothing":                      {"", "", "no node or machine"},
	} {
		t.Run(name, func(t *testing.T) {
			if found, err := index.Find(c.typed); c.fails != "" {
				expectBadName(t, err, c.fails)
			} else if err != nil || found.Machine.Name != c.want || found.Cluster != prod {
				t.Errorf("got %+v and %v, want %s", found.Machine, err, c.want)
			}
		})
	}
}

func FuzzFind(f *testing.F) {
	for _, seed := range []string{"web-1", "Node/WEB-10", "machine.cluster.x-k8s.io/m-db-1", "vm://db-1", "pod/web-1", "/web-1", "node/m-db-1", "web-", "node/node/web-1"} {
		f.Add(seed)
	}
	index := fleet.NewIndex(build.Cluster("web-1 web-10 db-1"))
	spelling := regexp.MustCompile(`^(?:(?:no|nodes?)(?:\.[^/:]*)?/([^/]+)|(?:ma|machines?)(?:\.[^/:]*)?/m-([^/]+)|(?:m-|vm://)?([^/]+))$`)
	f.Fuzz(func(t *testing.T, typed string) {
		var want, got string
		if parts := spelling.FindStringSubmatch(strings.ToLower(typed)); parts != nil {
			if node := strings.Join(parts[1:], ""); slices.Contains([]string{"web-1", "web-10", "db-1"}, node) {
				want = node
			}
		}
		if found, err := index.Find(typed); err == nil {
			got = found.Machine.Node
		}
		if got != want {
			t.Fatalf("%q finds %q, want %q", typed, got, want)
		}
	})
}

func TestFindPool(t *testing.T) {
	prod, test := build.Cluster("web-1 both-1"), build.Cluster("both-1 db-1")
	clusters := []*fleet.Cluster{prod, test}
	if cluster, pool, err := fleet.FindPool(clusters, "DB"); cluster != test || pool != test.Pool("db") {
		t.Errorf("got %+v and %v", pool, err)
	}
	for name, says := range map[string]string{"both": "ambiguous", "webs": "near matches: web"} {
		_, _, err := fleet.FindPool(clusters, name)
		expectBadName(t, err, says)
	}
	_, _, err := fleet.FindPool([]*fleet.Cluster{{Change: fleet.Unsupported("it is imported")}}, "web")
	expectBadName(t, err, "it is imported")
}

func TestNear(t *testing.T) {
	for name, c := range map[string]struct{ typed, candidates, want string }{
		"the closest first, once": {"Worker-12", "worker-34 etcd-1 worker-13 worker-13", "worker-13, worker-34"},
		"a part of a name":        {"gpu", "prod-gpu-x7k2p prod-web-x7k2p", "prod-gpu-x7k2p"},
		"five at most":            {"w-0", "w-6 w-5 w-4 w-3 w-2 w-1", "w-1, w-2, w-3, w-4, w-5"},
		"nothing close":           {"r", "worker-1", ""},
	} {
		if got := strings.TrimPrefix(fleet.Near(c.typed, strings.Fields(c.candidates)), "; near matches: "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSlugIsValidInAName(t *testing.T) {
	if got := fleet.Slug("Remove", "ip-10.0.0.1_", "é"); got != "remove-ip-10-0-0-1" {
		t.Errorf("got %q", got)
	}
	build.Check(t, 300, func(t *rapid.T) {
		slug := fleet.Slug(strings.Repeat("a", rapid.IntRange(1, 70).Draw(t, "length")), rapid.String().Draw(t, "word"), "end")
		if problems := validation.IsDNS1123Label(slug + "-x7k2p"); len(problems) > 0 || strings.HasSuffix(slug, "-") {
			t.Fatalf("%q: %v", slug, problems)
		}
	})
}

func TestNamePool(t *testing.T) {
	for name, want := range map[string]string{"free": "free", "db": "db", "web": "machineset.prod-db"} {
		c := build.Cluster("web-1 db-1")
		c.Pools[1].Object = v1.ObjectRef{Kind: "MachineSet", Name: "prod-db"}
		c.NamePool(c.Pools[1], name)
		if c.Pools[1].Name != want || c.Machines[1].Pool != want || c.Machines[0].Pool != "web" {
			t.Errorf("as %s: the pool is %s, and the machines are in %s and %s", name, c.Pools[1].Name, c.Machines[0].Pool, c.Machines[1].Pool)
		}
	}
}
