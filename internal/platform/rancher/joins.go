package rancher

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// rejoinPatience is how long Rancher may take over an etcd member, with the restarts that come before it.
const rejoinPatience = 5 * time.Minute

// nodePlan is what a machine's plan Secret tells of its place in the cluster.
type nodePlan struct {
	initNode bool
	// joinURL is where others join this machine, and joinedTo the joinURL that it uses itself.
	joinURL, joinedTo string
}

// nodePlans are by machine. They are empty in a cached snapshot, and err says why if they could not be read.
type nodePlans struct {
	of  map[types.NamespacedName]nodePlan
	err error
}

// readPlans reads only the Secrets' metadata.
func (l *Layer) readPlans(ctx context.Context, q fleet.Query) nodePlans {
	if q.Cached {
		return nodePlans{}
	}
	server, err := metadata.NewForConfigAndClient(l.server.Config, l.server.HTTP)
	if err != nil {
		return nodePlans{err: err}
	}
	opts := metav1.ListOptions{LabelSelector: machineNameLabel, FieldSelector: "type=" + planSecretType}
	if q.Cluster != "" {
		opts.LabelSelector += "," + clusterLabel + "=" + q.Cluster
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	secrets, err := server.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(q.Namespace).List(ctx, opts)
	if err != nil {
		return nodePlans{err: err}
	}
	plans := nodePlans{of: map[types.NamespacedName]nodePlan{}}
	for _, s := range secrets.Items {
		plans.of[types.NamespacedName{Namespace: s.Namespace, Name: s.Labels[machineNameLabel]}] = nodePlan{
			initNode: s.Labels[initNodeLabel] == "true", joinURL: s.Annotations[joinURLAnnotation], joinedTo: s.Annotations[joinedToAnnotation]}
	}
	return plans
}

func (p nodePlans) get(c *fleet.Cluster, m *fleet.Machine) nodePlan {
	return p.of[types.NamespacedName{Namespace: c.Namespace, Name: m.Name}]
}

// joinedTo names the machines that use a server to reach the cluster.
func (p nodePlans) joinedTo(c *fleet.Cluster, server *fleet.Machine) []string {
	url := p.get(c, server).joinURL
	return namesOf(c, func(m *fleet.Machine) bool { return m != server && url != "" && p.get(c, m).joinedTo == url })
}

func namesOf(c *fleet.Cluster, matches func(*fleet.Machine) bool) (names []string) {
	for _, m := range c.Machines {
		if matches(m) {
			names = append(names, fleet.DisplayName(m.MachineRef))
		}
	}
	return names
}

// describeJoins says what restarts when a server goes, and what can keep Rancher from letting it go.
func (c *Cluster) describeJoins(cluster *fleet.Cluster, m *fleet.Machine, plans nodePlans) {
	if plans.get(cluster, m).initNode {
		m.Caution = "is Rancher's init node: another etcd machine takes over, and every other etcd and control-plane machine restarts"
	}
	if plans.err != nil {
		m.Warnings = append(m.Warnings, "may have machines joined to it, which would restart; Rancher's plan Secrets could not be read: "+text.Clip(plans.err.Error(), 200))
	}
	joined := plans.joinedTo(cluster, m)
	if len(joined) > 0 {
		m.Warnings = append(m.Warnings, "has machines joined to it, which restart to join another server: "+text.List(joined))
	}
	// Rancher changes one machine of a role at a time, and counts one that is down as that one.
	unwell := namesOf(cluster, func(o *fleet.Machine) bool { return o != m && o.Joined() && !o.Healthy && !o.Deleting })
	if len(joined) > 0 && len(unwell) > 0 && m.Has(v1.RoleEtcd) {
		m.Warnings = append(m.Warnings, fmt.Sprintf("is kept by Rancher until no machine is joined to it, and that can wait for good while %s is unhealthy; fix or remove that first", text.List(unwell)))
	}
	if m.Waiting.Object == memberHook {
		m.Waiting = c.memberWait(joined, unwell)
	}
}

func (c *Cluster) memberWait(joined, unwell []string) fleet.Wait {
	wait := fleet.Wait{For: "waiting for Rancher to take its member out of etcd", Patience: rejoinPatience, Partial: true,
		Remedies: v1.Remedies{fleet.Manually("look at the condition Updated of Rancher's Cluster " + c.Name + ", and at Rancher's log")}}
	if len(joined) == 0 {
		return wait
	}
	wait.For = "Rancher keeps it while machines are joined to it: " + text.List(joined)
	if len(unwell) > 0 {
		wait.Cause, wait.Object = v1.CauseHook, memberHook
		wait.Remedies = v1.Remedies{fleet.Manually("fix " + text.List(unwell)), fleet.ByReplacing("", unwell[0])}
		if updated := c.condition("Updated"); updated.Status != metav1.ConditionTrue && updated.Message != "" {
			wait.For += "; Rancher says: " + text.Clip(updated.Message, 300)
		}
	}
	return wait
}
