package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

func TestQuotaReadsAndResetsOneCustomer(t *testing.T) {
	const document = `[
		{"resource": "api", "limit": 3, "per": "year", "by": "origin", "overrides": [{"value": "vip", "limit": 50}]},
		{"resource": "api", "limit": 100, "per": "hour", "by": "origin"}]`
	server := testserver.Redis(t)
	url, file := "redis://"+server.Addr, publishedFile(t, document)
	quota := func(args ...string) (int, string, string) {
		return inspect(t, "", append([]string{"quota", "--redis", url, "--namespace", "orders", "--rules", file}, args...)...)
	}
	fleet, err := cluster.OpenWith(t.Context(), url, "orders", cluster.Options{Timeout: time.Minute, NoState: true, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer fleet.Close()
	engine := core.New(core.WithCluster(fleet))
	defer engine.Close()
	rules, err := converter.Decode([]byte(document))
	require.NoError(t, err)
	require.NoError(t, engine.Load("test", rules))
	passes := func() bool {
		entry, err := engine.Enter(t.Context(), "api", core.WithOrigin("ann"))
		entry.Exit(nil)
		return err == nil
	}
	require.Equal(t, []bool{true, true, true, false}, []bool{passes(), passes(), passes(), passes()})

	code, out, notes := quota("ann")
	require.Equal(t, exitOK, code, notes)
	assert.Regexp(t, `"api" +"year" +3 +3 +0 +\d.*\n"api" +"hour" +3 +100 +97 +1h`, out)
	_, out, _ = quota("--name", "year", "--json", "vip")
	assert.JSONEq(t, `[{"resource": "api", "name": "year", "limit": 50, "used": 0, "remaining": 50, "resetSeconds": 0}]`, out)

	for args, want := range map[string]string{"--reset ann": "--reset is for one quota", "ann bob": "no quota fits", "--resource apy ann": `"api" admits 3`} {
		code, _, notes = quota(strings.Fields(args)...)
		assert.Equal(t, exitUsage, code, args)
		assert.Contains(t, notes, want)
	}

	_, _, notes = quota("--name", "year", "--reset", "ann")
	assert.Contains(t, notes, "the count was 3")
	require.Eventually(t, passes, time.Minute, 10*time.Millisecond)
	_, out, _ = quota("ann")
	assert.Regexp(t, `"year" +1 +3 +2 .*\n.*"hour" +4 `, out)

	server.Kill()
	code, out, notes = quota("ann")
	assert.Equal(t, 1, code)
	assert.Empty(t, out, "no count is made up")
	assert.Contains(t, notes, "connection refused")
}
