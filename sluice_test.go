package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// frozen is a store that never answers. It counts its open drivers.
type frozen struct{ addr driver.Address }

var openFrozen atomic.Int32

func (f frozen) Name() string { return f.addr.Name() }
func (frozen) Close() error   { openFrozen.Add(-1); return nil }

func (frozen) Read(ctx context.Context) (driver.Document, error) {
	<-ctx.Done()
	return driver.Document{}, ctx.Err()
}

func (frozen) Watch(ctx context.Context, _ func(driver.Change)) error {
	<-ctx.Done()
	return ctx.Err()
}

func init() {
	driver.Register("frozen", driver.Opener{Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) {
		openFrozen.Add(1)
		return frozen{addr}, nil
	}})
}

// block returns a document that refuses every request for a path.
func block(path string) string { return fmt.Sprintf(`[{"resource": %q, "count": 0}]`, path) }

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func start(t *testing.T, options *sluice.Options) *sluice.Guard {
	t.Helper()
	if os.Getenv("SLUICE_COPY_DIR") == "" {
		t.Setenv("SLUICE_COPY_DIR", t.TempDir())
	}
	guard, err := sluice.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, guard.Close()) })
	return guard
}

func get(handler http.Handler, path string) int {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response.Code
}

// blocked returns those of the paths /a to /d that the guard refuses, as in "ab".
func blocked(guard *sluice.Guard) (letters string) {
	handler := guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, letter := range []string{"a", "b", "c", "d"} {
		if get(handler, "/"+letter) == http.StatusTooManyRequests {
			letters += letter
		}
	}
	return letters
}

func awaitBlocked(t *testing.T, guard *sluice.Guard, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, want, blocked(guard)) }, 30*time.Second, 5*time.Millisecond)
}

func TestNilOptionsLimitNothing(t *testing.T) {
	guard := start(t, nil)
	assert.Empty(t, blocked(guard))
	assert.Empty(t, guard.AdminURL())
	assert.NoError(t, guard.Ready())
}

func TestTheEnvironmentFillsWhatTheCodeLeavesEmpty(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SLUICE_RULES", writeFile(t, dir, "a.json", block("/a"))+"\n  "+writeFile(t, dir, "b.json", block("/b"))+"\n")
	t.Setenv("SLUICE_ADMIN", "0")
	t.Setenv("SLUICE_COPY_DIR", filepath.Join(dir, "copies"))
	guard := start(t, nil)
	assert.Equal(t, "ab", blocked(guard))
	assert.Contains(t, guard.AdminURL(), "http://127.0.0.1:")
	copies, _ := filepath.Glob(filepath.Join(dir, "copies", "*.json"))
	assert.Len(t, copies, 2)

	options := sluice.Options{Rules: []string{writeFile(t, dir, "c.json", block("/c"))}}
	assert.Equal(t, "c", blocked(start(t, &options)))
	assert.Empty(t, options.Admin, "the caller's options are left alone")
}

func TestWrongOptions(t *testing.T) {
	for want, test := range map[string]struct {
		options sluice.Options
		env     string
	}{
		"App: sharing limits":                       {options: sluice.Options{Redis: "redis://127.0.0.1:1"}},
		"Rules: rules are required":                 {env: "SLUICE_REQUIRE_RULES=true"},
		"a comma joins two":                         {env: "SLUICE_RULES=a.json,b.json"},
		"Rules: a comma joins":                      {env: "SLUICE_RULES=frozen://u:hunter2@a,b/k,frozen://c/k"},
		"Rules: no driver for nacos://; add":        {options: sluice.Options{Rules: []string{"frozen://a/k", "nacos://u:hunter2@h/k"}}},
		`SLUICE_FLEET_SIZE: "ten"`:                  {env: "SLUICE_FLEET_SIZE=ten"},
		`SLUICE_REDIS_TIMEOUT: "40" is not`:         {env: "SLUICE_REDIS_TIMEOUT=40"},
		"Baseline: baseline:1:20":                   {options: sluice.Options{Baseline: []byte(`[{"resource": "a", "cuont": 1}]`)}},
		"Baseline: baseline":                        {options: sluice.Options{Baseline: []byte{}}},
		"Admin: want PORT or HOST:PORT":             {env: "SLUICE_ADMIN=http://localhost:9090"},
		"Rules: the source is empty; give a file's": {options: sluice.Options{Rules: []string{""}}},
	} {
		t.Run(want, func(t *testing.T) {
			if name, value, ok := strings.Cut(test.env, "="); ok {
				t.Setenv(name, value)
			}
			_, err := sluice.Start(t.Context(), &test.options)
			require.ErrorContains(t, err, want)
			assert.ErrorAs(t, err, new(*sluice.OptionError))
			assert.NotContains(t, err.Error(), "hunter2")
			assert.Zero(t, openFrozen.Load())
		})
	}
}

