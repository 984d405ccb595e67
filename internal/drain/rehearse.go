package drain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// These keep a slow webhook, or one that hears of every pod, from holding up a plan.
const (
	mostRehearsals    = 200
	rehearsalsTimeout = 5 * time.Second
)

// Rehearse sends a dry-run eviction for one pod of each workload on the machines that a webhook would be asked about.
// Kubernetes admits only webhooks that have no side effects then. A workload is left out if no answer comes, or RBAC forbids asking.
func Rehearse(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, machines []*fleet.Machine) verdict.Rehearsals {
	if snapshot == nil || len(snapshot.EvictionWebhooks) == 0 {
		return nil
	}
	pods := toRehearse(snapshot, machines)
	return rehearse(ctx, api, snapshot, pods[:min(len(pods), mostRehearsals)])
}

// RehearseAll is Rehearse for a whole cluster. It goes on past the limit of one plan, for as long as answers come.
func RehearseAll(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, machines []*fleet.Machine) verdict.Rehearsals {
	if len(snapshot.EvictionWebhooks) == 0 {
		return nil
	}
	all := verdict.Rehearsals{}
	for pods := range slices.Chunk(toRehearse(snapshot, machines), mostRehearsals/4) {
		answers := rehearse(ctx, api, snapshot, pods)
		if len(answers) == 0 {
			break
		}
		maps.Copy(all, answers)
	}
	return all
}

func rehearse(ctx context.Context, api kubernetes.Interface, snapshot *workload.Snapshot, pods []*corev1.Pod) verdict.Rehearsals {
	ctx, cancel := context.WithTimeout(ctx, rehearsalsTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	var mu sync.Mutex
	answers := verdict.Rehearsals{}
	for _, pod := range pods {
		group.Go(func() error {
			opts := deleteOptions(pod, nil)
			opts.DryRun = []string{metav1.DryRunAll}
			// Webhooks are told of a dry run only by the parameter.
			err := eviction(api, pod, opts).Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
			if denial := cmp.Or(verdict.DenialOf(err), verdict.BrokenWebhook(err)); denial != nil || err == nil || apierrors.IsTooManyRequests(err) {
				mu.Lock()
				defer mu.Unlock()
				answers[snapshot.OwnerOf(pod)] = denial
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return answers
}

// toRehearse puts the pods of operators first, since those are the ones that webhooks are there for.
func toRehearse(snapshot *workload.Snapshot, machines []*fleet.Machine) []*corev1.Pod {
	var custom, plain []*corev1.Pod
	seen := sets.New[workload.Owner]()
	for _, m := range machines {
		node := snapshot.NodeOf(m.MachineRef)
		if node == nil {
			continue
		}
		for _, pod := range verdict.PodsOf(snapshot, m, node) {
			owner := snapshot.OwnerOf(pod.Pod)
			if pod.Handling != verdict.Evict || !workload.Live(pod.Pod) || seen.Has(owner) || len(snapshot.WebhooksOf(pod.Pod)) == 0 {
				continue
			}
			seen.Insert(owner)
			if workload.CustomOwner(pod.Pod) != nil {
				custom = append(custom, pod.Pod)
			} else {
				plain = append(plain, pod.Pod)
			}
		}
	}
	return slices.Concat(custom, plain)
}
