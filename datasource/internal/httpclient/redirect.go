package httpclient

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// checkRedirect is stricter than net/http, which passes credentials on to other
// ports and to subdomains, and the query string to anyone as the Referer.
func checkRedirect(req *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	switch {
	case len(via) > maxRedirects:
		return fmt.Errorf("the server redirected more than %d times", maxRedirects)
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return errors.New("the server redirects from https to plain http")
	}
	req.Header.Del("Referer")
	// Without ports this lets http://host redirect to https://host.
	if !strings.EqualFold(req.URL.Host, via[0].URL.Host) {
		req.Header.Del("Authorization")
	}
	return nil
}

// A redirectTransport shows the client's certificate only to the hosts that the
// user named, and expects a server name that the user gave only of those.
type redirectTransport struct {
	hosts        []string
	named, other *http.Transport
}

func newRedirectTransport(hosts []string, named *http.Transport) redirectTransport {
	other := named.Clone()
	if config := other.TLSClientConfig; config != nil {
		config.GetClientCertificate, config.Certificates, config.ServerName = nil, nil, ""
	}
	return redirectTransport{hosts: hosts, named: named, other: other}
}

func (t redirectTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if slices.Contains(t.hosts, req.URL.Host) {
		return t.named.RoundTrip(req)
	}
	return t.other.RoundTrip(req)
}

func (t redirectTransport) CloseIdleConnections() {
	t.named.CloseIdleConnections()
	t.other.CloseIdleConnections()
}
