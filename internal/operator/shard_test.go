package operator

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func leaseOf(t *testing.T, namespaces, selector string) string {
	t.Helper()
	parsed, err := labels.Parse(selector)
	if err != nil {
		t.Fatal(err)
	}
	return Options{Namespaces: strings.Fields(namespaces), Selector: parsed, LeaderElect: true, LeaseNamespace: "home"}.shard().Lease.String()
}

func TestAnUndividedOperatorKeepsItsLease(t *testing.T) {
	for _, namespaces := range []string{"", "home", "home a"} {
		if got := leaseOf(t, namespaces, ""); got != "home/nodeshed" {
			t.Errorf("with -n %q the lease is %s", namespaces, got)
		}
	}
}

func TestEachShareHasOneLeaseHoweverItIsSpelt(t *testing.T) {
	shares := [][][2]string{
		{{"", ""}},
		{{"a", ""}},
		{{"a b", ""}, {"b a", ""}},
		{{"", "a"}},
		{{"", "!a"}},
		{{"", "tier=x"}, {"", " tier == x"}},
		{{"", "tier!=x"}},
		{{"a", "tier=x"}},
		{{"", "tier in (x,y),eu"}, {"", "eu, tier in (y, x)"}},
	}
	owners := map[string]int{}
	for i, spellings := range shares {
		for _, s := range spellings {
			lease := leaseOf(t, s[0], s[1])
			if owner, taken := owners[lease]; taken && owner != i {
				t.Errorf("%q and %q shard the lease %s", s, shares[owner][0], lease)
			}
			if owners[lease] = i; lease != leaseOf(t, spellings[0][0], spellings[0][1]) {
				t.Errorf("%q and %q have different leases", s, spellings[0])
			}
		}
	}
}

func TestANamedLeaseOutlastsAChangeOfShare(t *testing.T) {
	o := Options{Namespaces: []string{"a"}, Selector: labels.SelectorFromSet(labels.Set{"tier": "x"}), LeaderElect: true, LeaseNamespace: "home", LeaseName: "nodeshed"}
	if got, want := o.shard().Lease.String(), leaseOf(t, "", ""); got != want {
		t.Errorf("the lease is %s, want %s", got, want)
	}
}
