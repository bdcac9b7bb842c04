package admin_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Prometheus's own engine runs each query of the dashboard on the series of a real
// scrape. Each must give a result, with every label that its legend shows.
func TestGrafanaQueriesFitTheMetrics(t *testing.T) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text, err := os.ReadFile("grafana.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	require.NotEmpty(t, dashboard.Panels)

	var test strings.Builder // in the format of "promtool test rules"
	test.WriteString("tests:\n- interval: 1m\n  input_series:\n")
	h, _ := everyMetric(t)
	for _, series := range regexp.MustCompile(`(?m)^(sluice_\w+)(?:\{(.*)\})? (\S+)$`).FindAllStringSubmatch(get(t, h, "/metrics"), -1) {
		name := fmt.Sprintf(`%s{job="orders",instance="a",%s}`, series[1], series[2])
		fmt.Fprintf(&test, "  - {series: %q, values: %s+%[2]sx10}\n", name, series[3])
	}

	test.WriteString("  promql_expr_test:\n")
	variables := strings.NewReplacer("$job", "orders", "$instance", ".*", "$resource", ".*", "$__rate_interval", "5m")
	expectResult := func(query string, labels ...string) {
		query = variables.Replace(query)
		for _, label := range labels { // keeps only the series that have it
			query = fmt.Sprintf(`(%s) unless on (%s) vector(0)`, query, label)
		}
		// NaN, as from an empty histogram, fails the comparison.
		fmt.Fprintf(&test, "  - {expr: %q, eval_time: 10m, exp_samples: [{value: 1}]}\n", "count(("+query+") < Inf) > bool 0")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			var labels []string
			for _, match := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, match[1])
			}
			expectResult(target.Expr, labels...)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if match := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); match != nil {
			expectResult(match[1], match[2])
		} else {
			assert.Equal(t, "datasource", variable.Type)
		}
	}

	file := filepath.Join(t.TempDir(), "test.yml")
	require.NoError(t, os.WriteFile(file, []byte(test.String()), 0o600))
	promtool(t, "", "test", "rules", file)
}
