package envoy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testserver"
)

// The limits are for a year, so that no period ends during the test.
const rules = `
envoy:
  - domain: shop
    descriptors:
      - {key: user, rate_limit: {name: per-user, unit: year, requests_per_unit: 2}}
      - {key: user, value: probe, rate_limit: {unit: year, requests_per_unit: 0}}
      - {key: user, value: steady, rate_limit: {unit: year, requests_per_unit: 6}}
      - {key: user, value: gold}
      - {key: tokens, rate_limit: {unit: year, requests_per_unit: 100}}
quota:
  - {resource: shop, name: gold, limit: 1, per: year, when: {"arg:user": gold}}
`

// refundRoute gives back one request of the user's limit.
const refundRoute = `match: {prefix: /refund}
route: {cluster: service}
typed_per_filter_config:
  envoy.filters.http.ratelimit:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
    rate_limits:
      - actions: [{request_headers: {header_name: x-user, descriptor_key: user}}]
        hits_addend: {number: 1, is_negative_hits: true}
`

// manualConfig returns the manual's configuration with its second route, the ports of
// this test, and an error in place of a pass when the rate-limit service fails.
func manualConfig(t *testing.T, port int, service string, replicas []*testserver.Server) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/envoy.md")
	require.NoError(t, err)
	block := func(start string) string {
		return regexp.MustCompile("(?s)```yaml\n(" + start + ".*?)```").FindStringSubmatch(string(manual))[1]
	}
	portOf := func(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }
	const (
		indent   = "                        "
		endpoint = "              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %s}}}\n"
	)
	var routes, endpoints string
	for _, route := range []string{block("match:"), refundRoute} {
		routes += indent + "- " + strings.ReplaceAll(strings.TrimSpace(route), "\n", "\n  "+indent) + "\n"
	}
	for _, replica := range replicas {
		endpoints += fmt.Sprintf(endpoint, portOf(replica.Addr))
	}
	return strings.NewReplacer(
		"port_value: 10000", "port_value: "+strconv.Itoa(port), "port_value: 8000", "port_value: "+portOf(service),
		fmt.Sprintf(endpoint, "8081"), endpoints, " routes:\n", " routes:\n"+routes,
		"timeout: 0.1s", "timeout: 20s\n"+indent[2:]+"failure_mode_deny: true\n"+indent[2:]+"enable_retry_after_header: true",
	).Replace(block("static_resources:"))
}

func TestEnvoyThroughTwoReplicas(t *testing.T) {
	testserver.Heavy(t, "Envoy")
	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
	replicas := testserver.RateLimitServers(t, "../..", 2,
		"--rules", file, "--redis", "redis://"+testserver.Redis(t).Addr, "--namespace", "edge", "--redis-timeout", "10s")
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Tokens", "60") }))
	defer service.Close()
	envoy := testserver.Envoy(t, func(port int) string { return manualConfig(t, port, service.URL, replicas) })

	get := func(path, user string) (int, http.Header) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+envoy.Addr+path, nil)
		request.Header.Set("X-User", user)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode, response.Header
	}
	expect := func(path, user string, wantCode int, remaining string) http.Header {
		t.Helper()
		code, header := get(path, user)
		assert.Equal(t, wantCode, code, user)
		assert.Equal(t, remaining, header.Get("X-Ratelimit-Remaining"), user)
		return header
	}
	await := func(what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), what)
		}
	}
	// Envoy takes the replicas in turn, so a run of refusals means that it uses no dead one.
	awaitReplicas := func() {
		run := 0
		await("Envoy uses only live replicas", func() bool {
			if code, _ := get("/", "probe"); code != http.StatusTooManyRequests {
				run = -1
			}
			run++
			return run >= 6
		})
	}
	awaitReplicas()

	header := expect("/", "ann", http.StatusOK, "1")
	assert.Equal(t, `2, 2;w=31536000;name="per-user"`, header.Get("X-Ratelimit-Limit"))
	expect("/", "ann", http.StatusOK, "0")
	header = expect("/", "ann", http.StatusTooManyRequests, "0")
	const year = 365 * 24 * 3600
	reset, _ := strconv.Atoi(header.Get("X-Ratelimit-Reset"))
	assert.InDelta(t, year-time.Now().Unix()%year, reset, 30)
	assert.Equal(t, header.Get("X-Ratelimit-Reset"), header.Get("Retry-After"))

	expect("/refund", "ann", http.StatusOK, "1")
	await("the refund is spent", func() bool { code, _ := get("/", "ann"); return code == http.StatusOK })

	assert.Equal(t, `"gold";q=1;w=31536000`, expect("/", "gold", http.StatusOK, "0").Get("Ratelimit-Policy"))
	assert.Contains(t, expect("/", "gold", http.StatusTooManyRequests, "0").Get("Ratelimit"), `"gold";r=0;t=`)

	// Each reply costs 60 of 100, so the second overdraws. Envoy charges after it has replied.
	expect("/chat", "bob", http.StatusOK, "100")
	await("the costs are charged", func() bool { code, _ := get("/chat", "bob"); return code == http.StatusTooManyRequests })

	for _, remaining := range []string{"5", "4", "3"} {
		expect("/", "steady", http.StatusOK, remaining)
	}
	replicas[0].Kill()
	awaitReplicas()
	for _, remaining := range []string{"2", "1", "0"} {
		expect("/", "steady", http.StatusOK, remaining)
	}
	expect("/", "steady", http.StatusTooManyRequests, "0")
	expect("/", "ann", http.StatusTooManyRequests, "0")
}
