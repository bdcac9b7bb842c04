package admin_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func request(h http.Handler, method, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(method, path, nil))
	return response
}

func get(t *testing.T, h http.Handler, path string) string {
	t.Helper()
	response := request(h, http.MethodGet, path)
	require.Equal(t, http.StatusOK, response.Code, "%s: %s", path, response.Body)
	return response.Body.String()
}

// fixedCluster reports one health, and shares no rule.
type fixedCluster struct {
	core.Cluster
	health core.ClusterHealth
}

func (c fixedCluster) Health() core.ClusterHealth { return c.health }

func TestMountsUnderAnyPrefix(t *testing.T) {
	h := admin.New(admintest.Start(t).Engine)
	mux := http.NewServeMux()
	mux.Handle("/plain/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", h))
	mux.Handle("/slashless/", http.StripPrefix("/slashless/", h))

	for _, prefix := range []string{"/plain/", "/stripped/", "/slashless/"} {
		assert.Contains(t, get(t, mux, prefix), "<title>Sluice</title>")
		assert.Contains(t, get(t, mux, prefix+"page.js"), "import")
		assert.Contains(t, get(t, mux, prefix+"status"), `"sources":[],"rules":[],"breakers":[],"blocks":[]`)
		assert.Contains(t, get(t, mux, prefix+"metrics"), "sluice_rules_unshared 0")
		assert.Equal(t, http.StatusNotFound, request(mux, http.MethodGet, prefix+"handler.go").Code)
	}
}

func TestIsReadOnly(t *testing.T) {
	h := admin.New(admintest.Start(t).Engine)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodPatch} {
		for _, path := range []string{"/", "/status", "/metrics"} {
			assert.Equal(t, http.StatusMethodNotAllowed, request(h, method, path).Code, "%s %s", method, path)
		}
	}
}

func TestCompressesWhenAsked(t *testing.T) {
	p := admintest.Start(t)
	var rules core.Rules
	for _, name := range numbered("/items/", 100) {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: name, Count: 1})
	}
	p.Load(rules)

	r, response := httptest.NewRequest(http.MethodGet, "/status", nil), httptest.NewRecorder()
	r.Header.Set("Accept-Encoding", "gzip")
	admin.New(p.Engine).ServeHTTP(response, r)

	body, err := gzip.NewReader(response.Body)
	require.NoError(t, err)
	var status admin.Status
	require.NoError(t, json.NewDecoder(body).Decode(&status))
	assert.Len(t, status.Rules, 100)
}

func TestSendsPlainTextUnlessGzipIsAccepted(t *testing.T) {
	h := admin.New(admintest.Start(t).Engine)
	for accepted, want := range map[string]string{"": "", "br": "", "gzip;q=0": "", "br, GZIP; q=0.5": "gzip"} {
		r, response := httptest.NewRequest(http.MethodGet, "/status", nil), httptest.NewRecorder()
		r.Header.Set("Accept-Encoding", accepted)
		h.ServeHTTP(response, r)
		assert.Equal(t, want, response.Header().Get("Content-Encoding"), accepted)
		assert.Equal(t, want == "", json.Valid(response.Body.Bytes()), accepted)
	}
}

func TestOnLoopbackOnlyKnownHostsAreAnswered(t *testing.T) {
	h := admin.New(admintest.Start(t).Engine, admin.WithHosts("Ops.example.com"))
	server := httptest.NewServer(h)
	defer server.Close()
	machine, err := os.Hostname()
	require.NoError(t, err)

	for host, want := range map[string]int{
		"127.0.0.1:9090": 200, "[::1]:9090": 200, "10.0.0.7": 200, "localhost:9090": 200, "LOCALHOST.": 200,
		machine: 200, "ops.example.com:443": 200,
		"other.example.com": 403, "localhost.example.com": 403, "127.0.0.1.example.com:9090": 403,
	} {
		for _, path := range []string{"/", "/status", "/metrics", "/traffic"} {
			r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
			require.NoError(t, err)
			r.Host = host
			response, err := server.Client().Do(r)
			require.NoError(t, err)
			response.Body.Close()
			assert.Equal(t, want, response.StatusCode, "%s%s", host, path)
		}
	}

	onPod := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(10, 0, 0, 7)})
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequestWithContext(onPod, http.MethodGet, "http://orders.default.svc/metrics", nil))
	assert.Equal(t, http.StatusOK, response.Code, "off loopback, any name will do")
}

// A stalledReader is a client that takes none of the body until its context ends.
type stalledReader struct {
	*httptest.ResponseRecorder
	ctx      context.Context
	stalled  func()
	deadline time.Time
}

func (s *stalledReader) SetWriteDeadline(t time.Time) error { s.deadline = t; return nil }

func (s *stalledReader) Write([]byte) (int, error) {
	s.stalled()
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledReadersHoldLittleAndNotForLong(t *testing.T) {
	p := admintest.Start(t)
	var rules core.Rules
	for _, name := range numbered("/api/v1/items/", 2500) {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: name, Count: 1})
	}
	p.Load(rules)
	h := admin.New(p.Engine)
	size, before := int64(len(get(t, h, "/status"))), liveHeap()

	ctx, hangUp := context.WithCancel(t.Context())
	var stalled, served sync.WaitGroup
	for range web.MaxReaders {
		stalled.Add(1)
		served.Go(func() {
			reader := &stalledReader{ResponseRecorder: httptest.NewRecorder(), ctx: ctx, stalled: stalled.Done}
			h.ServeHTTP(reader, httptest.NewRequest(http.MethodGet, "/status", nil))
			assert.WithinDuration(t, time.Now(), reader.deadline, 5*time.Minute)
		})
	}
	stalled.Wait()
	assert.Less(t, (liveHeap()-before)/web.MaxReaders, size/2, "bytes for each reader")
	assert.Equal(t, http.StatusServiceUnavailable, request(h, http.MethodGet, "/status").Code)
	get(t, h, "/metrics")

	hangUp()
	served.Wait()
	get(t, h, "/status")
}
