package main

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	grpctls "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sluice/sluice/internal/testserver"
)

func writeEnvoyFile(t *testing.T, file, limit string) string {
	t.Helper()
	text := "domain: shop\ndescriptors:\n  - {key: health}\n  - {key: user, rate_limit: {unit: year, requests_per_unit: " + limit + "}}\n"
	require.NoError(t, os.WriteFile(file+".new", []byte(text), 0o600))
	require.NoError(t, os.Rename(file+".new", file))
	return file
}

func TestRateLimitServerWrongCalls(t *testing.T) {
	for args, want := range map[string]string{
		"--listen :8081":                 "--allow",
		"--listen-json :8080":            "--allow",
		"--tls-client-ca ca.pem":         "needs both",
		"--tls-cert none --tls-key none": "--tls-cert",
		"--max-connections 0":            "above 0",
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), strings.Fields("ratelimit-server --rules shop.yaml "+args), nil, io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), want)
	}
}

func TestCheckExplainsEnvoyFilesAndComparesThem(t *testing.T) {
	dir := t.TempDir()
	var stdout, stderr strings.Builder
	args := []string{"check", writeEnvoyFile(t, filepath.Join(dir, "a.yaml"), "1"), writeEnvoyFile(t, filepath.Join(dir, "b.yaml"), "2")}
	assert.NotEqual(t, exitOK, run(t.Context(), args, nil, &stdout, &stderr))
	assert.Contains(t, stdout.String(), `"shop" admits 2 requests every 365 days for each "user"`)
	assert.Contains(t, stderr.String(), "one descriptor has two limits")
}

func TestRateLimitServerFollowsItsRulesBehindClientCertificates(t *testing.T) {
	file, certs := writeEnvoyFile(t, filepath.Join(t.TempDir(), "shop.yaml"), "0"), testserver.NewCerts(t)
	listen, listenJSON, adminAddr := testserver.FreeAddr(t), testserver.FreeAddr(t), testserver.FreeAddr(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	exited := make(chan int, 1)
	go func() {
		exited <- run(ctx, []string{
			"ratelimit-server", "--rules", file, "--copy-dir", t.TempDir(), "--listen", listen, "--listen-json", listenJSON, "--admin", adminAddr,
			"--tls-cert", certs.CertFile, "--tls-key", certs.KeyFile, "--tls-client-ca", certs.CAFile, "--tls-client-name", "localhost",
		}, nil, io.Discard, t.Output())
	}()
	post := func(config *tls.Config) int {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		response, err := client.Post("https://"+listenJSON+"/json", "application/json",
			strings.NewReader(`{"domain": "shop", "descriptors": [{"entries": [{"key": "user", "value": "ann"}]}]}`))
		if err != nil {
			return 0
		}
		_ = response.Body.Close()
		return response.StatusCode
	}
	checkHealth := func(config *tls.Config) error {
		conn, err := grpc.NewClient(listen, grpc.WithTransportCredentials(grpctls.NewTLS(config)))
		require.NoError(t, err)
		defer conn.Close()
		_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "ratelimit"})
		return err
	}
	require.Eventually(t, func() bool { return post(certs.ClientConfig()) == http.StatusTooManyRequests }, time.Minute, 10*time.Millisecond)
	require.NoError(t, checkHealth(certs.ClientConfig()))
	anonymous := certs.ClientConfig()
	anonymous.Certificates = nil
	assert.Zero(t, post(anonymous))
	require.Error(t, checkHealth(anonymous))

	for path, want := range map[string]string{
		"/metrics": `sluice_ratelimit_descriptors_total{answer="over_limit",domain="shop",limit="user"} 1`,
		"/status":  `admits no requests for each`,
		"/traffic": `"shop"`,
	} {
		response, err := http.Get("http://" + adminAddr + path)
		require.NoError(t, err)
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		assert.Contains(t, string(body), want)
	}

	writeEnvoyFile(t, file, "1")
	require.Eventually(t, func() bool { return post(certs.ClientConfig()) == http.StatusOK }, time.Minute, 10*time.Millisecond)
	stop()
	assert.Equal(t, exitOK, <-exited)
}
