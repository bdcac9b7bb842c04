package converter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

const quota = `{"resource":"a","limit":5,"per":"day"`

func TestQuota(t *testing.T) {
	rules := decode(t, `
- {resource: /login, limit: 100, per: minute, by: ip, when: {method: POST, "arg:0": 7}, _by: me}
- resource: api
  limit: 1000
  per: day
  timeZone: Asia/Shanghai
  by: [header:X-Api-Key, origin]
  name: daily
  overrides:
    - {value: [007, no], limit: 5000}
`)
	assert.Equal(t, core.Rules{Quota: []core.QuotaRule{
		{
			Resource: "/login", Limit: 100, Per: "minute", By: []core.Selector{"ip"}, Extra: `{"_by":"me"}`,
			When: []core.Condition{{Selector: "method", Value: "POST"}, {Selector: "arg:0", Value: "7"}},
		},
		{
			Resource: "api", Limit: 1000, Per: "day", TimeZone: "Asia/Shanghai", By: []core.Selector{"header:X-Api-Key", "origin"},
			Name: "daily", Overrides: []core.QuotaOverride{{Values: []string{"007", "no"}, Limit: 5000}},
		},
	}}, rules)
	assert.NotContains(t, string(requireRoundTrip(t, rules, "")), `"count"`, "an older Sluice must refuse it")
}

func TestQuotaKeysLeaveOtherKindsAlone(t *testing.T) {
	const keys = `,"limit":5,"per":"day","by":{"a":1},"when":0,"name":[],"overrides":1,"timeZone":8}`
	assert.Len(t, decode(t, flow+keys).Flow, 1)
	assert.Len(t, decode(t, degrade+keys).Degrade, 1)
	assert.Len(t, decode(t, `{"resource":"a","limitApp":"web"`+keys).Authority, 1)
}

func TestQuotaRefused(t *testing.T) {
	for document, want := range map[string]string{
		`{"resource":"a","limit":5}`:                                           `quota rule 1 ("a"): "per" is missing`,
		`{"resource":"a","limit":5,"per":"1m"}`:                                `"minute" (sliding)`,
		`{"resource":"a","limit":0.5,"per":"day"}`:                             "a whole number",
		`{"resource":"a","limit":-1,"per":"day"}`:                              `"limit" can't be -1`,
		`{"quota":[{"resource":"a","count":5,"per":"day"}]}`:                   `"limit" is missing`,
		`{"quota":[` + quota + `,"limitApp":"web"}]}`:                          `"when": {"origin"`,
		`{"quota":[` + quota + `,"count":5}]}`:                                 `keep only "limit"`,
		quota + `,"timeZone":"CST+8"}`:                                         "an IANA name",
		quota + `,"by":"user"}`:                                                `"by" can't be "user"; it must be ip, origin`,
		quota + `,"by":["ip","user"]}`:                                         `column 50: quota rule 1 ("a"): "by" can't be "user"`,
		quota + `,"by":[{}]}`:                                                  "a list of texts",
		quota + `,"when":{"host":"a","plan":"free"}}`:                          `column 58: quota rule 1 ("a"): "when" can't be "plan"`,
		quota + `,"when":{"ip":"10.0.0.0/8"}}`:                                 `"ip" can't be "10.0.0.0/8"`,
		quota + `,"when":{"method":["GET","POST"]}}`:                           "write a rule for each",
		quota + `,"when":{"method":"GET","method":"PUT"}}`:                     "given twice",
		quota + `,"overides":[{}]}`:                                            `did you mean "overrides"?`,
		quota + `,"overrides":[{"value":"a","limit":1}]}`:                      `"overrides" can't be a list`,
		quota + `,"by":"origin","overrides":[{"value":"a"}]}`:                  `"limit" is missing`,
		quota + `,"by":["ip","host"],"overrides":[{"value":"::1","limit":1}]}`: "one for each selector",
		`[` + quota + `},{"resource":"a","limit":6,"per":"day"}]`:              `quota rule 2 ("a")`,
		`[` + flow + `},` + quota + `}]`:                                       "this rule is of the kind quota",
	} {
		t.Run(document, func(t *testing.T) {
			assertOnly(t, want, errorsOf(t, document))
			t.Log(errorsOf(t, document))
		})
	}
}

func TestQuotaWarnings(t *testing.T) {
	for document, want := range map[string]string{
		quota + `,"by":[],"when":{},"overrides":[],"mode":"shadow"}`:                          "",
		quota + `,"regex":true}`:                                                              `"regex" is not a field here`,
		quota + `,"clusterMode":true}`:                                                        "shared whenever",
		`{"resource":"/a/*","limit":5,"per":"day"}`:                                           "use an API group",
		`{"resource":"a","limit":5,"per":"hour","timeZone":"UTC"}`:                            "slides",
		quota + `,"by":"host","overrides":[{"value":"a","limit":1},{"value":"A","limit":2}]}`: "replaces an earlier",
	} {
		t.Run(document, func(t *testing.T) {
			var warnings []converter.Problem
			rules, err := converter.Decode([]byte(document), converter.WithWarnings(func(p converter.Problem) { warnings = append(warnings, p) }))
			require.NoError(t, err)
			assertOnly(t, want, warnings)
			requireRoundTrip(t, rules, "")
		})
	}
	notes, err := converter.CheckJava([]byte(`[` + quota + `}]`))
	require.NoError(t, err)
	assertOnly(t, "Java has no quota rules", notes)
}
