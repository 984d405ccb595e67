package rig

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape, by name.
type Metrics map[string]*dto.MetricFamily

var metricsAddress = regexp.MustCompile(`"name":"metrics","addr":"([^"]+)"`)

// Scrape reads the metrics of an operator that was started with --metrics-listen.
func (o *Operator) Scrape(t testing.TB) Metrics {
	t.Helper()
	o.AwaitLog(t, `"name":"metrics"`)
	resp, err := http.Get("http://" + metricsAddress.FindStringSubmatch(o.Log(t))[1] + "/metrics")
	Check(t, err)
	defer resp.Body.Close()
	Equal(t, "the status of /metrics", resp.StatusCode, http.StatusOK)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return Must(parser.TextToMetricFamilies(resp.Body))(t)
}

// Sum adds up the series that have all these labels, each as name=value. Of a histogram it takes the count.
func (m Metrics) Sum(name string, labels ...string) (sum float64, found bool) {
	for _, series := range m[name].GetMetric() {
		if !slices.ContainsFunc(labels, func(want string) bool {
			return !slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName()+"="+l.GetValue() == want })
		}) {
			sum, found = sum+series.GetGauge().GetValue()+series.GetCounter().GetValue()+float64(series.GetHistogram().GetSampleCount()), true
		}
	}
	return sum, found
}

// AwaitMetric waits until Sum has a value. A series that is absent counts as 0.
func (o *Operator) AwaitMetric(t testing.TB, want float64, name string, labels ...string) {
	t.Helper()
	Eventually(t, name+"{"+strings.Join(labels, ",")+"}", func() error {
		scraped := o.Scrape(t)
		got, _ := scraped.Sum(name, labels...)
		return Unless(got == want, "it is %g, want %g: %v", got, want, scraped[name])
	})
}
