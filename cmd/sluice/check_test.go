package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func inspect(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, notes strings.Builder
	code = run(t.Context(), args, strings.NewReader(stdin), &out, &notes)
	return code, out.String(), notes.String()
}

func TestCheckExplainsWarnsAndNotes(t *testing.T) {
	code, stdout, stderr := inspect(t, `[{"resource":"/a/*","count":5,"mode":"off"}]`, "check", "-")
	assert.Equal(t, exitOK, code)
	assert.Equal(t, "standard input: 1 rule\n  flow rule 1: \"/a/*\" admits 5 calls a second (off)\n", stdout)
	assert.Regexp(t, `^warning: standard input:1:3: .*no wildcard.*\nnote: standard input:1:31: .*Java ignores "mode".*\n$`, stderr)
}

func TestCheckGoesOnAfterABadSource(t *testing.T) {
	dir := t.TempDir()
	bad, missing := filepath.Join(dir, "bad.json"), filepath.Join(dir, "missing.json")
	require.NoError(t, os.WriteFile(bad, []byte("[\n{\"resource\":\"a\",\"cuont\":5}]"), 0o600))

	code, stdout, stderr := inspect(t, `[]`, "check", bad, missing, "-")
	assert.Equal(t, exitFailure, code)
	assert.Equal(t, "standard input: 0 rules\n", stdout)
	assert.Contains(t, stderr, `bad.json:2:17: flow rule 1 ("a"): "cuont" is not a field; did you mean "count"?`)
	assert.Contains(t, stderr, "missing.json")
}

func TestFmtIsStable(t *testing.T) {
	code, first, _ := inspect(t, `{"resource":"a","threshold":3}`, "fmt", "--kind", "isolation", "-")
	require.Equal(t, exitOK, code)
	assert.Contains(t, first, "\"grade\": 0,\n    \"count\": 3,")
	_, second, _ := inspect(t, first, "fmt", "-")
	assert.Equal(t, first, second)
}

func TestFmtSaysWhatJavaWouldStillMisread(t *testing.T) {
	code, _, stderr := inspect(t, `{"resource":"a","threshold":600,"statIntervalInMs":60000}`, "fmt", "-")
	assert.Equal(t, exitOK, code)
	assert.Regexp(t, `^note: the output:.*statIntervalInMs`, stderr)

	code, _, stderr = inspect(t, `{"authority":[{"resource":"a","limitApp":"other"}]}`, "fmt", "-")
	assert.Equal(t, exitOK, code, stderr)
}

func TestFmtPrintsNothingOfABadDocument(t *testing.T) {
	code, stdout, stderr := inspect(t, `[{"resource":"a","count":1},{"resource":"b"}]`, "fmt", "-")
	assert.Equal(t, exitFailure, code)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, `"count" is missing`)
}

func TestCheckAndFmtRefuseWrongCalls(t *testing.T) {
	for _, args := range [][]string{{"check"}, {"fmt", "a", "b"}, {"fmt", "--kind", "hotspot", "-"}, {"check", "nosuchstore://127.0.0.1/a"}} {
		code, _, _ := inspect(t, "[]", args...)
		assert.Equal(t, exitUsage, code, args)
	}
}

// ruleFiles writes files into a new directory.
func ruleFiles(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestStrictFailsOnWarningsButNotOnNotes(t *testing.T) {
	code, _, stderr := inspect(t, `[{"resource":"a","count":5,"shadow":true}]`, "check", "--strict", "-")
	assert.Equal(t, exitFailure, code)
	assert.Contains(t, stderr, `"shadow" is not a field`)

	code, _, stderr = inspect(t, "- {resource: a, count: 5, mode: shadow}", "check", "--strict", "-")
	assert.Equal(t, exitOK, code)
	assert.Contains(t, stderr, "note: ")
}

func TestCheckReadsADirectoryAndKinds(t *testing.T) {
	dir := ruleFiles(t, map[string]string{
		"orders-flow-rules.yaml":    "- {resource: a, count: 5}\n",
		"orders-gw-flow-rules.yaml": "- {resource: b, count: 6}\n",
		"README.md":                 "not rules",
	})
	for _, source := range []string{dir, filepath.Join(dir, "orders-{kind}-rules.yaml")} {
		code, stdout, stderr := inspect(t, "", "check", "--strict", source)
		require.Equal(t, exitOK, code, stderr)
		assert.Contains(t, stdout, `  flow rule 1: "a"`)
		assert.Contains(t, stdout, `  gw-flow rule 1: `)
	}
}

func TestSourcesAreCheckedTogether(t *testing.T) {
	const shared = `,"count":1,"clusterMode":true,"clusterConfig":{"flowId":7}}]`
	dir := ruleFiles(t, map[string]string{"a.json": `[{"resource":"a"` + shared, "b.json": `[{"resource":"b"` + shared})
	a, b := filepath.Join(dir, "a.json"), filepath.Join(dir, "b.json")
	for _, args := range [][]string{{"check", a, b}, {"check", dir}, {"replay", "--rules", a, "--rules", b, "-"}} {
		code, _, stderr := inspect(t, "", args...)
		assert.Equal(t, exitFailure, code, args)
		assert.Regexp(t, `b\.json: .*flowId 7.*a\.json`, stderr)
	}
	code, _, stderr := inspect(t, "", "check", a, a)
	assert.Equal(t, exitOK, code, stderr)
}

func TestReplayKeepsEverySourceAndFailsOnAWrongVerdict(t *testing.T) {
	dir := ruleFiles(t, map[string]string{"a.json": `[{"resource":"a","count":0}]`, "b.yaml": "- {resource: b, count: 0}"})
	const trace = `{"t":0,"call":"a","want":"block flow"}
{"t":0,"call":"b","want":"block"}
{"t":0,"call":"c","want":"block"}`
	code, stdout, stderr := inspect(t, trace, "replay", "--rules", filepath.Join(dir, "a.json"), "--rules", filepath.Join(dir, "b.yaml"), "-")
	assert.Equal(t, exitFailure, code)
	assert.Equal(t, "block flow\nblock flow\npass\n", stdout)
	assert.Equal(t, "sluice: standard input: line 3: wrong verdict: got \"pass\", want \"block\"\n", stderr)
}
