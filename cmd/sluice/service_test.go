package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/core"
)

// kindsDir returns a source with {kind}, in a directory that holds flow rules only.
func kindsDir(t *testing.T) (source string) {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	source = filepath.Join(t.TempDir(), "{kind}.json")
	writeKind(t, source, "flow", `[{"resource": "/a", "count": 0}]`)
	return source
}

func writeKind(t *testing.T, source, kind, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(strings.ReplaceAll(source, "{kind}", kind), []byte(text), 0o600))
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		code, stdout, _ := inspect(t, "", arg)
		assert.Equal(t, exitOK, code)
		assert.Regexp(t, `^sluice \S+ \(go1\.\d+.*\)\n$`, stdout)
	}
}

func TestHelpSaysWhereCredentialsComeFrom(t *testing.T) {
	for _, command := range []string{"", "push", "pull", "watch", "proxy", "token-server"} {
		_, stdout, _ := inspect(t, "", strings.Fields(command+" --help")...)
		assert.Equal(t, 1, strings.Count(stdout, "NACOS_PASSWORD"), command)
	}
}

func TestAServiceTakesItsRulesFromTheEnvironmentOrTheBaseline(t *testing.T) {
	source := kindsDir(t)
	code, _, stderr := inspect(t, "", "proxy", "--upstream", "http://127.0.0.1:1")
	assert.Equal(t, exitUsage, code)
	assert.Contains(t, stderr, "SLUICE_RULES")

	t.Setenv("SLUICE_RULES", source)
	assert.Equal(t, http.StatusTooManyRequests, startProxy(t)("/a", nil))

	get := startProxy(t, "--rules", filepath.Join(t.TempDir(), "later.json"), "--baseline", strings.ReplaceAll(source, "{kind}", "flow"))
	assert.Equal(t, http.StatusTooManyRequests, get("/a", nil))
}

func TestStatusListsTheKindsInUseAndNamesALostOne(t *testing.T) {
	source := kindsDir(t)
	code, stdout, stderr := inspect(t, "", "status", startWatched(t, "--rules", source))
	require.Equal(t, exitOK, code, stderr)
	assert.Equal(t, 1, strings.Count(stdout, "newest revision"), stdout)
	assert.Contains(t, stdout, "flow.json")

	writeKind(t, source, "system", "[]")
	require.NoError(t, os.Remove(strings.ReplaceAll(source, "{kind}", "flow")))
	restarted, fresh := startWatched(t, "--rules", source), startWatched(t, "--rules", source, "--copy-dir", t.TempDir())
	code, stdout, stderr = inspect(t, "", "status", restarted, fresh)
	assert.Equal(t, exitFailure, code)
	assert.Regexp(t, `flow.json \(LOST.*\n +`+restarted+` +current.*last good copy.*\n +`+fresh+` +BEHIND`, stdout)
	assert.Contains(t, stderr, "flow.json; publish it again")
}

func TestWatchFollowsEveryKind(t *testing.T) {
	source := kindsDir(t)
	code, _, stderr := inspect(t, "", "watch", filepath.Join(t.TempDir(), "{kind}.json"))
	assert.Equal(t, exitFailure, code)
	assert.Contains(t, stderr, "{kind}.json: no such document")

	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	defer stop()
	output, stdout := io.Pipe()
	go func() {
		defer stdout.Close()
		run(ctx, []string{"watch", source}, nil, stdout, io.Discard)
	}()
	var printed string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed += lines.Text() + "\n"
		if strings.Contains(lines.Text(), "+ flow") {
			writeKind(t, source, "system", `[{"qps": 10}]`)
		} else if strings.Contains(lines.Text(), "+ system") {
			stop()
		}
	}
	assert.Regexp(t, `^.*flow.json: applied.*\n  \+ flow.*\n.*system.json: applied.*\n  \+ system.*\n$`, printed)
}

func TestTheDashboardsSourcesOfEachKind(t *testing.T) {
	urls := []string{kindsDir(t), publishedFile(t, "[]")}
	guard, err := sluice.Start(t.Context(), &sluice.Options{Rules: urls})
	require.NoError(t, err)
	defer guard.Close()
	for values, want := range map[string]int{
		urls[0]:                      len(dashboardKinds),
		"flow=" + urls[0]:            1,
		"flow=" + urls[1]:            1,
		urls[1]:                      0, // it has no kind
		"flwo=" + urls[0]:            0,
		urls[0] + " flow=" + urls[1]: 0,
	} {
		flags := dashboardFlags{sources: strings.Fields(values)}
		sources, err := flags.sourcesOfKinds(urls, guard.Sources())
		assert.Len(t, sources, want, values)
		if assert.Equal(t, want == 0, err != nil, values) && want > 0 {
			assert.Len(t, sources[core.KindFlow].Split(), 1)
		}
	}
}
