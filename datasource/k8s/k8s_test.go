package k8s

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/datasource/driver"
)

// integration/stores has the tests on a real API server. These are for a pod's
// files, and for replies that a healthy server can't be made to give.

// A pod is the environment and service account of a pod in a made-up cluster.
type pod struct{ accountDir string }

// outsidePod also keeps a test from finding the cluster that it may be running in.
func outsidePod(t *testing.T) pod {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBERNETES_SERVICE_PORT", "")
	return pod{t.TempDir()}
}

func insidePod(t *testing.T, api http.HandlerFunc) pod {
	p := outsidePod(t)
	server := httptest.NewTLSServer(api)
	t.Cleanup(server.Close)
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	t.Setenv("KUBERNETES_SERVICE_HOST", host)
	t.Setenv("KUBERNETES_SERVICE_PORT", port)
	p.mount(t, "ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.mount(t, "token", "first")
	return p
}

func (p pod) mount(t *testing.T, name, content string) {
	require.NoError(t, os.WriteFile(filepath.Join(p.accountDir, name), []byte(content), 0o600))
}

func (p pod) open(t *testing.T, url string) (driver.Driver, error) {
	addr, err := driver.ParseAddress(url)
	require.NoError(t, err)
	d, err := open(addr, p.accountDir)
	if err == nil {
		t.Cleanup(func() { _ = d.Close() })
	}
	return d, err
}

func (p pod) read(t *testing.T, url string) (string, error) {
	d, err := p.open(t, url)
	require.NoError(t, err)
	doc, err := d.Read(t.Context())
	return string(doc.Data), err
}

// echoToken serves a ConfigMap that holds the request's credentials.
func echoToken(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"kind":"ConfigMap","data":{"key":%q}}`, r.Header.Get("Authorization"))
}

func TestAPodUsesItsRotatingToken(t *testing.T) {
	p := insidePod(t, echoToken)
	d, err := p.open(t, "k8s:///shop/rules/key")
	require.NoError(t, err)
	assert.Equal(t, "k8s:///shop/rules/key", d.Name())
	for _, token := range []string{"first", "second"} {
		p.mount(t, "token", token)
		doc, err := d.Read(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "Bearer "+token, string(doc.Data))
	}
}

func TestAPodsTokenGoesToNoOtherHost(t *testing.T) {
	p := insidePod(t, echoToken)
	proxy := httptest.NewServer(http.HandlerFunc(echoToken))
	defer proxy.Close()
	url := strings.Replace(proxy.URL, "http", "k8s", 1) + "/shop/rules/key"

	sent, err := p.read(t, url)
	require.NoError(t, err)
	assert.Empty(t, sent)
	_, err = p.read(t, url+"?token=T")
	assert.ErrorContains(t, err, "HTTP", "a token turns TLS on")
}

func TestAProxys404IsNoDeletion(t *testing.T) {
	_, err := insidePod(t, http.NotFound).read(t, "k8s:///shop/rules/key")
	require.ErrorContains(t, err, "404")
	assert.NotErrorIs(t, err, driver.ErrNotFound)
}

func TestAWatchStartsAtAnyVersionAndEndsOnAnErrorEvent(t *testing.T) {
	d, err := insidePod(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "0", r.FormValue("resourceVersion"))
		_, _ = io.WriteString(w, `{"type":"ADDED","object":{"kind":"ConfigMap","metadata":{"resourceVersion":"7"}}}
			{"type":"ERROR","object":{"kind":"Status","message":"Timeout: Too large resource version","code":504}}`)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}).open(t, "k8s:///shop/rules/key")
	require.NoError(t, err)
	for range 2 { // the second does not resume from 7
		assert.ErrorContains(t, d.Watch(t.Context(), func(driver.Change) {}), "Too large resource version")
	}
}

func TestBadURLs(t *testing.T) {
	p := outsidePod(t)
	for url, want := range map[string]string{
		"k8s:///shop/rules/key":                                 "kubectl proxy",
		"k8s://shop/rules/key":                                  "three slashes",
		"k8s://127.0.0.1:1/Shop/rules/key":                      "lower-case",
		"k8s://127.0.0.1:1/shop/../key":                         "lower-case",
		"k8s://127.0.0.1:1/shop/rules/a%20b":                    "key of a ConfigMap",
		"k8s://u:hunter2@127.0.0.1:1/shop/rules/key":            "token-file",
		"k8s://127.0.0.1:1/shop/r/k?token=hunter2&token-file=f": "not both",
	} {
		_, err := p.open(t, url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}

	p = insidePod(t, echoToken)
	require.NoError(t, os.RemoveAll(p.accountDir))
	_, err := p.open(t, "k8s:///shop/rules/key")
	assert.ErrorContains(t, err, "automountServiceAccountToken")
}
