package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/testserver"
)

// storeUnchecked writes any document, as an editor in the store's own console can.
func storeUnchecked(t *testing.T, source, document string) (revision string) {
	t.Helper()
	src, err := datasource.Open(t.Context(), source)
	require.NoError(t, err)
	defer src.Close()
	old, _ := src.Read(t.Context())
	revision, err = src.Write(t.Context(), []byte(document), old.Revision)
	require.NoError(t, err)
	return revision
}

// startWatched starts a proxy, and returns its admin address.
func startWatched(t *testing.T, args ...string) string {
	address := testserver.FreeAddr(t)
	_, port, _ := strings.Cut(address, ":")
	startProxy(t, append(args, "--admin", port)...)
	return address
}

func TestStatusFollowsAPublication(t *testing.T) {
	link := testserver.NewProxy(t, testserver.Etcd(t).Addr)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	source := "etcd://" + link.Addr + "/rules"
	storeUnchecked(t, source, `[]`)
	first, second := startWatched(t, "--rules", source), startWatched(t, "--rules", source)
	awaitBehind := func(why string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			code, stdout, stderr := inspect(t, "", "status", first, second)
			assert.Equal(c, exitFailure, code)
			assert.Regexp(c, `(?s)BEHIND.*`+why+`.*BEHIND.*`+why, stdout)
			assert.Equal(c, "sluice: not current: 2 of 2 instances\n", stderr)
		}, 30*time.Second, 100*time.Millisecond)
	}

	revision := storeUnchecked(t, source, `[{"resource":"/a","count":1}]`)
	code, stdout, stderr := inspect(t, "", "status", "--revision", revision, "--wait", "30s", first, second)
	require.Equal(t, exitOK, code, stderr)
	assert.Equal(t, source+" (newest revision: "+revision+")\n"+
		"  "+first+"  current  revision "+revision+"  rules: 1\n"+
		"  "+second+"  current  revision "+revision+"  rules: 1\n\n"+
		"current: 2 of 2 instances\n", stdout)

	code, _, stderr = inspect(t, "", "status", "--revision", "999", first, second)
	assert.Equal(t, exitFailure, code)
	assert.Contains(t, stderr, `not on revision "999"`)

	refused := storeUnchecked(t, source, `[{"resource":"/a","cuont":1}]`)
	awaitBehind("refused revision " + refused + ".*cuont")
	_, stdout, _ = inspect(t, "", "status", "--json", first, second)
	var report fleet.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	assert.False(t, report.Agree)
	assert.Equal(t, refused, report.Sources[0].Newest)
	assert.Equal(t, revision, report.Sources[0].Followers[1].Revision)

	link.Cut()
	awaitBehind("unreachable")
}

func TestStatusKeepsAnInstancesTextAwayFromTheTerminal(t *testing.T) {
	const hostile = "\x1b[2J\u009b\u202e\a\t\ncurrent: 1 of 1 instances"
	instance := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(admin.Status{
			Version: admin.StatusVersion,
			Sources: []datasource.Status{{Source: hostile, Revision: hostile, Health: hostile, Problem: hostile}},
			Cluster: &admin.ClusterStatus{Namespace: hostile, Problem: hostile},
		})
	}))
	defer instance.Close()

	for _, args := range [][]string{{"status", instance.URL}, {"status", "--json", instance.URL}} {
		code, stdout, _ := inspect(t, "", args...)
		assert.Equal(t, exitFailure, code)
		assert.Contains(t, stdout, `[2J\u009b\u202e`)
		assert.NotContains(t, stdout, "\ncurrent")
		assert.False(t, strings.ContainsFunc(stdout, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), "%q", stdout)
	}
}

func TestAnEditInTheDashboardReachesTheFleet(t *testing.T) {
	source := "etcd://" + testserver.Etcd(t).Addr + "/rules?kind=flow"
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	storeUnchecked(t, source, `[{"resource":"/a","count":1000,"owner":"pay"}]`)
	machines := make(chan string, 100)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		machines <- "http://" + r.FormValue("ip") + ":" + r.FormValue("port")
		_, _ = io.WriteString(w, `{"success":true}`)
	}))
	defer registry.Close()
	other := startProxy(t, "--rules", source)
	startProxy(t, "--rules", source, "--dashboard", registry.URL, "--dashboard-peer", "127.0.0.1",
		"--dashboard-writes", "--dashboard-source", "flow="+source)

	machine := <-machines
	for _, command := range []string{"/getRules", "/setRules"} {
		response, err := http.PostForm(machine+command, url.Values{"type": {"flow"}, "data": {`[{"resource":"/a","count":0}]`}})
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}

	require.Eventually(t, func() bool { return other("/a", nil) == http.StatusTooManyRequests }, 30*time.Second, 10*time.Millisecond)
	assert.Equal(t, http.StatusTooManyRequests, startProxy(t, "--rules", source)("/a", nil), "after a restart")
	_, stored, _ := inspect(t, "", "pull", source)
	assert.Contains(t, stored, `"owner":"pay"`)
}

func TestWrongCallsOfStatusAndDashboard(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	own := httptest.NewServer(http.NotFoundHandler())
	defer own.Close()
	demo := "demo --duration 1s "
	for call, want := range map[string]string{
		"status":                    "at least 1 arg",
		"status etcd://store/rules": "an admin address is",
		demo + "--dashboard-writes": "need --dashboard",
		demo + "--dashboard " + own.URL + " --dashboard-peer dashboard.example": "not an IP address",
		demo + "--dashboard " + own.URL + " --dashboard-source flow=other.json": "as in --rules",
	} {
		code, _, stderr := inspect(t, "", strings.Fields(call)...)
		assert.Equal(t, exitUsage, code, call)
		assert.Contains(t, stderr, want, call)
	}
}
