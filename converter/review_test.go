package converter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
)

// assertOnly wants one problem that says want, or for "" none.
func assertOnly(t *testing.T, want string, problems []converter.Problem) {
	t.Helper()
	if want == "" {
		assert.Empty(t, problems)
	} else if assert.Len(t, problems, 1) {
		assert.Contains(t, problems[0].String(), want)
	}
}

func TestWarnings(t *testing.T) {
	const (
		shared  = `,"clusterMode":true,"clusterConfig":{"flowId":1}`
		breaker = degrade + `,"slowRatioThreshold":0.5`
	)
	for document, want := range map[string]string{
		flow + `,"remark":"x","id":1}`: "",
		breaker + `}`:                  "",
		goBreak + `,"strategy":2}`:     "",

		flow + `,"IimitApp":"default"}`:                            `did you mean "limitApp"?`,
		goFlow + `,"limitApp":"","grade":1,"strategy":0}`:          `which ignores "limitApp", "grade", "strategy"`,
		flow + `,"enabled":false}`:                                 `"mode": "off"`,
		flow + `,"timeWindw":5}`:                                   "did you mean a degrade rule",
		`{"resource":"a ","count":1}`:                              "spaces around it",
		`{"resource":"a\u200b","count":1}`:                         "invisible character",
		`{"resource":"/a/**","count":1}`:                           "no wildcard",
		`{"resource":"/a/*","count":1,"regex":true}`:               "any number of slashes",
		`{"resource":"[a-z&&[^b]]","count":1,"regex":true}`:        "intersects",
		`{"resource":"a","count":0.5,"grade":0}`:                   "every call is refused",
		flow + `,"grade":0,"controlBehavior":2}`:                   "no effect on a limit of calls in flight",
		flow + `,"grade":0` + shared + `}`:                         "",
		flow + `,"limitApp":"web"` + shared + `}`:                  "",
		param + `,"durationInSec":60` + shared + `}`:               "",
		param + `,"burstCount":5` + shared + `}`:                   "",
		`{"resource":"a","paramIdx":0,"count":0.5,"burstCount":5}`: "a count below 1",
		flow + `,"controlBehavior":1` + shared + `}`:               `"controlBehavior" has no effect on a shared limit`,
		flow + `,"strategy":1,"refResource":"b"` + shared + `}`:    "enforces it alone",
		`{"resource":"a","paramIdx":0,"count":0.0833,"clusterMode":true,"clusterConfig":{"flowId":1,"windowIntervalMs":60000}}`: `its period as "durationInSec"`,

		flow + `,"limitApp":"web "}`:                          `"limitApp" has spaces`,
		flow + `,"strategy":1,"refResource":" b"}`:            `"refResource" has spaces`,
		`{"resource":"a ","count":1,"burst":0}`:               `"resource" has spaces`,
		`{"apiName":"g ","predicateItems":[{"pattern":"/"}]}`: `"apiName" has spaces`,
		`{"resource":"a","limitApp":", "}`:                    "names nobody",
		flow + `,"limitApp":"a,b"}`:                           "not a list",
		flow + `,"limitApp":"Default"}`:                       `did you mean "default"?`,
		flow + `,"refResource":"b"}`:                          "its own traffic",
		flow + `,"controlBehavior":2,"maxQueueingTimeMs":20}`: "hardly any call",
		degrade + `}`:                                             "every call is slow",
		degrade + `,"grade":2}`:                                   "per minute",
		breaker + `,"strategy":1}`:                                `use "grade"`,
		breaker + `,"rtSlowRequestAmount":5}`:                     "since Sentinel 1.8",
		breaker + `,"limitApp":"web"}`:                            "every caller",
		breaker + `,"statSlidingWindowBucketCount":7}`:            "acts as 1",
		`{"resource":"a","count":0.5,"timeWindow":1}`:             "looks like a ratio",
		`{"resource":"a","count":1,"grade":1,"timeWindow":5000}`:  "1h23m20s",
		`{"resource":"a","count":2.5,"paramIdx":0}`:               "loses its fraction",
		param + `,"controlBehavior":1}`:                           "no warm-up",
		param + `,"controlBehavior":2}`:                           `"maxQueueingTimeMs" is 0`,
		goParam + `}`:                                             `"metricType" is absent`,
		`{"resource":"a","limitApp":"b，c"}`:                       "plain commas",
		`{"resource":"a","limitApp":"*"}`:                         "only a caller's name",
		`{"qps":-1}`:                                              "does nothing",
		`{"qps":5,"maxThread":0}`:                                 "use -1",
		gateway + `,"intervalUnit":1}`:                            "taken as 1",
		gateway + `,"regex":true}`:                                "ignored in a gateway rule",
		gateway + `,"clusterMode":true}`:                          "",
		degrade + `,"slowRatioThreshold":0.5,"clusterMode":true}`: "can't be shared",
		gateway + `,"paramItem":{"fieldName":"X-User"}}`:          "limits by client IP",
		`{"apiName":"g","predicateItems":[]}`:                     "matches nothing",
		`{"apiName":"g","predicateItems":[{"pattern":"/a/**"}]}`:  "wildcards included",

		param + `,"paramFlowItemList":[{"object":"a","count":1},{"object":"a","count":2}]}`: "replaces an earlier",
	} {
		t.Run(document, func(t *testing.T) {
			var warnings []converter.Problem
			_, err := converter.Decode([]byte(document), converter.WithWarnings(func(p converter.Problem) { warnings = append(warnings, p) }))
			require.NoError(t, err)
			assertOnly(t, want, warnings)
		})
	}
}

