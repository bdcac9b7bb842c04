package replay

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// expect runs a trace whose lines say what they want.
func expect(t *testing.T, document, trace string) {
	t.Helper()
	rules, err := converter.Decode([]byte(document))
	require.NoError(t, err)
	var verdicts strings.Builder
	require.NoError(t, Run(t.Context(), strings.NewReader(trace), rules, &verdicts))
	require.Equal(t, strings.Count(trace, `"want"`), strings.Count(verdicts.String(), "\n"))
}

func TestWrongVerdictsFailAfterTheWholeTrace(t *testing.T) {
	const trace = `{"t":0,"load":"flow","rules":[{"resource":"a","count":10,"controlBehavior":2,"maxQueueingTimeMs":200}]}
		{"t":0,"call":"a","want":"pass"}
		{"t":0,"call":"a","want":"wait 10"}
		{"t":0,"call":"a","want":"wait"}
		{"t":0,"call":"a","want":"block degrade"}
		{"t":0,"call":"a","want":"block"}`
	var verdicts strings.Builder
	err := Run(t.Context(), strings.NewReader(trace), core.Rules{}, &verdicts)
	require.ErrorIs(t, err, errWrongVerdict)
	assert.Equal(t, "pass\nwait 100\nwait 200\nblock flow\nblock flow\n", verdicts.String())
	assert.ElementsMatch(t, []string{
		`line 3: wrong verdict: got "wait 100", want "wait 10"`,
		`line 5: wrong verdict: got "block flow", want "block degrade"`,
	}, strings.Split(err.Error(), "\n"))

	err = Run(t.Context(), strings.NewReader(strings.Repeat(`{"t":0,"call":"a","want":"block"}`+"\n", 25)), core.Rules{}, io.Discard)
	require.ErrorContains(t, err, "and 5 more")
}

func TestNamedArguments(t *testing.T) {
	expect(t, `{"resource":"a","paramIdx":0,"paramKey":"user","count":1}`, `
		{"t":0,"call":"a","named":{"user":7,"plan":"free"},"want":"pass"}
		{"t":0,"call":"a","named":{"user":"7"},"want":"pass"}
		{"t":0,"call":"a","named":{"user":null},"want":"pass"}
		{"t":0,"request":"/x","named":{"user":7},"want":"pass"}
		{"t":0,"call":"a","named":{"user":7},"want":"block param-flow"}`)
}

func TestRequestsMeetGatewayRulesAndGroups(t *testing.T) {
	expect(t, `
gw-api-group: [{apiName: api, predicateItems: [{pattern: /api/**, matchStrategy: 1}]}]
gw-flow:
  - {resource: /login, count: 1, intervalSec: 60, paramItem: {parseStrategy: 0}}
  - {resource: api, count: 1, intervalSec: 60, paramItem: {parseStrategy: 2, fieldName: X-Key}}
flow: [{resource: /export, count: 1, grade: 0}, {resource: /paced, count: 10, controlBehavior: 2}]
degrade: [{resource: /pay, grade: 2, count: 0, minRequestAmount: 1, timeWindow: 5}]
authority: [{resource: /payroll, limitApp: hr}]`, `
		{"t":0,"request":"POST /login?next=/","ip":"203.0.113.1","want":"pass"}
		{"t":0,"request":"POST /login","ip":"203.0.113.1","want":"block gw-flow"}
		{"t":0,"request":"POST /login","ip":"203.0.113.2","want":"pass"}
		{"t":0,"request":"/api/a","headers":{"x-key":"k"},"want":"pass"}
		{"t":0,"request":"GET http://shop.example/api/b","headers":{"X-Key":"k"},"want":"block gw-flow"}
		{"t":0,"request":"/export","rt":50,"want":"pass"}
		{"t":49,"request":"/export","want":"block flow"}
		{"t":50,"request":"/export","want":"pass"}
		{"t":50,"request":"/paced","want":"pass"}
		{"t":50,"request":"/paced","want":"wait 100"}
		{"t":60,"request":"/pay","error":true,"want":"pass"}
		{"t":61,"request":"/pay","want":"block degrade"}
		{"t":61,"request":"/payroll","origin":"hr","want":"pass"}
		{"t":61,"request":"/payroll","want":"block authority"}`)
}

func TestRequestsMeetTemplatesAndQuotas(t *testing.T) {
	expect(t, `- {resource: "/reports/{id}", limit: 1, per: hour, by: "path:id", when: {method: POST}}`, `
		{"t":0,"request":"POST /reports/7","want":"pass"}
		{"t":0,"request":"POST /reports/7","want":"block quota"}
		{"t":0,"request":"GET /reports/7","want":"pass"}
		{"t":0,"request":"POST /reports/8","want":"pass"}`)
}

func TestClusterRulesKeepTheirSharedMeaning(t *testing.T) {
	expect(t, `
flow:
  - {resource: minute, count: 0.05, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1, windowIntervalMs: 60000}}
  - {resource: crawl, count: 1, limitApp: crawler, clusterMode: true, clusterConfig: {flowId: 2}}
param-flow:
  - {resource: sms, paramIdx: 0, count: 2, durationInSec: 86400, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}}
quota:
  - {resource: api, limit: 1, per: day, timeZone: Asia/Shanghai, by: "arg:user"}`, `
		# The window of a minute holds three calls, and they may come together.
		{"t":0,"call":"minute","n":2,"want":"pass"}
		{"t":0,"call":"minute","want":"pass"}
		{"t":0,"call":"minute","want":"block flow"}
		{"t":0,"call":"crawl","origin":"crawler","want":"pass"}
		{"t":0,"call":"crawl","origin":"crawler","want":"block flow"}
		{"t":0,"call":"crawl","origin":"web","want":"pass"}
		{"t":0,"call":"sms","args":["ann"],"n":2,"want":"pass"}
		{"t":0,"call":"api","named":{"user":"ann"},"want":"pass"}
		{"t":60000,"call":"minute","want":"pass"}
		{"t":3600000,"call":"sms","args":["ann"],"want":"block param-flow"}
		// The trace starts at 06:14 in Shanghai, so midnight is 17 h 46 min later.
		{"t":63959999,"call":"api","named":{"user":"ann"},"want":"block quota"}
		{"t":63960000,"call":"api","named":{"user":"ann"},"want":"pass"}
		{"t":86400000,"call":"sms","args":["ann"],"want":"pass"}`)
}

func TestBadDetails(t *testing.T) {
	for text, want := range map[string]string{
		`{"t":0,"call":"a","want":"allow"}`:     `use "pass"`,
		`{"t":0,"call":"a","want":"block flo"}`: `"want" can't be`,
		`{"t":0,"host":{},"want":"pass"}`:       `"want" belongs`,
		`{"t":0,"call":"a","ip":"::1"}`:         `belong to a "request"`,
		`{"t":0,"call":"a","named":{"a":[1]}}`:  "cannot be a list",
		`{"t":0,"request":"GET orders"}`:        "a method and a path",
		`{"t":0,"request":"/","ip":"a"}`:        "an IP address",
	} {
		assert.ErrorContains(t, Run(t.Context(), strings.NewReader(text), core.Rules{}, io.Discard), want)
	}
}
