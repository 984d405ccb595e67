// Package doctor looks a fleet over for what would make a removal, or someone
// else's scale-down, go wrong. It repairs only what it can prove to be stale.
package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/request"
)

// Check names a kind of finding.
type Check string

// The checks.
const (
	CheckMark        Check = "mark"
	CheckLeftover    Check = "leftover"
	CheckStuck       Check = "stuck"
	CheckBudget      Check = "budget"
	CheckUnreachable Check = "unreachable"
	CheckOperator    Check = "operator"
	CheckPermission  Check = "permission"
	CheckNode        Check = "node"
	CheckUnreadable  Check = "unreadable"
	CheckProtection  Check = "protection"
)

// Finding is one thing that is wrong. Its JSON keys are a contract.
type Finding struct {
	Check     Check  `json:"check"`
	Namespace string `json:"namespace,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	Object    string `json:"object,omitempty"`
	Message   string `json:"message"`
	// Remedies are what a person can do. In JSON, the key remedy also has them as one sentence.
	Remedies v1.Remedies `json:"remedies,omitempty"`
	// Repair is what Doctor.Repair would do.
	Repair string `json:"repair,omitempty"`
	// Note is set for what may yet turn out to be fine.
	Note     bool `json:"note,omitempty"`
	Repaired bool `json:"repaired,omitempty"`

	repair func(context.Context) error
}

// MarshalJSON adds the key remedy.
func (f Finding) MarshalJSON() ([]byte, error) {
	type fields Finding // without this method
	return json.Marshal(struct {
		fields
		Remedy string `json:"remedy,omitempty"`
	}{fields(f), f.Remedies.String()})
}

// manually returns alternatives that a person carries out.
func manually(texts ...string) (remedies v1.Remedies) {
	for _, text := range texts {
		remedies = append(remedies, fleet.Manually(text))
	}
	return remedies
}

// Doctor examines the clusters in a session's scope.
type Doctor struct {
	Session *request.Session
	// StaleAfter is how long a mark may wait for its scale-down, and a deletion may take.
	StaleAfter time.Duration

	// final is set when nodeshed is leaving, and will not be there to see a deleting machine's node go.
	final bool
}

// Examine returns the findings, and the number of clusters that it looked at.
func (d Doctor) Examine(ctx context.Context) ([]Finding, int, error) {
	clusters, err := d.Session.Clusters(ctx)
	if apierrors.IsForbidden(err) {
		return []Finding{forbidden(err)}, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	found := make([][]Finding, len(clusters)+1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() (err error) {
		found[0], err = d.examineAccess(ctx, clusters)
		found[0] = slices.Concat(d.examineProtection(ctx, clusters), d.examineVouching(ctx), found[0])
		return err
	})
	for i, c := range clusters {
		group.Go(func() (err error) {
			found[i+1], err = d.examineTwice(ctx, c)
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(found...), len(clusters), err
}

// ErrNoLongerStale means that things have changed since a finding was made.
var ErrNoLongerStale = errors.New("it is no longer provably stale, so it was left alone")

// Repair looks at the finding's cluster again, since a person may have taken a while to answer, and repairs it if it still stands.
func (d Doctor) Repair(ctx context.Context, f Finding) error {
	findings, err := d.examineAgain(ctx, fleet.Key{Namespace: f.Namespace, Name: f.Cluster})
	if err != nil {
		return err
	}
	for _, now := range findings {
		if now.Check == f.Check && now.Object == f.Object && now.Repair == f.Repair && now.repair != nil {
			return now.repair(ctx)
		}
	}
	return ErrNoLongerStale
}

// examineTwice keeps only the leftovers that a second look finds too: a removal may clean up and end during the first.
func (d Doctor) examineTwice(ctx context.Context, c *fleet.Cluster) ([]Finding, error) {
	first, err := d.examineCluster(ctx, c)
	if err != nil || !slices.ContainsFunc(first, func(f Finding) bool { return f.Check == CheckLeftover }) {
		return first, err
	}
	second, err := d.examineAgain(ctx, c.Key)
	return slices.DeleteFunc(first, func(f Finding) bool {
		return f.Check == CheckLeftover && !slices.ContainsFunc(second, func(now Finding) bool { return now.Object == f.Object && now.Message == f.Message })
	}), err
}

func (d Doctor) examineAgain(ctx context.Context, key fleet.Key) ([]Finding, error) {
	if key.Name == "" {
		return d.examineCRDs(ctx), nil
	}
	c, err := d.Session.Fleet.Cluster(ctx, key, false)
	if c == nil {
		return nil, err
	}
	return d.examineCluster(ctx, c)
}

// exam is one look at one cluster.
type exam struct {
	plan.Input
	platforms  fleet.Fleet
	api        kubernetes.Interface
	now        time.Time
	staleAfter time.Duration
	final      bool
	// allNamespaces is set if Removals are those of all namespaces.
	allNamespaces bool
	processes     request.Processes
	// installed is false if there are no CRDs, and so no operator.
	installed bool
	findings  []Finding
}

func (d Doctor) examineCluster(ctx context.Context, c *fleet.Cluster) ([]Finding, error) {
	s := d.Session.Within(c.Key)
	e := &exam{Input: plan.Input{Cluster: c}, platforms: s.Fleet, now: time.Now(), staleAfter: d.StaleAfter, final: d.final}
	var err error
	e.api, e.Workload, err = s.Workload(ctx, c)
	if err != nil {
		e.report(Finding{Check: CheckUnreachable, Object: "cluster " + c.Name, Message: err.Error() + "; its nodes and budgets were not checked",
			Remedies: manually("fix the connection or "+c.Access.String(), "give --workload-context "+c.Name+"=CONTEXT")})
	}
	e.unreadable()
	e.deadNodes()
	e.stuckMachines()
	e.failedMachines()
	e.budgets(ctx)
	surged := e.listSurged(ctx)
	if e.processes, err = s.Processes(ctx, c); err != nil {
		return nil, err
	}

	// List the removals last, so that the owner of every change seen above is in the list. Otherwise a new removal's changes would look stale.
	s.Cluster = ""
	e.Removals, err = s.UnfinishedRemovals(ctx, "")
	e.allNamespaces = !apierrors.IsForbidden(err)
	if !e.allNamespaces {
		e.Removals, err = s.UnfinishedRemovals(ctx, c.Namespace)
	}
	e.installed = err == nil
	if request.UnlessMissing(err) == nil {
		e.Policies, err = s.Policies(ctx, c.Namespace)
	}
	if apierrors.IsForbidden(err) {
		f := forbidden(err)
		f.Message += "; so nothing could be told to be stale"
		e.report(f)
		return e.findings, nil
	} else if request.UnlessMissing(err) != nil {
		return nil, err
	}
	e.stuckRemovals()
	e.marks()
	e.leftOnPools()
	e.strays()
	e.leftByPolicies()
	e.leftByProcesses()
	e.leftOnNodes()
	e.leftSurged(surged)
	e.maintenances()
	// Where they cannot be listed, nothing of a rotation's can be told to be stale.
	if rotations, err := s.Rotations(ctx, c.Namespace); request.UnlessMissing(err) == nil {
		e.stuckRotations(rotations)
		e.leftByRotations(rotations)
	}
	return e.findings, nil
}

func (e *exam) report(f Finding) {
	f.Namespace, f.Cluster = e.Cluster.Namespace, e.Cluster.Name
	e.findings = append(e.findings, f)
}

// owned reports whether a removal is still at work. One that is not never will be again.
func (e *exam) owned(by types.UID) bool {
	return slices.ContainsFunc(slices.Concat(e.Removals, e.processes.Running), func(r v1.NodeRemoval) bool { return r.UID == by && !r.Status.Phase.Finished() })
}

func forbidden(err error) Finding {
	return Finding{Check: CheckPermission, Message: err.Error(), Remedies: manually("ask an administrator of the cluster for that permission")}
}
