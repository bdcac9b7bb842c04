package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

const (
	flowYAML    = "# Agreed with the orders team.\n- resource: /sayHi\n  count: 5 # at peak\n"
	breakerJSON = `[{"resource": "db", "count": 100, "timeWindow": 10}]`
)

// ruleDirectory returns a new directory with the given files.
func ruleDirectory(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func filesIn(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(text)
	}
	return files
}

func wantExit(t *testing.T, code int, stdin string, args ...string) publishResult {
	t.Helper()
	got := publishRun(t, stdin, args...)
	require.Equal(t, code, got.code, "sluice %v: %+v", args, got)
	return got
}

func TestRulesKeptInADirectory(t *testing.T) {
	root := "etcd://" + testserver.Etcd(t).Addr + "/orders/"
	store := root + "{kind}"
	files := map[string]string{"flow.yaml": flowYAML, "orders-degrade-rules.json": breakerJSON, "README.md": "Ours.", ".hidden.json": "{"}
	dir := ruleDirectory(t, files)

	wantExit(t, exitFailure, "", "diff", "--exit-code", store, dir)
	assert.Equal(t, 2, strings.Count(wantExit(t, exitOK, "", "push", store, dir).stdout, "Wrote"))
	assert.JSONEq(t, publishedFive, wantExit(t, exitOK, "", "pull", root+"flow").stdout)
	wantExit(t, exitOK, "", "diff", "--exit-code", store, dir)
	assert.Empty(t, wantExit(t, exitOK, "", "push", store, dir).stdout)
	wantExit(t, exitOK, "", "pull", store, dir)
	assert.Equal(t, files, filesIn(t, dir))

	// Someone changes the store behind git's back.
	const system = `[{"qps": 900}]`
	wantExit(t, exitOK, publishedNine, "push", root+"flow", "-")
	wantExit(t, exitOK, system, "push", "--kind", "system", store, "-")
	assert.Contains(t, wantExit(t, exitFailure, "", "diff", "--exit-code", store, dir).stderr, "system has no file")
	wantExit(t, exitOK, "", "diff", "--exit-code", store, filepath.Join(dir, "orders-degrade-rules.json"))
	assert.Contains(t, wantExit(t, exitFailure, "", "pull", store, dir).stderr, "--force")
	assert.Equal(t, files, filesIn(t, dir))
	wantExit(t, exitOK, "", "pull", "--force", store, dir)
	files["flow.yaml"], files["system.json"] = strings.Replace(flowYAML, "5", "9", 1), system
	assert.Equal(t, files, filesIn(t, dir))

	wantExit(t, exitOK, "", "push", root+"copy/{kind}", store)
	fresh := filepath.Join(t.TempDir(), "new")
	wantExit(t, exitOK, "", "pull", root+"copy/{kind}", fresh)
	assert.Equal(t, map[string]string{"flow.json": publishedNine, "degrade.json": breakerJSON, "system.json": system}, filesIn(t, fresh))
}

func TestPushChecksEveryFileBeforeItWrites(t *testing.T) {
	for says, files := range map[string]map[string]string{
		"no threshold":   {"system.json": `[{"cuont": 1}]`},
		"--force":        {"degrade.json": strings.Replace(breakerJSON, `"count"`, `"shadow": true, "count"`, 1)},
		"timeWindow":     {"flow.json": breakerJSON},
		"both hold flow": {"orders-flow-rules.yml": flowYAML},
		"tell its kind":  {"more.json": breakerJSON},
	} {
		if files["flow.json"] == "" {
			files["flow.json"] = publishedFive
		}
		store := t.TempDir()
		assert.Contains(t, wantExit(t, exitFailure, "", "push", filepath.Join(store, "{kind}.json"), ruleDirectory(t, files)).stderr, says)
		assert.Empty(t, filesIn(t, store), says)
	}
}

func TestPartialPushSaysWhatWasStored(t *testing.T) {
	store := "etcd://" + testserver.Etcd(t, testserver.WithArgs("--max-request-bytes", "4096")).Addr + "/{kind}"
	dir := ruleDirectory(t, map[string]string{
		"flow.json": publishedFive, "degrade.json": breakerJSON + strings.Repeat(" ", 5000), "system.json": `[{"qps": 900}]`,
	})
	assert.Contains(t, wantExit(t, exitFailure, "", "push", store, dir).stderr, "Stored: flow. Failed: degrade. Not tried: system.")
}

func TestPushKeepsYAMLOnlyInAYAMLFile(t *testing.T) {
	dir := t.TempDir()
	wantExit(t, exitOK, flowYAML, "push", filepath.Join(dir, "flow.yaml"), "-")
	wantExit(t, exitOK, flowYAML, "push", filepath.Join(dir, "flow.json"), "-")
	assert.Equal(t, flowYAML, filesIn(t, dir)["flow.yaml"])
	assert.JSONEq(t, publishedFive, filesIn(t, dir)["flow.json"])
}

func TestWrongCallsWithSeveralDocuments(t *testing.T) {
	dir := ruleDirectory(t, map[string]string{"flow.json": publishedFive})
	one, several := filepath.Join(dir, "flow.json"), filepath.Join(dir, "{kind}.json")
	for _, args := range [][]string{
		{"push", one, dir}, {"diff", one, several}, {"push", "--if-revision", "7", several, dir},
		{"pull", several}, {"pull", several, "-"}, {"pull", several, several}, {"pull", one, dir}, {"history", several}, {"rollback", several, "7"},
	} {
		wantExit(t, exitUsage, "", args...)
	}
}

func TestKindInFileName(t *testing.T) {
	for name, want := range map[string]core.Kind{
		"flow.json": core.KindFlow, "a/Orders-Flow-Rules.YAML": core.KindFlow, "orders.param_flow.yml": core.KindParamFlow,
		"gw-flow.json": core.KindGatewayFlow, "cash-flow-degrade.json": core.KindDegrade,
		"overflow.json": "", "system-wide.json": "", "rules.json": "",
	} {
		assert.Equal(t, want, kindInFileName(name), name)
	}
}

func TestHistoryAndRollback(t *testing.T) {
	key := "etcd://" + testserver.Etcd(t).Addr + "/orders/flow"
	for _, text := range []string{publishedFive, `[{"resource": "/sayHi", "count": 5, "shadow": true}]`, publishedNine} {
		wantExit(t, exitOK, text, "push", "--force", key, "-")
	}
	listing := wantExit(t, exitOK, "", "history", "--limit", "2", key)
	assert.Regexp(t, `(?s)^REVISION.*\n4 +- +- +rules: 1\n +~ .*count: 5 -> 9.*\n3 +- `, listing.stdout)
	assert.NotContains(t, listing.stdout, "\n2 ")
	assert.Contains(t, listing.stderr, "older versions")

	assert.Contains(t, wantExit(t, exitFailure, "", "rollback", key, "3").stderr, "--force")
	assert.Contains(t, wantExit(t, exitFailure, "", "rollback", key, "99").stderr, `no revision "99"`)
	wantExit(t, exitFailure, "", "rollback", "--if-revision", "3", key, "2")
	wantExit(t, exitOK, "", "rollback", "--if-revision", "4", key, "2")
	assert.Equal(t, publishedFive, wantExit(t, exitOK, "", "pull", key).stdout)

	file := publishedFile(t, publishedFive)
	assert.Contains(t, wantExit(t, exitFailure, "", "history", file).stderr, "keeps no history")
	assert.Contains(t, wantExit(t, exitFailure, "", "rollback", file, "1").stderr, "keeps no history")
}
