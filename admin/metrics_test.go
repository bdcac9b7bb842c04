package admin_test

import (
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
	"github.com/sluice/sluice/internal/testserver"
)

// passedBy parses a scrape as Prometheus does, and returns sluice_passed_total by resource.
func passedBy(t *testing.T, h http.Handler) map[string]float64 {
	t.Helper()
	parser := expfmt.TextParser{}
	families, err := parser.TextToMetricFamilies(strings.NewReader(get(t, h, "/metrics")))
	require.NoError(t, err)
	require.NotContains(t, families, "sluice_forged")
	passed := make(map[string]float64)
	for _, metric := range families["sluice_passed_total"].GetMetric() {
		passed[metric.GetLabel()[0].GetValue()] = metric.GetCounter().GetValue()
	}
	require.Len(t, passed, len(families["sluice_passed_total"].GetMetric()), "a series is repeated")
	return passed
}

// throughRegistry serves the collector by way of a registry that checks every series.
func throughRegistry(h *admin.Handler) http.Handler {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(h.Collector())
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// everyMetric returns a handler that has a series in each family that the alerts and the dashboard use.
func everyMetric(t *testing.T) (*admin.Handler, *admintest.File) {
	p := admintest.Start(t, core.WithCluster(fixedCluster{health: core.ClusterHealth{Connected: true, FleetSize: 3, RoundTrips: 40, Fallbacks: 2, Outages: 4, Restored: 5, Forgotten: 6}}))
	p.Engine.ReportIdle(func(core.Rule) string { return "no call has an origin" })
	file := p.Bind(`[{"resource":"shut","count":0}]`)
	file.Publish("{")
	p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "trial", Mode: core.Shadow}, {Resource: "idle", LimitApp: "shop"}}, Degrade: []core.DegradeRule{breakerOn("db")}})
	p.Call(2, "shut", nil, core.Inbound())
	p.Call(1, "/page", nil, core.Inbound(), core.Also("group"))
	p.Call(3, "trial", nil)
	p.FillAdaptiveLimit("full", 2)
	p.Call(5, "db", errWork)
	for _, name := range admintest.HostileNames {
		p.Call(1, name, nil)
	}
	_, err := p.Engine.Enter(t.Context(), "trial")
	require.NoError(t, err)
	return admin.New(p.Engine, admin.WithSources(file.Binding, file.Binding)), file
}

func TestMetrics(t *testing.T) {
	h, file := everyMetric(t)
	source := `{source="` + file.Status().Source + `"}`
	for _, served := range []http.Handler{h, throughRegistry(h)} {
		assert.Subset(t, strings.Split(get(t, served, "/metrics"), "\n"), []string{
			`sluice_passed_total{resource="trial"} 4`,
			`sluice_in_flight{resource="trial"} 1`,
			`sluice_shadow_blocked_total{kind="flow",resource="trial"} 4`,
			`sluice_blocked_total{kind="flow",resource="shut"} 2`,
			`sluice_blocked_total{kind="degrade",resource="db"} 3`,
			`sluice_errors_total{resource="db"} 2`,
			`sluice_breaker_state{resource="db"} 2`,
			`sluice_inbound_passed_total 1`,
			`sluice_inbound_blocked_total 2`,
			`sluice_inbound_response_seconds_count 1`,
			`sluice_rules_idle 1`,
			`sluice_evictions_total 0`,
			`sluice_rules{kind="flow"} 4`,
			`sluice_source_up` + source + ` 1`,
			`sluice_source_refusing` + source + ` 1`,
			`sluice_source_refusals_total` + source + ` 1`,
			`sluice_source_rules` + source + ` 1`,
			`sluice_source_on_baseline` + source + ` 0`,
			`sluice_source_copy_failing` + source + ` 0`,
			`sluice_cluster_up 1`,
			`sluice_cluster_fleet_size 3`,
			`sluice_cluster_round_trips_total 40`,
			`sluice_cluster_fallbacks_total 2`,
			`sluice_cluster_outages_total 4`,
			`sluice_cluster_restored_counters_total 5`,
			`sluice_cluster_forgotten_counts_total 6`,
		})
	}
}

func TestQuotasAreCountedByName(t *testing.T) {
	p := admintest.Start(t)
	p.Load(core.Rules{Quota: []core.QuotaRule{{Resource: "api", Name: "free", Limit: 1, Per: core.PerHour}}})
	p.Call(4, "api", nil)
	h := admin.New(p.Engine)
	for _, served := range []http.Handler{h, throughRegistry(h)} {
		assert.Contains(t, get(t, served, "/metrics"), `sluice_quota_blocked_total{quota="free",resource="api"} 3`)
	}
}

func TestTheShadowCounterNeverFalls(t *testing.T) {
	p := admintest.Start(t)
	h := admin.New(p.Engine)
	rate := core.FlowRule{Resource: "trial", Mode: core.Shadow}
	inFlight := core.FlowRule{Resource: "trial", Mode: core.Shadow, Grade: core.InFlight}
	enforced := core.FlowRule{Resource: "trial"}
	for _, step := range []struct {
		rules []core.FlowRule
		want  string
	}{
		{[]core.FlowRule{rate, inFlight}, "10"},
		{[]core.FlowRule{rate}, "15"},
		{nil, "15"},
		{[]core.FlowRule{enforced}, "15"},
		{[]core.FlowRule{rate}, "20"},
	} {
		p.Load(core.Rules{Flow: step.rules})
		get(t, h, "/metrics")
		p.Call(5, "trial", nil)
		assert.Contains(t, get(t, h, "/metrics"), `sluice_shadow_blocked_total{kind="flow",resource="trial"} `+step.want+"\n")
	}
}

func TestResponseTimeIsInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := admintest.Start(t)
		for range 2 {
			entry, _ := p.Engine.Enter(t.Context(), "slow", core.Inbound())
			time.Sleep(250 * time.Millisecond)
			entry.Exit(nil)
		}
		metrics := get(t, admin.New(p.Engine), "/metrics")
		assert.Subset(t, strings.Split(metrics, "\n"), []string{
			`sluice_inbound_response_seconds_bucket{le="0.1"} 0`,
			`sluice_inbound_response_seconds_bucket{le="0.25"} 2`,
			`sluice_inbound_response_seconds_bucket{le="30"} 2`,
			`sluice_inbound_response_seconds_bucket{le="+Inf"} 2`,
			`sluice_inbound_response_seconds_sum 0.5`,
		})
		assert.Contains(t, metrics,
			"sluice_response_seconds_sum{resource=\"slow\"} 0.5\nsluice_response_seconds_count{resource=\"slow\"} 2\n")
	})
}

func TestHostileNamesStayTextInMetrics(t *testing.T) {
	p := admintest.Start(t)
	long := strings.Repeat("é", 5000)
	for _, name := range append([]string{"", long + "1", long + "2"}, admintest.HostileNames...) {
		p.Call(1, name, nil)
	}
	h := admin.New(p.Engine)
	for _, served := range []http.Handler{h, throughRegistry(h)} {
		passed := passedBy(t, served)
		assert.Len(t, passed, 3+len(admintest.HostileNames))
		for _, name := range admintest.HostileNames[:5] {
			assert.Contains(t, passed, name)
		}
		for label := range passed {
			assert.Less(t, len(label), 300)
		}
	}
}

// Under a flood the engine forgets names. Labels must stay few and the same,
// their counters must never fall, and a rule's resource must get one regardless.
func TestLabelsAreBoundedUnderAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, random := admintest.Start(t), rand.New(rand.NewPCG(7, 7))
		p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "late", Count: 10}}})
		h := admin.New(p.Engine, admin.WithMaxResources(50))
		names := numbered("/flood/", 40_000)

		var passed map[string]float64
		for range 10 {
			for range 4000 {
				p.Call(1, names[random.IntN(len(names))], nil)
			}
			before := passed
			passed = passedBy(t, h)
			require.Len(t, passed, 51)
			for label, n := range before {
				require.GreaterOrEqual(t, passed[label], n, label)
			}
		}
		assert.Greater(t, passed["(other)"], 35_000.0)

		p.Call(3, "late", nil)
		assert.InDelta(t, 3, passedBy(t, h)["late"], 0)

		time.Sleep(61 * time.Minute)
		passedBy(t, h)
		later := passedBy(t, h)
		assert.Len(t, later, 52)
		assert.NotSubset(t, later, passed, "forgotten names still hold their labels")
	})
}

func TestScrapesAmidCallsLoseNothing(t *testing.T) {
	p := admintest.Start(t)
	h := admin.New(p.Engine)
	var busy sync.WaitGroup
	for _, path := range []string{"/metrics", "/metrics", "/status", "/traffic"} {
		busy.Go(func() {
			for range 50 {
				p.Call(100, "hot", nil)
				request(h, http.MethodGet, path)
			}
		})
	}
	busy.Wait()
	assert.Equal(t, map[string]float64{"hot": 20_000}, passedBy(t, h))
}

func TestTwoEnginesShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"in", "out"} {
		p := admintest.Start(t)
		p.Call(1, "r", nil)
		prometheus.WrapRegistererWith(prometheus.Labels{"engine": name}, registry).MustRegister(admin.New(p.Engine).Collector())
	}
	metrics := get(t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/")
	assert.Contains(t, metrics, `sluice_passed_total{engine="in",resource="r"} 1`)
	assert.Contains(t, metrics, `sluice_passed_total{engine="out",resource="r"} 1`)
}

func TestOtherCollectorsAreServedButNotCollected(t *testing.T) {
	h := admin.New(admintest.Start(t).Engine, admin.WithCollectors(collectors.NewGoCollector()))
	assert.Contains(t, get(t, h, "/metrics"), "go_goroutines")
	assert.NotContains(t, get(t, throughRegistry(h), "/metrics"), "go_goroutines")
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		testserver.Unavailable(t, "promtool", err)
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/operating.md")
	require.NoError(t, err)
	descs := make(chan *prometheus.Desc, 100)
	admin.New(admintest.Start(t).Engine).Collector().Describe(descs)
	close(descs)
	for desc := range descs {
		name := regexp.MustCompile(`sluice_\w+`).FindString(desc.String())
		assert.True(t, strings.Contains(string(manual), "`"+name), name)
	}
}

func TestAlerts(t *testing.T) {
	h, _ := everyMetric(t)
	metrics := get(t, h, "/metrics")
	alerts, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`sluice_\w+`).FindAllString(string(alerts), -1) {
		assert.Contains(t, metrics, "# TYPE "+name+" ")
	}

	promtool(t, metrics, "check", "metrics")
	promtool(t, "", "check", "rules", "alerts.yml")
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}