func TestCheckJava(t *testing.T) {
	list := func(rules string) string { return "[" + rules + "]" }
	for document, want := range map[string]string{
		`[]`: "",
		list(flow + `,"grade":"0","id":1,"remark":"x"}`):                              "",
		list(flow + `,"warmUpPeriodSec":null,"maxQueueingTimeMs":null,"Grade":1}`):    "",
		list(flow + `,"statIntervalInMs":1000,"mode":"enforce"}`):                     "",
		list(param + `,"rule":` + param + `,"durationInSec":1}}`):                     "",
		list(gateway + `,"interval":1,"intervalUnit":0}`):                             "",
		list(gateway + `,"intervalSec":60,"interval":1,"intervalUnit":1}`):            "",
		list(degrade + `,"retryTimeoutMs":5000}`):                                     "",
		list(flow + `,"id":"abc"}`):                                                   `"id" is not a whole number`,
		list(gateway + `,"id":"abc"}`):                                                "",
		list(`{"resource":"a","count":0.5}`):                                          "refuses every call",
		list(`{"resource":"/(?P<id>.*)","count":1,"regex":true}`):                     `"(?P<id>" in a regex`,
		list(`{"resource":"[[:digit:]]","count":1,"regex":true}`):                     `"[:digit:]" in a regex`,
		list(`{"resource":"a","limitApp":"b"},{"resource":"a","limitApp":"c"}`):       `rule 2 ("a"): Java ignores all but the first`,
		list(degrade + `},` + degrade + `,"id":2}`):                                   "listed twice",
		list(gateway + `,"paramItem":{"pattern":"2001:db8::1"}}`):                     `write "2001:db8:0:0:0:0:0:1"`,
		list(gateway + `,"clusterMode":true}`):                                        `ignores "clusterMode"`,
		"- " + `{resource: a, count: 1}`:                                              "YAML",
		`[] // none`:                                                                  "comments",
		"\ufeff[]":                                                                    "byte order mark",
		flow + `}`:                                                                    "a single rule",
		`{"flow":[]}`:                                                                 "a bundle",
		list(goFlow + `},` + goFlow + `}`):                                            "sentinel-golang's dialect",
		list(`{"rule":` + param + `}}`):                                               `under "rule"`,
		list(param + `,"rule":` + param + `,"durationInSec":9}}`):                     `under "rule"`,
		list(flow + `,"mode":"shadow"}`):                                              `"mode": "shadow", and enforces the rule`,
		list(flow + `,"mode":"off"}`):                                                 "enforces the rule",
		list(flow + `,"statIntervalInMs":5000}`):                                      `ignores "statIntervalInMs"`,
		list(flow + `,"Grade":0}`):                                                    `knows only "grade"`,
		list(flow + `,"grade":null}`):                                                 `null in "grade"`,
		list(param + `,"durationInSec":null}`):                                        `null in "durationInSec"`,
		list(`{"qps":null,"avgRt":5}`):                                                `null in "qps"`,
		list(`{"avgLoad":5}`):                                                         `ignores "avgLoad"`,
		list(degrade + `,"retryTimeoutMs":250}`):                                      `"timeWindow"`,
		list(degrade + `,"opensAtThreshold":true}`):                                   "opensAtThreshold",
		list(gateway + `,"interval":5,"intervalUnit":1}`):                             "uses 1 second",
		list(gateway + `,"paramItem":{"pattern":"a","matchStrategy":1}}`):             "no prefix match",
		list(`{"resource":"a","limitApp":"b, c"}`):                                    "spaces",
		list(`{"apiName":"g","predicateItems":[{"pattern":"/a","matchStrategy":1}]}`): "matches nothing",

		list(flow + `,"controlBehavior":2,"maxQueueingTimeMs":0,"allowZeroWait":true}`):                 "Java drops",
		list(flow + `,"clusterMode":true,"clusterConfig":{"flowId":1,"fallbackToLocalWhenFail":null}}`): "null in",
	} {
		t.Run(document, func(t *testing.T) {
			notes, err := converter.CheckJava([]byte(document))
			require.NoError(t, err)
			assertOnly(t, want, notes)
		})
	}

	_, err := converter.CheckJava([]byte(`[{}]`))
	require.ErrorContains(t, err, `"resource" is missing`)
}

func TestDifferencesAreNoMisreads(t *testing.T) {
	const shared = `,"clusterMode":true,"clusterConfig":{"flowId":1`
	for rules, want := range map[string]string{
		flow + `}`: "",
		`{"resource":"a","limitApp":"b"},{"resource":"b","limitApp":"b"}`:         "name no caller",
		`{"resource":"a","count":1,"paramIdx":-1}`:                                "negative position",
		param + `},` + param + `,"durationInSec":60}`:                             "still spends",
		param + shared + `}}`:                                                     "admits every call",
		param + shared + `,"fallbackToLocalWhenFail":true}}`:                      "",
		flow + `,"limitApp":"web"` + shared + `}}`:                                "counts every call",
		flow + `,"limitApp":"other","regex":true},` + flow + `,"limitApp":"web"}`: `rule 1 ("a"): in Java, a regex rule`,
	} {
		t.Run(rules, func(t *testing.T) {
			report, err := converter.CompareJava([]byte("[" + rules + "]"))
			require.NoError(t, err)
			assert.Empty(t, report.Misreads)
			assertOnly(t, want, report.Differences)
		})
	}
}
