// Command helm prints what Helm's own engine makes of a chart, so that the tests need no helm binary.
//
//	go run . CHART NAMESPACE [KEY=VALUE...]
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	"helm.sh/helm/v4/pkg/strvals"
)

func main() {
	if err := render(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func render(args []string) error {
	if len(args) < 2 {
		return errors.New("give CHART NAMESPACE [KEY=VALUE...]")
	}
	chart, err := loader.Load(args[0])
	if err != nil {
		return err
	}
	given := common.Values{}
	for _, pair := range args[2:] {
		if err := strvals.ParseInto(pair, given); err != nil {
			return err
		}
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common.KubeVersion{Version: "v1.36.3", Major: "1", Minor: "36"}
	values, err := util.ToRenderValues(chart, given, common.ReleaseOptions{Name: chart.Name(), Namespace: args[1], IsInstall: true}, capabilities)
	if err != nil {
		return err
	}
	files, err := engine.Render(chart, values)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Ext(name) == ".yaml" {
			fmt.Printf("---\n%s\n", files[name])
		}
	}
	return err
}
