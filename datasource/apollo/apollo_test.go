package apollo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/datasource/driver"
)

// integration/stores has the driver and outage suites. These tests are for URLs,
// and for servers that are set up in other ways than the one there.

func openURL(t *testing.T, url string, environment ...string) (driver.Driver, error) {
	for _, name := range []string{"APOLLO_META", "APOLLO_CLUSTER", "APOLLO_LABEL", "APOLLO_ACCESS_KEY_SECRET"} {
		t.Setenv(name, "")
	}
	for _, setting := range environment {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	addr, err := driver.ParseAddress(url)
	require.NoError(t, err)
	d, err := driver.Open(t.Context(), addr)
	if err == nil {
		t.Cleanup(func() { _ = d.Close() })
	}
	return d, err
}

func openServer(t *testing.T, query string, handler http.HandlerFunc) driver.Driver {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	d, err := openURL(t, strings.Replace(server.URL, "http", "apollo", 1)+"/orders/application/rules"+query)
	require.NoError(t, err)
	return d
}

func TestSignature(t *testing.T) {
	// printf '1700000000000\n/configs/orders/default/application?ip=127.0.0.1' | openssl sha1 -hmac secret -binary | base64
	header := signed("orders", "secret", "/configs/orders/default/application?ip=127.0.0.1", time.UnixMilli(1700000000000)).Header
	assert.Equal(t, "1700000000000", header.Get("Timestamp"))
	assert.Equal(t, "Apollo orders:bRdpgZhL0Y4Sozpnhzudb+a2PhM=", header.Get("Authorization"))
}

func TestADenialNamesItsCause(t *testing.T) {
	for _, test := range []struct {
		query string
		skew  time.Duration
		want  string
	}{
		{"", 0, "APOLLO_ACCESS_KEY_SECRET"},
		{"?secret=hunter2", 0, "the access key is wrong"},
		{"?secret=hunter2", 90 * time.Second, "clock is 1m"},
		{"?secret=hunter2", -90 * time.Second, "clock is 1m"},
	} {
		_, err := openServer(t, test.query, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(test.skew).UTC().Format(http.TimeFormat))
			w.WriteHeader(http.StatusUnauthorized)
		}).Read(t.Context())
		require.ErrorIs(t, err, driver.ErrDenied)
		assert.ErrorContains(t, err, test.want)
	}
}

// With incremental sync on, a client that names its release gets only the differences.
func TestDifferencesAreNotTakenForAnEmptyRelease(t *testing.T) {
	var releases atomic.Int32
	d := openServer(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("releaseKey") != "" {
			_, _ = io.WriteString(w, `{"cluster":"default","releaseKey":"2","configSyncType":"IncrementalSync","configurationChanges":[]}`)
			return
		}
		fmt.Fprintf(w, `{"cluster":"default","releaseKey":"%d","configurations":{"rules":"release %[1]d"}}`, releases.Add(1))
	})
	for _, want := range []string{"release 1", "release 2"} {
		doc, err := d.Read(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, string(doc.Data))
	}
}

// With its cache on, a config service reloads only for a client that shows a newer message.
func TestAReadCarriesTheLatestNotification(t *testing.T) {
	const messages = `{"details":{"orders+default+application":7}}`
	d := openServer(t, "", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/notifications/v2" && strings.Contains(r.FormValue("notifications"), "-1"):
			_, _ = io.WriteString(w, `[{"namespaceName":"application","notificationId":7,"messages":`+messages+`}]`)
		case r.URL.Path == "/notifications/v2":
			w.WriteHeader(http.StatusBadGateway)
		case r.FormValue("messages") == messages:
			_, _ = io.WriteString(w, `{"releaseKey":"new","configurations":{"rules":"[]"}}`)
		default:
			_, _ = io.WriteString(w, `{"releaseKey":"old","configurations":{"rules":"[]"}}`)
		}
	})
	var last driver.Change
	require.ErrorContains(t, d.Watch(t.Context(), func(c driver.Change) { last = c }), "502")
	assert.Equal(t, "new", last.Revision)
}

func TestLongPollsThatEndAtOnceArePaced(t *testing.T) {
	var polls atomic.Int32
	d := openServer(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/notifications/v2" {
			http.NotFound(w, r)
			return
		}
		polls.Add(1)
		w.WriteHeader(http.StatusNotModified)
	})
	ctx, cancel := context.WithTimeout(t.Context(), pollSpacing)
	defer cancel()
	require.Error(t, d.Watch(ctx, func(driver.Change) {}))
	assert.LessOrEqual(t, polls.Load(), int32(pollBurst+2))
}

func TestJavasVariablesFillInTheURL(t *testing.T) {
	environment := []string{"APOLLO_META=https://127.0.0.2, https://127.0.0.1:1/", "APOLLO_CLUSTER=east", "APOLLO_LABEL=canary"}
	for url, want := range map[string]string{
		"apollo:///orders/application/rules":                             "apollo://127.0.0.1:1,127.0.0.2:443/orders/application/rules?cluster=east&label=canary",
		"apollo://127.0.0.1/orders/a.json/content?cluster=west&secret=S": "apollo://127.0.0.1:8080/orders/a.json/content?cluster=west&label=canary",
	} {
		d, err := openURL(t, url, environment...)
		require.NoError(t, err)
		assert.Equal(t, want, d.Name())
	}
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"apollo:///orders/application/rules":          "APOLLO_META",
		"apollo://127.0.0.1:1/orders/application":     "APP/NAMESPACE/KEY",
		"apollo://127.0.0.1:1/orders/../rules":        "can't name",
		"apollo://127.0.0.1:1/a/b/c?cluster=a/b":      "can't name",
		"apollo://127.0.0.1:1/a/b/c?fallback=default": "true or false",
		"apollo://orders:hunter2@127.0.0.1:1/a/b/c":   "secret=",
	} {
		_, err := openURL(t, url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := openURL(t, "apollo:///a/b/c", "APOLLO_META=http://u:hunter2@127.0.0.1:1")
	require.ErrorContains(t, err, "APOLLO_META")
	assert.NotContains(t, err.Error(), "hunter2")
}
