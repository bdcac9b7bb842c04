package http

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	nethttp "net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/testserver"
)

// The driver and outage suites run in integration/stores, on nginx and Spring Cloud Config.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, handler nethttp.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://")
}

// echo answers with what it was sent.
func echo(w nethttp.ResponseWriter, r *nethttp.Request) {
	fmt.Fprintf(w, "%s|%s|%s", r.RequestURI, r.Header.Get("Authorization"), r.Referer())
}

func openURL(t *testing.T, url string) *datasource.Source {
	t.Helper()
	src, err := datasource.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = src.Close() })
	return src
}

// openDriver is for tests that need the driver itself, or no deadline.
func openDriver(t *testing.T, url string) *resource {
	t.Helper()
	addr, err := driver.ParseAddress(url)
	require.NoError(t, err)
	d, err := driver.Open(t.Context(), addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d.(*resource)
}

func read(t *testing.T, url string) (string, error) {
	t.Helper()
	doc, err := openURL(t, url).Read(t.Context())
	return string(doc.Data), err
}

func TestTheServerGetsThePathAndQueryAsTyped(t *testing.T) {
	host := serve(t, echo)
	for typed, want := range map[string]string{
		"":                                   "/||",
		"?a=1":                               "/?a=1||",
		"/files/conf%2Frules.json/raw?ref=x": "/files/conf%2Frules.json/raw?ref=x||",
		"/gh/shop/rules@main/a.json#L1":      "/gh/shop/rules@main/a.json||",
		"/r?z=1&a=%2f+b&a=2;3&flag&u=x@y?z":  "/r?z=1&a=%2f+b&a=2;3&flag&u=x@y?z||",
		"/my rules?team=a b":                 "/my%20rules?team=a%20b||",
		"/r?kind=flow&token=T&bearer=B":      "/r?token=T|Bearer B|",
	} {
		got, err := read(t, "http://"+host+typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, got)
	}
}

func TestABearerFileCanBeRenewed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	src := openURL(t, "http://"+serve(t, echo)+"/r?bearer-file="+file)
	_, err := src.Read(t.Context())
	require.ErrorIs(t, err, datasource.ErrDenied)
	for content, want := range map[string]string{"first\n": "first", "\uFEFFsecond\r\n": "second"} {
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		doc, err := src.Read(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "/r|Bearer "+want+"|", string(doc.Data))
	}
}

func TestCredentialsFollowARedirectOnlyToTheSameServer(t *testing.T) {
	other := serve(t, echo) // the same host name, on another port
	host := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		if to, found := map[string]string{"/near": "/echo", "/far": "http://" + other + "/echo", "/loop": "/loop"}[r.URL.Path]; found {
			nethttp.Redirect(w, r, to, nethttp.StatusFound)
		} else {
			echo(w, r)
		}
	})
	for url, want := range map[string]string{
		"http://u:p@" + host + "/near?token=T": "/echo|Basic dTpw|",
		"http://u:p@" + host + "/far?token=T":  "/echo||",
		"http://" + host + "/far?bearer=B":     "/echo||",
	} {
		got, err := read(t, url)
		require.NoError(t, err)
		assert.Equal(t, want, got, url)
	}
	_, err := read(t, "http://"+host+"/loop")
	assert.ErrorContains(t, err, "redirected more than")
}

func TestARedirectCannotDropTLS(t *testing.T) {
	secure := httptest.NewTLSServer(nethttp.RedirectHandler("http://"+serve(t, echo), nethttp.StatusFound))
	defer secure.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	_, err := read(t, secure.URL+"/r?tls-ca="+ca)
	assert.ErrorContains(t, err, "to plain http")
}