func TestSourcesStartInParallel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := sluice.Options{Rules: []string{"frozen://a/1", "frozen://b/2", "frozen://c/{kind}"}, CopyDir: t.TempDir()}
		began := time.Now()
		_, err := sluice.Start(t.Context(), &options)
		require.ErrorContains(t, err, "did not answer in time")
		assert.Equal(t, 5*time.Second, time.Since(began), "with nothing to stand in, the stores get their full time")
		assert.Zero(t, openFrozen.Load())

		options.Baseline, began = []byte(block("/a")), time.Now()
		guard := start(t, &options)
		assert.Equal(t, 2*time.Second, time.Since(began))
		assert.Equal(t, "a", blocked(guard))
	})
}

func TestAFailedStartLeavesNothingRunning(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	dir := t.TempDir()
	good := writeFile(t, dir, "good.json", "[]")
	for want, options := range map[string]sluice.Options{
		"admin listener": {Rules: []string{good}, Admin: taken.Addr().String()},
		"bad.json:1":     {Rules: []string{good, "frozen://a/k", writeFile(t, dir, "bad.json", "[{")}},
		"Redis URL":      {Rules: []string{"frozen://a/k"}, App: "orders", Redis: "localhost"},
	} {
		options.CopyDir = dir
		_, err := sluice.Start(t.Context(), &options)
		require.ErrorContains(t, err, want)
		assert.Zero(t, openFrozen.Load())
	}
}

func TestReadiness(t *testing.T) {
	dir := t.TempDir()
	guard := start(t, &sluice.Options{Rules: []string{filepath.Join(dir, "{kind}.json")}, StartUnready: true, Admin: "0"})
	probe := func() int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, guard.AdminURL()+"ready", nil)
		require.NoError(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	require.ErrorIs(t, guard.Ready(), datasource.ErrNotFound)
	assert.Equal(t, http.StatusServiceUnavailable, probe())

	path := writeFile(t, dir, "flow.json", block("/a"))
	require.Eventually(t, func() bool { return probe() == http.StatusOK }, 30*time.Second, 5*time.Millisecond)
	require.NoError(t, os.Remove(path))
	assert.Equal(t, http.StatusOK, get(guard.AdminHandler(), "/debug/sluice/ready"))

	require.NoError(t, guard.Close())
	require.ErrorIs(t, guard.Ready(), sluice.ErrClosed)
	assert.Zero(t, probe(), "the listener is closed")
	assert.Equal(t, "a", blocked(guard), "the rules outlive Close")
}

func TestEachBaselineRuleStandsInForOneSource(t *testing.T) {
	dir := t.TempDir()
	guard := start(t, &sluice.Options{
		Rules: []string{
			filepath.Join(dir, "gateway.json?kind=gw-flow"), filepath.Join(dir, "main.json"),
			writeFile(t, dir, "common.json", block("/a")), filepath.Join(dir, "never-published.json"),
		},
		Baseline: []byte(`{"gw-flow": ` + block("/c") + `, "flow": ` + block("/d") + `}`),
	})
	assert.Equal(t, "acd", blocked(guard))
	writeFile(t, dir, "main.json", block("/b"))
	awaitBlocked(t, guard, "abc")
	writeFile(t, dir, "gateway.json", "[]")
	awaitBlocked(t, guard, "ab")
}

func TestYAMLThatAWriterLeftCutOffIsNeverApplied(t *testing.T) {
	const whole = "- resource: /a\n  count: 1000\n- resource: /b\n  count: 0\n...\n"
	dir := t.TempDir()
	options := sluice.Options{Rules: []string{writeFile(t, dir, "rules.yaml", whole)}}
	guard := start(t, &options)
	for i, cut := range []string{"- resource: /a\n  count: 1", "- resource: /a\n  count: 1000\n"} {
		// A rename, since the file driver would otherwise wait for the writer to go on.
		require.NoError(t, os.Rename(writeFile(t, dir, "cut", cut), options.Rules[0]))
		require.Eventually(t, func() bool { return guard.Sources()[0].Status().Refused > i }, 30*time.Second, 5*time.Millisecond)
		assert.Equal(t, "b", blocked(guard))
		assert.Equal(t, "b", blocked(start(t, &options)), "after a restart")
	}
}

func TestGuardsShareALimitAndCloseLeavesTheFleet(t *testing.T) {
	t.Setenv("SLUICE_APP", "orders")
	t.Setenv("SLUICE_REDIS", "redis://"+testserver.Redis(t).Addr)
	t.Setenv("SLUICE_REDIS_TIMEOUT", "10s")
	options := sluice.Options{Baseline: []byte(
		`[{"resource": "/a", "count": 6, "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1, "windowIntervalMs": 60000}}]`)}
	first, second := start(t, &options), start(t, &options)
	awaitFleet := func(size int) {
		t.Helper()
		require.Eventually(t, func() bool {
			health, _ := first.Engine().ClusterHealth()
			return health.Connected && health.FleetSize == size
		}, 30*time.Second, 10*time.Millisecond)
	}
	awaitFleet(2)
	var passed int
	for range 400 {
		for _, guard := range []*sluice.Guard{first, second} {
			if blocked(guard) == "" {
				passed++
			}
		}
	}
	assert.Equal(t, 360, passed, "six a second for a minute")
	require.NoError(t, errors.Join(second.Close(), second.Close()))
	awaitFleet(1)
	assert.DirExists(t, filepath.Join(os.Getenv("SLUICE_COPY_DIR"), "cluster"))
}
