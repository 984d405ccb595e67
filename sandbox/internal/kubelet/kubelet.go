// Package kubelet plays every node's kubelet with KWOK.
package kubelet

import (
	"context"
	_ "embed"
	"fmt"
	"io"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	nodestages "sigs.k8s.io/kwok/kustomize/stage/node/fast"
	podstages "sigs.k8s.io/kwok/kustomize/stage/pod/fast"
	kwokapi "sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/config"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	kwoklog "sigs.k8s.io/kwok/pkg/log"
)

const (
	// PowerLabel is "on" on a Node whose kubelet runs.
	PowerLabel = "sandbox.nodeshed.io/power"
	// StartAnnotation gives the seconds from a pod's scheduling to its readiness.
	StartAnnotation = "sandbox.nodeshed.io/start-seconds"
	// RunAnnotation gives the seconds from a pod's readiness to its success. Without it, the pod runs for ever.
	RunAnnotation = "sandbox.nodeshed.io/run-seconds"
	// StopAnnotation gives the seconds that a pod takes to end, within its grace period.
	StopAnnotation = "sandbox.nodeshed.io/stop-seconds"

	crashLoopAnnotation = "sandbox.nodeshed.io/crash-loop"
)

//go:embed crash-loop.yaml
var crashLoopStage string

//go:embed complete.yaml
var completeStage string

// Start runs the kubelets of one cluster until ctx ends.
func Start(ctx context.Context, cfg *rest.Config, log io.Writer) error {
	cfg = rest.CopyConfig(cfg)
	cfg.ContentType = "application/vnd.kubernetes.protobuf"
	clients, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return err
	}
	stages, err := loadStages()
	if err != nil {
		return err
	}
	kwok, err := controllers.NewController(controllers.Config{
		Clock:                        clock.RealClock{},
		TypedClient:                  clients,
		ManageNodesWithLabelSelector: PowerLabel + "=on",
		CIDR:                         "10.128.0.0/12",
		LocalStages:                  stages,
		PodPlayStageParallelism:      16,
		NodePlayStageParallelism:     4,
		PodsOnNodeSyncParallelism:    2,
		ID:                           "sandbox",
	})
	if err != nil {
		return err
	}
	return kwok.Start(kwoklog.NewContext(ctx, kwoklog.NewLogger(log, kwoklog.LevelWarn)))
}

// loadStages takes KWOK's stages and has them obey our annotations.
func loadStages() (map[kwokapi.StageResourceRef][]*kwokapi.Stage, error) {
	crashLoops := annotation(crashLoopAnnotation)
	stages := map[kwokapi.StageResourceRef][]*kwokapi.Stage{}
	for _, s := range []struct{ text, when, seconds string }{
		{text: nodestages.DefaultNodeInit},
		{text: crashLoopStage, when: crashLoops + ` != null`},
		{text: podstages.DefaultPodReady, when: crashLoops + ` == null`, seconds: seconds(StartAnnotation)},
		{text: completeStage, seconds: seconds(RunAnnotation)},
		// KWOK deletes by name. Acting on the echo of its own deletion could
		// hit a StatefulSet's next pod.
		{text: podstages.DefaultPodDelete, when: `.metadata.deletionGracePeriodSeconds > 0`,
			seconds: "[" + seconds(StopAnnotation) + ", .metadata.deletionGracePeriodSeconds] | min"},
	} {
		stage, err := config.UnmarshalWithType[*kwokapi.Stage](s.text)
		if err != nil {
			return nil, fmt.Errorf("reading a KWOK stage: %w", err)
		}
		if s.when != "" {
			stage.Spec.Selector.MatchExpressions = append(stage.Spec.Selector.MatchExpressions, kwokapi.MatchExpression{
				JQ: &kwokapi.SelectorJQ{Key: "(" + s.when + ") | tostring", Operator: kwokapi.SelectorOpIn, Values: []string{"true"}},
			})
		}
		if s.seconds != "" {
			stage.Spec.Delay = &kwokapi.StageDelay{DurationMilliseconds: new(int64(0)), DurationFrom: &kwokapi.ExpressionFrom{
				JQ: &kwokapi.ExpressionJQ{Expression: `"\(` + s.seconds + `)s"`},
			}}
		}
		stages[stage.Spec.ResourceRef] = append(stages[stage.Spec.ResourceRef], stage)
	}
	return stages, nil
}

func annotation(key string) string { return fmt.Sprintf(".metadata.annotations[%q]", key) }

func seconds(key string) string { return "(" + annotation(key) + ` // "0" | tonumber)` }
