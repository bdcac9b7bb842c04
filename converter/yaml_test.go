package converter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
)

func TestYAMLReadsAsItsJSON(t *testing.T) {
	for yaml, json := range map[string]string{
		"- resource: no\n  count: 5":                                   `{"resource":"no","count":5}`,
		"resource: 1.10\ncount: '5'\nlimitApp: true\nmode: off\n":      `{"resource":"1.10","count":5,"limitApp":"true","mode":"off"}`,
		"- {resource: 007, count: 010, regex: True, grade: ~}":         `{"resource":"007","count":10,"regex":true}`,
		"- {resource: 2027-01-04, count: .5, limitApp: 1e3}":           `{"resource":"2027-01-04","count":0.5,"limitApp":"1e3"}`,
		"\ufeff# 订单\r\n---\r\n- resource: 订单\r\n  count: 1\r\n...\r\n": `{"resource":"订单","count":1}`,
		"# none\n[]\n---\n": `[]`,
		"- &a {resource: a, count: 1, grade: 0}\n- {<<: *a, Resource: b}": `[{"resource":"a","count":1,"grade":0},{"resource":"b","count":1,"grade":0}]`,
		"_limit: &n 5\nflow: [{resource: a, count: *n}]\nsystem:\n":       `{"resource":"a","count":5}`,
	} {
		t.Run(yaml, func(t *testing.T) {
			assert.True(t, converter.IsYAML([]byte(yaml)))
			assert.Equal(t, decode(t, json), decode(t, yaml))

			stored, err := converter.ToJSON([]byte(yaml))
			require.NoError(t, err)
			assert.False(t, converter.IsYAML(stored))
			assert.Equal(t, decode(t, json), decode(t, string(stored)))
		})
	}
}

func TestYAMLOfAnyRules(t *testing.T) {
	for seed := range uint64(30) {
		text, err := converter.Encode(newGenerator(seed).rules())
		require.NoError(t, err)
		require.Equal(t, decode(t, string(text)), decode(t, string(toYAML(t, text))))
	}
}

func TestToJSONAddsNoDefaults(t *testing.T) {
	stored, err := converter.ToJSON([]byte("- {resource: 404, count: 5, grade: 1} # hot\n"))
	require.NoError(t, err)
	assert.JSONEq(t, `[{"resource":"404","count":5,"grade":1}]`, string(stored))

	stored, err = converter.ToJSON([]byte("\ufeff[] // none"))
	require.NoError(t, err)
	assert.Equal(t, "[] // none", string(stored))
}

func TestYAMLRefused(t *testing.T) {
	laughs, merges := "_0: &a0 [x, x]\n", "_0: &a0 {x: 1}\n"
	for i := 1; i < 28; i++ {
		laughs += fmt.Sprintf("_%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("_%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	for document, want := range map[string]string{
		"- resource: 订\n  cuont: 1\n":              `line 2, column 3: flow rule 1 ("订"): "cuont" is not a field`,
		"- {resource: 订, count: many}":             `line 1, column 17: flow rule 1 ("订"): "count" can't be "many"`,
		"- {resource: a, count: 1}\n- resource: b": `line 2, column 3: flow rule 2 ("b"): "count" is missing`,
		"- {resource: a, count: 1, regex: yes}":    "true or false",
		"- {resource: a, count: .inf}":             "a finite number",
		"- {resource: a, count: 1, count: 2}":      `"count" is given twice`,
		"- resource: a\n\tcount: 1\n":              "indent with spaces",
		"- resource: a\n count: 1\n":               "line 2, column 2: invalid YAML",
		"- resource:\u00a0a\n  count: 1\n":         "a no-break space",
		"- resource: *\n  count: 1\n":              "put quotes around",
		"- resource: {{name}}\n  count: 1\n":       "fill in any template",
		"- count: 1\n  resource: \xb6\xa9\n":       "line 2, column 13: invalid YAML",
		"- resource: !env NAME\n  count: 1\n":      `the tag "!env"`,
		"- {qps: 1}\n---\n- {qps: 2}\n":            "line 2, column 1: a second YAML document",
		"- {<<: 5}":                                `"<<" needs an object`,
		"# only a comment\n":                       "the document is empty",
		"---\n":                                    "the document is empty",
		"Not Found":                                `can't be "Not Found"`,
		"- &a [*a]":                                "no alias refers to a value that holds it",
		"- &a {<<: *a}":                            "no alias refers to a value that holds it",
		laughs:                                     "with its aliases written out",
		merges:                                     "with its aliases written out",
		"- [" + strings.Repeat("a,", 2<<20) + "]":  "larger than YAML may be",
	} {
		t.Run(document[:min(40, len(document))], func(t *testing.T) {
			assertOnly(t, want, errorsOf(t, document))
		})
	}
}

// A writer that dies leaves any prefix of its text. With an end marker none is accepted.
func TestYAMLThatIsCutOff(t *testing.T) {
	const whole = "- resource: a\n  count: 100\n- resource: b\n  count: 200\n"
	for n := range len(whole) + len("..") + 1 {
		cut := (whole + "...\n")[:n]
		_, err := converter.Decode([]byte(cut), converter.WithPrevious([]byte(whole+"...\n")))
		require.Error(t, err, "%q", cut)

		if !strings.HasSuffix(cut, "\n") {
			_, err = converter.Decode([]byte(cut), converter.WithPrevious([]byte(whole)))
			require.Error(t, err, "%q", cut)
		}
	}
	assertOnly(t, "line 2, column 1: the file seems cut off", errorsOf(t, whole[:24], converter.WithPrevious([]byte(whole))))

	for previous, next := range map[string]string{whole: whole[:27], whole[:26]: whole[:25], whole + "...": "[]", "[]\n": whole[:26]} {
		_, err := converter.Decode([]byte(next), converter.WithPrevious([]byte(previous)))
		require.NoError(t, err, "%q after %q", next, previous)
	}
}

// Many editors add no newline after a last line that was just typed.
func TestYAMLMayEndWithAClosingBracket(t *testing.T) {
	const before = "flow:\n  - {resource: a, count: 5}\n"
	for added, whole := range map[string]bool{
		"quota:\n  - {resource: a, limit: 9, per: day}": true,
		"quota: []":                                true,
		"  - {resource: b, count: 5}\n  ":          false,
		"  - count: 5\n    resource: /orders/{id}": false, // "/items" may have been next
	} {
		_, err := converter.Decode([]byte(before+added), converter.WithPrevious([]byte(before)))
		if whole {
			require.NoError(t, err, "%q", added)
		} else {
			require.ErrorContains(t, err, "seems cut off", "%q", added)
		}
	}
}
