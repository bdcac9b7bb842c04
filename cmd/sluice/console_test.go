package main

import (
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

	"github.com/sluice/sluice/internal/testserver"
)

func TestConsoleWrongCalls(t *testing.T) {
	const required = "console --instance 127.0.0.1:1 "
	for args, want := range map[string]string{
		"console --rules rules.json":       "instance",
		required + "--listen :9091":        "--users or --trusted-proxy",
		required + "--listen 0.0.0.0:9091": "--users or --trusted-proxy",
		required + "--users no-such-file":  "--users",
		required + "--writes":              "--rules",
		required + "--editor ed":           "trusted proxy",
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), strings.Fields(args), nil, io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), want, args)
	}
}

func TestConsoleServesUntilStopped(t *testing.T) {
	const token = "0123456789abcdefghij"
	dir, listen := t.TempDir(), testserver.FreeAddr(t)
	users := filepath.Join(dir, "users.txt")
	require.NoError(t, os.WriteFile(users, []byte("vi viewer "+token+"\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "flow.json"), []byte("[]"), 0o600))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	exited := make(chan int, 1)
	go func() {
		exited <- run(ctx, []string{
			"console", "--listen", listen, "--users", users, "--instance", testserver.FreeAddr(t), "--rules", filepath.Join(dir, "{kind}.json"),
		}, nil, io.Discard, t.Output())
	}()

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listen+"/status", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		assert.Regexp(t, `"state":"no answer".*flow.json","kind":"flow","writable":true,"revision".*"kind":"degrade"`, string(body))
	}, time.Minute, 50*time.Millisecond)
	stop()
	assert.Equal(t, exitOK, <-exited)
}
