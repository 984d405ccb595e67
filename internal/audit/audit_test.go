package audit

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/policy"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func removal(t *testing.T, text string) *v1.NodeRemoval {
	t.Helper()
	r := &v1.NodeRemoval{}
	if err := yaml.UnmarshalStrict([]byte(text), r); err != nil {
		t.Fatal(err)
	}
	return r
}

func want(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// server is a stand-in for an API server on which only the group admins may do anything.
type server struct{ vouches bool }

func (s server) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	if review, ok := obj.(*authorizationv1.SubjectAccessReview); ok {
		review.Status.Allowed = fmt.Sprint(review.Spec.Groups) == "[admins]"
	} else if s.vouches {
		return errors.New("ValidatingAdmissionPolicy 'nodeshed-authors' with binding 'nodeshed-authors' denied request")
	}
	return nil
}

func TestEveryAuthorOfAnEditNeedsThePermission(t *testing.T) {
	admin := func(generation int64) v1.Author {
		return v1.Author{User: "admin", Groups: []string{"admins"}, Generation: generation}
	}
	needs := []policy.Permission{{Restriction: v1.RestrictOverrideBudgets, Policy: "p"}}
	for denial, c := range map[string]struct {
		authors v1.Authors
		server  server
	}{
		"":                  {v1.Authors{{User: "junior", Generation: 1}, admin(2), admin(3)}, server{true}},
		"junior may not":    {v1.Authors{{User: "junior", Generation: 2}, admin(3)}, server{true}},
		"nothing says who":  {v1.Authors{admin(1), admin(3)}, server{true}},
		"nothing vouches f": {v1.Authors{admin(2), admin(3)}, server{false}},
	} {
		answers, err := Authorize(t.Context(), c.server, "ns", SignersOf(c.authors, 1, 3), needs)
		if got := answers.Denial(needs); err != nil || !strings.Contains(got, denial) || (got == "") != (denial == "") {
			t.Errorf("%v: %q, %v; want %q", c, got, err, denial)
		}
	}
}

func TestAnEditIsHeldUntilItIsPermitted(t *testing.T) {
	r := removal(t, "spec: {drain: {timeout: 1h}, maxUnavailable: 2}")
	trail := &r.Status.Trail
	Begin(trail, 1, RemovalTerms(&r.Spec), &v1.Plan{})
	unreviewed := func(generation int64, spec string) *Edit {
		r.Spec = removal(t, "spec: "+spec).Spec
		return Unreviewed(trail, nil, generation, generation, RemovalTerms(&r.Spec), r.Spec.Authors)
	}

	edit := unreviewed(2, "{drain: {enabled: false}, cancel: true, authors: [{user: junior, generation: 2}]}")
	HoldRemoval(&r.Spec, edit.Before)
	want(t, "the held spec", Encode(RemovalTerms(&r.Spec)), `{"drain":{"timeout":"1h0m0s"},"maxUnavailable":2,"cancel":true}`)
	want(t, "the refusal", edit.Refuse(trail, "no", noon), "junior tried to set cancel=true, drain.enabled=false, drain.timeout unset, maxUnavailable unset, which was refused: no")
	want(t, "a second refusal", edit.Refuse(trail, "no", noon), "")

	want(t, "taking it back", unreviewed(3, "{drain: {timeout: 1h}, maxUnavailable: 2}").Permit(trail, noon), "")
	want(t, "an unsigned edit", unreviewed(4, "{drain: {timeout: 1h}, maxUnavailable: 2, allow: [checks]}").Permit(trail, noon), `someone unknown set allow=["checks"]`)
	want(t, "the trail", fmt.Sprint(len(trail.Edits), trail.Waived, unreviewed(4, "{}") == nil), "2 [checks] true")

	for generation := range int64(200) {
		unreviewed(generation+5, fmt.Sprintf("{maxUnavailable: %d}", generation+5)).Permit(trail, noon)
	}
	want(t, "many edits", []int64{int64(len(trail.Edits)), trail.Edits[0].Generation, trail.Edits[mostEdits-1].Generation}, "[50 2 204]")
}

func TestARemovalOfAnOlderOperatorKeepsItsSettings(t *testing.T) {
	terms := RemovalTerms(&removal(t, "spec: {drain: {disableEviction: true}}").Spec)
	want(t, "unedited", Unreviewed(&v1.Trail{}, nil, 2, 2, terms, nil) == nil, true)
	trail := &v1.Trail{}
	Unreviewed(trail, &v1.Plan{Waived: []v1.Guard{v1.GuardCapacity}}, 1, 1, terms, nil)
	want(t, "its waivers", trail.Waived, "[capacity]")
	want(t, "edited since", Unreviewed(&v1.Trail{}, nil, 3, 2, terms, nil).changes, "[drain.disableEviction=true]")
}

