package admin_test

import (
	"compress/gzip"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/admin"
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
