package redisclient

import (
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testserver"
)

func TestOutagePrintsNothingAndEndsAtOnce(t *testing.T) {
	var log strings.Builder
	LogTo(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	server := testserver.Redis(t)
	server.Kill()
	client, err := newClient("redis://" + server.Addr)
	require.NoError(t, err)
	defer client.Close()

	for range 10 {
		require.ErrorIs(t, client.Ping(t.Context()).Err(), syscall.ECONNREFUSED)
	}
	server.Start()
	assert.NoError(t, client.Ping(t.Context()).Err())
	assert.Empty(t, log.String())
}