func TestWhenARecordExpires(t *testing.T) {
	const admin, junior = "authors: [{user: a, groups: [admins]}]", "authors: [{user: a, groups: [admins]}, {user: j}]"
	for _, c := range []struct {
		retention time.Duration
		spec      string
		want      string
	}{
		{0, admin, "never"}, {time.Hour, admin, "never"},
		{0, "expireAfter: 1s", "1s"}, {0, "expireAfter: 1s, " + admin, "1s"}, {0, "expireAfter: 1s, " + junior, "168h0m0s"},
		{0, "expireAfter: 1s, dryRun: true, " + junior, "1s"}, {time.Hour, "expireAfter: 1s, dryRun: true", "1s"},
		{time.Hour, "expireAfter: 1s", "1h0m0s"}, {time.Hour, "expireAfter: 168h", "1h0m0s"},
	} {
		r := removal(t, "spec: {"+c.spec+"}")
		r.Status.FinishedAt = &metav1.Time{Time: noon}
		at, err := Retention(c.retention).Expiry(t.Context(), server{}, r, noon.Add(time.Minute))
		got := map[bool]string{true: "never", false: at.Sub(noon).String()}[at.IsZero()]
		want(t, fmt.Sprint(c), fmt.Sprint(got, err), c.want+"<nil>")
	}
}

func TestNotices(t *testing.T) {
	r := removal(t, `status: {phase: Running, machines: [{node: a, state: Draining, blockers: [{cause: Budget, object: web, remedy: surge, since: "2026-03-02T12:00:00Z"}]}],
  losses: [{kind: PodTakenDown, name: web-1, node: a}, {kind: PodLost, name: job, node: a}]}`)
	after := func(d time.Duration) string {
		wakeAt, got := Notices{BlockedAfter: time.Minute}.OfRemoval(r, noon.Add(d)), ""
		for _, n := range r.Status.Notices {
			got += fmt.Sprint(n.Event, " ", n.Cause, ", ")
		}
		return fmt.Sprint(got, !wakeAt.IsZero())
	}
	want(t, "a short wait", after(time.Second), "true")
	want(t, "a long one", after(time.Minute), "Blocked Budget, false")
	want(t, "the same again", after(time.Hour), "Blocked Budget, false")
	r.Status.Machines = append(r.Status.Machines, v1.MachineStatus{MachineRef: v1.MachineRef{Node: "b"}, Blockers: r.Status.Machines[0].Blockers})
	want(t, "a second node, at once", after(2*time.Minute), "Blocked Budget, false")
	want(t, "and later", after(time.Hour), "Blocked Budget, Blocked Budget, false")
	r.Status.Notices, r.Status.Machines = r.Status.Notices[:1], r.Status.Machines[:1]
	r.Status.Phase, r.Status.Machines[0].State = v1.PhaseSucceeded, v1.StateDeleted
	want(t, "the end", after(time.Hour), "Blocked Budget, Forced PodTakenDown, Ended Succeeded, false")
	r.Status.Notices, r.Annotations = nil, map[string]string{v1.AnnotationRotation: "r"}
	want(t, "a rotation's removal", after(time.Hour), "Forced PodTakenDown, false")
}

func TestSearch(t *testing.T) {
	entries := func() []Entry {
		return []Entry{
			{Name: "a", Cluster: "prod", Nodes: []string{"web-1"}, RequestedBy: "oidc:Junior", Created: noon, Finished: noon.Add(2 * time.Hour), Outcome: v1.PhaseSucceeded, Forced: true},
			{Name: "b", Cluster: "test", Machines: []string{"db-x"}, Edits: []v1.Edit{{By: []string{"oidc:junior"}}}, Created: noon.Add(time.Hour), Outcome: v1.PhasePending},
			{Name: "c", Pools: []string{"web"}, Created: noon.Add(-time.Hour), Finished: noon.Add(-time.Hour), Outcome: v1.PhaseSucceeded},
		}
	}
	for _, c := range []struct {
		Search
		want string
	}{
		{Search{}, "bac"}, {Search{Cluster: "PROD"}, "ac"}, {Search{Node: "Web"}, "ac"}, {Search{Node: "db-"}, "b"}, {Search{Person: "junior"}, "ba"},
		{Search{Outcomes: []Outcome{"forced", "running"}}, "ba"}, {Search{Since: noon.Add(90 * time.Minute)}, "ba"}, {Search{Until: noon}, "c"},
	} {
		var got string
		for _, e := range c.Find(entries()) {
			got += e.Name
		}
		want(t, fmt.Sprint(c.Search), got, c.want)
	}
}

func TestTextStaysTextInTheExport(t *testing.T) {
	var out strings.Builder
	err := WriteCSV(&out, []Entry{{RequestedBy: "@admin", Reason: "=1+1\r\n\"x\",\x1b[2J", Message: "-2"}})
	rows, readErr := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	if err != nil || readErr != nil || len(rows) != 2 {
		t.Fatal(err, readErr, rows)
	}
	for _, cell := range rows[1] {
		if strings.ContainsAny(cell, "\r\n\x1b") || strings.IndexAny(cell, "=+-@") == 0 {
			t.Errorf("the cell %q is not plain text", cell)
		}
	}
}
