package adapter

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/adapter/internal/paths"
	"github.com/sluice/sluice/adapter/internal/peers"
	"github.com/sluice/sluice/core"
)

// A Request describes a request to a [Guard]. Its strings must not change until
// the call has ended, so copy any that a framework reuses sooner.
type Request struct {
	// Method is the HTTP method, and Target the target of the request line as the
	// client sent it, such as /api/orders/7?full=1. Both are empty for gRPC.
	Method, Target string

	// RoutedPath is the escaped path that the router saw, if that may differ from
	// the client's, as it does after a prefix was stripped.
	RoutedPath string

	// Route is the pattern that matched, in the framework's spelling. It is "" if
	// none did, [ByPath] if that is not known yet, or [Declined].
	Route string

	// Procedure is an RPC's full name, /pkg.Service/Method. If it is set, the
	// request is named after it and not after its route.
	Procedure string

	IgnoreCase bool // the router takes /Orders for /orders

	Fields Fields
}

// Values of [Request.Route] that are no route.
const (
	// ByPath is for a request that no router has seen. Its resource is the template
	// that it fits, or else its cleaned path.
	ByPath = "\x00path"

	// Declined is for a request that the router answers itself, as with 405 or a
	// redirect. No handler runs, so it meets only API groups.
	Declined = "\x00declined"
)

// Fields are the parts of a request that only some rules read.
type Fields interface {
	// Peer returns the connection's remote address, with or without a port.
	Peer() string
	// Values returns the values of a header or of gRPC metadata, whatever the letter
	// case of its name. "Host" is one of them.
	Values(name string) []string
}

// A view is what a guard works out about one request. The engine reads it as a
// [core.Request] while it decides; afterwards it is reused.
type view struct {
	Request
	proxies []netip.Prefix
	index   *core.PathIndex

	path, query string   // of Target
	readings    []string // of RoutedPath, and then of path
	routed      int      // how many are of RoutedPath
	target      core.Target

	resources []string // that the request meets; the first is its entrance
	final     bool     // it has reached its handler, so no router or guard lies further in
}

// read begins the work on v.Request.
func (v *view) read() {
	v.final, v.readings = false, v.readings[:0]
	v.path, v.query = paths.SplitTarget(v.Target)
	if v.Target == "" {
		v.routed = 0
		return
	}
	v.Method = strings.ToUpper(v.Method) // some servers take "post" for POST
	if v.RoutedPath == "" || v.RoutedPath == v.path {
		v.readings = paths.AppendReadings(v.readings, v.path)
		v.routed = len(v.readings)
		return
	}
	v.readings = paths.AppendReadings(v.readings, v.RoutedPath)
	v.routed = len(v.readings)
	v.readings = paths.AppendReadings(v.readings, v.path)
}

// Field implements [core.Request].
func (v *view) Field(part core.RequestPart, name string) (string, bool) {
	switch {
	case part == core.ClientIP && len(v.proxies) == 0:
		return peers.Client(v.Fields.Peer(), nil, nil), true
	case part == core.ClientIP:
		return peers.Client(v.Fields.Peer(), v.Fields.Values("X-Forwarded-For"), v.proxies), true
	case part == core.HostHeader, part == core.Header && strings.EqualFold(name, "Host"):
		host, _ := first(v.Fields.Values("Host"))
		return strings.ToLower(host), host != ""
	case part == core.Header:
		return first(v.Fields.Values(name))
	case part == core.QueryParam:
		return queryValue(v.query, name)
	case part == core.Cookie:
		return cookieValue(v.Fields.Values("Cookie"), name)
	case part == core.Method:
		return v.Method, v.Method != ""
	case part == core.PathVariable:
		return v.variable(name)
	default:
		return "", false
	}
}

func first(values []string) (string, bool) {
	if len(values) == 0 {
		return "", false
	}
	return values[0], true
}

// variable looks in the templates that the request met, and then in its route.
func (v *view) variable(name string) (string, bool) {
	target := v.target
	for _, template := range append(slices.Clip(v.resources), target.Route) {
		for _, target.Path = range v.readings {
			if value, ok := v.index.Variable(template, name, &target); ok {
				return value, true
			}
		}
	}
	return "", false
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