func TestAClientCertificateIsShownToNoOtherServer(t *testing.T) {
	certs := testserver.NewCerts(t)
	serveTLS := func(handler nethttp.HandlerFunc) string {
		server := httptest.NewUnstartedServer(handler)
		server.TLS = &tls.Config{Certificates: certs.ClientConfig().Certificates, ClientAuth: tls.RequestClientCert}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	other := serveTLS(func(w nethttp.ResponseWriter, r *nethttp.Request) {
		fmt.Fprint(w, r.FormValue("before"), " then ", len(r.TLS.PeerCertificates))
	})
	named := serveTLS(func(w nethttp.ResponseWriter, r *nethttp.Request) {
		nethttp.Redirect(w, r, fmt.Sprint(other, "?before=", len(r.TLS.PeerCertificates)), nethttp.StatusFound)
	})
	query := url.Values{"tls-ca": {certs.CAFile}, "tls-cert": {certs.CertFile}, "tls-key": {certs.KeyFile}}
	shown, err := read(t, named+"/r?"+query.Encode())
	require.NoError(t, err)
	assert.Equal(t, "1 then 0", shown)
}

func TestFailuresAreToldApartAndShowNoSecret(t *testing.T) {
	host := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		var status int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err != nil {
			panic(nethttp.ErrAbortHandler)
		}
		w.Header().Set("Location", "http://%zz/?"+r.URL.RawQuery)
		w.WriteHeader(status)
		echo(w, r)
	})
	for path, want := range map[string]error{
		"401": driver.ErrDenied, "403": driver.ErrDenied, "404": driver.ErrVanished, "410": driver.ErrVanished,
		"204": nil, "206": nil, "302": nil, "304": nil, "429": nil, "503": nil, "hang-up": nil,
	} {
		_, err := read(t, "http://u:hunter2@"+host+"/"+path+"?code=hunter2")
		require.Error(t, err, path)
		assert.NotContains(t, err.Error(), "hunter2")
		if want != nil {
			assert.ErrorIs(t, err, want, path)
		} else {
			assert.NotErrorIs(t, err, driver.ErrNotFound, path)
		}
	}
}

func TestOnlyAWholeReplyOfBoundedSizeIsADocument(t *testing.T) {
	host := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		if r.URL.Path == "/cut" {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "[]")
			return
		}
		_, _ = w.Write(bytes.Repeat([]byte(" "), driver.MaxSize+1)) // in chunks, with no length
	})
	_, err := read(t, "http://"+host+"/cut")
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	_, err = openDriver(t, "http://"+host+"/large").Read(t.Context())
	assert.ErrorIs(t, err, driver.ErrTooLarge)
}

func TestNames(t *testing.T) {
	name := func(rest string) string { return openURL(t, "https://u:p@127.0.0.1:1/r"+rest).Name() }
	assert.Equal(t, "https://127.0.0.1:1/r?property=a.b", name("?property=a.b"))
	assert.NotEqual(t, name("?key=flow"), name("?key=system"), "they would share a last good copy")
	assert.NotContains(t, name("?code=hunter2"), "hunter2")
	assert.Equal(t, name("?ref=main"), name("?private_token=1&ref=main&X-Amz-Date=2&X-Amz-Signature=3"), "renewing would lose the copy")
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"http:///r":                              "no host",
		"http://127.0.0.1:1/r?tls-ca=ca.pem":     "https://",
		"https://127.0.0.1:1/r?tls=false":        "https://",
		"http://u:hunter2@127.0.0.1:1/?bearer=B": "only one",
		"http://u:123/hunter2@127.0.0.1:1/r":     "%2F",
		"http://u:123?hunter2@127.0.0.1:1/r":     "%3F",
		"http://u:hunter2/x@127.0.0.1:1/r":       "HOST:PORT",
		"http://127.0.0.1:1/r&token=hunter2":     `"?"`,
		"http:/u:hunter2@127.0.0.1:1/r":          "scheme",
	} {
		_, err := datasource.Open(t.Context(), url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnETagIsTrustedOnlyForAWhile(t *testing.T) {
	body := "first"
	host := serve(t, func(w nethttp.ResponseWriter, r *nethttp.Request) {
		w.Header().Set("ETag", `"constant"`)
		nethttp.ServeContent(w, r, "", time.Unix(1, 0), strings.NewReader(body))
	})
	d := openDriver(t, "http://"+host+"/r")
	first, err := d.Read(t.Context())
	require.NoError(t, err)
	body = "other"
	_, err = d.ReadIfChanged(t.Context(), first.Revision)
	require.ErrorIs(t, err, driver.ErrUnchanged)

	d.validator.Load().expires = time.Now().Add(-time.Second)
	doc, err := d.ReadIfChanged(t.Context(), first.Revision)
	require.NoError(t, err)
	assert.Equal(t, "other", string(doc.Data))
}

func TestAReplyThatIsNotSpringsIsNotAMissingProperty(t *testing.T) {
	for _, reply := range []string{"", "[]", "{}", "<html>", `{"propertySources":1}`} {
		_, err := springProperty([]byte(reply), "rules")
		require.ErrorContains(t, err, "/APP/PROFILE", reply)
		assert.NotErrorIs(t, err, driver.ErrNotFound)
	}
}
