package adapter

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/sluice/sluice/adapter/internal/peers"
	"github.com/sluice/sluice/core"
)

func newRequest(r *http.Request, proxies []netip.Prefix) core.Request {
	if len(proxies) == 0 {
		return (*request)(r) // allocates nothing
	}
	return &proxiedRequest{(*request)(r), proxies}
}

// A request shows an HTTP request to gateway rules.
type request http.Request

func (r *request) Field(part core.RequestPart, name string) (string, bool) {
	switch {
	case part == core.ClientIP:
		return peers.Client(r.RemoteAddr, nil, nil), true
	case part == core.HostHeader, part == core.Header && strings.EqualFold(name, "Host"):
		return strings.ToLower(r.Host), r.Host != ""
	case part == core.Header:
		if values := r.Header.Values(name); len(values) > 0 {
			return values[0], true
		}
	case part == core.QueryParam:
		return queryValue(r.URL.RawQuery, name)
	case part == core.Cookie:
		return cookieValue(r.Header["Cookie"], name)
	}
	return "", false
}

// A proxiedRequest may have come through proxies that the user trusts.
type proxiedRequest struct {
	*request
	proxies []netip.Prefix
}

func (r *proxiedRequest) Field(part core.RequestPart, name string) (string, bool) {
	if part == core.ClientIP {
		return peers.Client(r.RemoteAddr, r.Header["X-Forwarded-For"], r.proxies), true
	}
	return r.request.Field(part, name)
}

// queryValue finds the value that [url.Values.Get] would, without building the
// map and with no limit on the number of pairs for a client to hide behind.
// Failing that, it looks in the pairs that Go skips and other servers accept.
func queryValue(query, name string) (string, bool) {
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		if key, err := url.QueryUnescape(key); err != nil || key != name || strings.Contains(pair, ";") {
			continue
		}
		if value, err := url.QueryUnescape(value); err == nil {
			return value, true
		}
	}
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		if key, value, _ := strings.Cut(pair, "="); unescapeOrKeep(key) == name {
			return unescapeOrKeep(value), true
		}
	}
	return "", false
}

func unescapeOrKeep(text string) string {
	if unescaped, err := url.QueryUnescape(text); err == nil {
		return unescaped
	}
	return text
}

// cookieValue is laxer than [http.Request.Cookie], which skips values that other
// servers accept.
func cookieValue(lines []string, name string) (string, bool) {
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			if key, value, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
				return strings.Trim(strings.TrimSpace(value), `"`), true
			}
		}
	}
	return "", false
}
