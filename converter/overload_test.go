package converter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func TestOverloadKeys(t *testing.T) {
	const adaptive = `"resource":"a","adaptive":true`
	for document, want := range map[string]string{
		`[{` + adaptive + `,"grade":0,"count":9}]`:                       `{"adaptive":true,"count":9,"maxQueueingTimeMs":500}`,
		`[{` + adaptive + `,"grade":0,"count":9,"maxQueueingTimeMs":0}]`: `{"maxQueueingTimeMs":0}`,
		`{"flow":[{` + adaptive + `}]}`:                                  `{"grade":0,"count":2147483647}`,
		`{"flow":[{` + adaptive + `,"count":9}]}`:                        `{"grade":0,"count":9}`,
		`{"flow":[{"resource":"a","throttle":true,"retryBudget":0.1}]}`:  `{"count":2147483647,"throttle":true,"retryBudget":0.1}`,
		`{"flow":[` + flow + `,"throttle":true}]}`:                       `{"grade":1,"count":1}`,
		flow + `,"priorities":[{"limitApp":"b","priority":"bulk"}]}`:     `{"priorities":[{"limitApp":"b","priority":"bulk"}]}`,
		flow + `,"priorities":[],"throttle":"soft","adaptiv":1}`:         `{"priorities":[],"throttle":null}`,
		`[{"adaptive":true}]`:                                            `{"adaptive":true,"qps":-1}`,
	} {
		t.Run(document, func(t *testing.T) {
			assertSubset(t, parse(t, []byte("["+want+"]")), parse(t, requireRoundTrip(t, decode(t, document), "")))
		})
	}
	assert.Equal(t, core.NoWait, decode(t, `{`+adaptive+`,"grade":0,"count":9,"maxQueueingTimeMs":0}`).Flow[0].MaxQueueingTime)
	assert.Len(t, decode(t, `[{"adaptive":true},{"qps":1}]`).System, 2)
	assert.Len(t, decode(t, `{"system":[{"qps":1},{"adaptive":true}]}`).System, 2)

	for document, want := range map[string]string{
		`[{` + adaptive + `,"grade":0}]`:                             `"count" is missing`,
		`{"flow":[{"resource":"a","throttle":false}]}`:               `"count" is missing`,
		flow + `,"adaptive":true}`:                                   "a rate cannot be adaptive",
		flow + `,"retryBudget":10}`:                                  "a share from 0 to 1",
		flow + `,"priorities":[{"limitApp":"b","priority":"high"}]}`: `"critical" (refused last)`,
		flow + `,"priorities":[{"limitApp":"b","priority":"low"},{"limitApp":"b","priority":"low"}]}`: `column 76: flow rule 1 ("a"): "limitApp" can't be "b"`,
		`[{"qps":1},{"adaptive":true}]`: "Java switch all system rules off",
	} {
		t.Run(document, func(t *testing.T) { assertOnly(t, want, errorsOf(t, document)) })
	}
}

func TestJavaMayShareAnAdaptiveRule(t *testing.T) {
	report, err := converter.CompareJava([]byte(`[{"resource":"a","adaptive":true,"grade":0,"count":2147483647}]`))
	require.NoError(t, err)
	assert.Empty(t, report.Misreads)
	assertOnly(t, `Java ignores "adaptive"`, report.Differences)
}

func TestPatchOverloadKeys(t *testing.T) {
	const text = "flow:\n  - {resource: a, adaptive: true}\n"
	rules := decode(t, text)
	rules.Flow[0].MaxQueueingTime, rules.Flow[0].Priorities = core.NoWait, &core.Priorities{{LimitApp: "b", Priority: core.PriorityLow}}
	got, err := converter.Patch([]byte(text), rules)
	require.NoError(t, err)
	assert.Equal(t, "flow:\n  - {resource: a, adaptive: true, maxQueueingTimeMs: 0, priorities: [{limitApp: b, priority: low}]}\n", string(got))
}
