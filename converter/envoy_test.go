package converter_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

const envoyFile = `domain: shop # as in Envoy's filter
descriptors:
  - key: plan
    value: free
    rate_limit: {unit: HOUR, requests_per_unit: 1000}
    descriptors:
      - key: remote_address
        detailed_metric: true
        rate_limit:
          name: per-ip
          unit: minute
          requests_per_unit: 60 # agreed with sales
  - key: path
    value: /files/*
    share_threshold: true
    shadow_mode: true
    rate_limit: {unit: month, requests_per_unit: 5, replaces: [{name: per-ip}]}
  - {key: port, value: 8080, rate_limit: {unlimited: true}}
  - {key: user, value: mallory, rate_limit: {unit: second, requests_per_unit: 0}}
  - {key: user, value: ann}
  - count: 50
    resources: [{key: destination_cluster, value: orders}]
`

func decodeEnvoy(t *testing.T, text string) core.Rules {
	t.Helper()
	rules, err := converter.Decode([]byte(text), converter.WithWarnings(func(p converter.Problem) { t.Error(p) }))
	require.NoError(t, err)
	return rules
}

func TestEnvoyFilesAreExplainedLimitByLimit(t *testing.T) {
	rules := decodeEnvoy(t, envoyFile)
	var sentences []string
	for _, limit := range rules.Envoy[0].Split() {
		sentences = append(sentences, limit.String())
	}
	assert.Equal(t, []string{
		`"shop" admits 1000 requests each hour when "plan" is "free"`,
		`"shop" admits 60 requests each minute for each "remote_address" when "plan" is "free" (named "per-ip")`,
		`"shop" admits 5 requests every 30 days when "path" matches "/files/*", in place of "per-ip" (shadow: only reports what it would refuse)`,
		`"shop" admits all requests when "port" is "8080"`,
		`"shop" admits no requests when "user" is "mallory"`,
		`"shop" admits all requests when "user" is "ann"`,
		`"shop" admits 50 requests each second when "destination_cluster" is "orders"`,
	}, sentences)

	java, err := converter.CompareJava([]byte(envoyFile))
	require.NoError(t, err)
	assert.Zero(t, java)

	text, err := converter.Encode(rules)
	require.NoError(t, err)
	assert.Equal(t, rules, decodeEnvoy(t, string(text)))
	text, err = converter.ToJSON([]byte(envoyFile))
	require.NoError(t, err)
	assert.Empty(t, converter.Diff(rules, decodeEnvoy(t, string(text))))
}

func TestEnvoyEditsAreShownAndPatchedLimitByLimit(t *testing.T) {
	edited := strings.Replace(envoyFile, "60 #", "0 #", 1)
	before, after := decodeEnvoy(t, envoyFile), decodeEnvoy(t, edited)
	assert.Equal(t, `[~ envoy: "shop" admits no requests for each "remote_address" when "plan" is "free" (named "per-ip") [rate_limit.requests_per_unit: 60 -> 0]]`,
		fmt.Sprint(converter.Diff(before, after)))
	patched, err := converter.Patch([]byte(envoyFile), after)
	require.NoError(t, err)
	assert.Equal(t, edited, string(patched))

	// The first wildcard that matches wins, so their order is a change too.
	const wildcards = "domain: shop\ndescriptors: [{key: k, value: %s}, {key: k, value: %s}]"
	assert.Len(t, converter.Diff(decodeEnvoy(t, fmt.Sprintf(wildcards, "a*", "ab*")), decodeEnvoy(t, fmt.Sprintf(wildcards, "ab*", "a*"))), 1)
}

func TestEnvoyErrorsPointAtTheirDescriptor(t *testing.T) {
	for _, c := range []struct{ old, edit, want string }{
		{"unit: minute", "unit: fortnight", `line 11, column 11: envoy rule 1 ("shop"): "unit" can't be "fortnight"`},
		{"60 #", "-1 #", `line 12, column 11: envoy rule 1 ("shop"): "requests_per_unit" can't be -1`},
		{"60 #", "4294967296 #", "from 0 to 4294967295"},
		{"  requests_per_unit: 60", "requests_per_unit: 60", `indent it under "rate_limit"`},
		{"requests_per_unit: 60", "request_per_unit: 60", `did you mean "requests_per_unit"?`},
		{"{unit: HOUR, requests_per_unit: 1000}", "{}", `"unit" is missing`},
		{"/files/*", "/files/", `line 15, column 5: envoy rule 1 ("shop"): "share_threshold" can't be true`},
		{"{unlimited: true}", "{unlimited: true, unit: day}", "left out of an unlimited descriptor"},
		{"value: ann", "value: mallory", "line 20, column 6"},
		{"{key: user, value: ann}", "{value: ann}", `"key" is missing`},
		{"count: 50\n    ", "", `"count" is missing`},
		{"count: 50", "key: k\n    count: 50", "no key, value"},
		{"domain: shop", "domain:", `"domain" can't be null`},
	} {
		_, err := converter.Decode([]byte(strings.Replace(envoyFile, c.old, c.edit, 1)))
		assert.ErrorContains(t, err, c.want, c.edit)
	}
}

func TestAnEngineReportsThatItCannotApplyEnvoyRules(t *testing.T) {
	var log strings.Builder
	engine := core.New(core.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	defer engine.Close()
	require.NoError(t, engine.Load("file", decodeEnvoy(t, envoyFile)))
	assert.Contains(t, engine.Rules()[0].Idle, "ratelimit-server")
	assert.Contains(t, log.String(), "cannot apply")
}
