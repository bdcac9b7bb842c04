package adapter

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/adapter/internal/respond"
	"github.com/sluice/sluice/core"
)

// A Visit is a net/http request that [Guard.Serve] has let in.
type Visit struct {
	// Request is a copy of the request, with Context. Writer wraps the response's
	// writer, and tells the call of a stream's first reply and of an upgrade.
	Request *http.Request
	Writer  *ResponseWriter

	// Context is the one to serve it with. It has the origin and the entrance.
	Context context.Context

	// Timeout is the shortest [core.Entry.Timeout] of its resources, or 0.
	Timeout time.Duration

	// Upgraded is to be called if the connection is hijacked other than through
	// Writer. It is nil unless the request asks for an upgrade.
	Upgraded func()
}

// A ResponseWriter notes the status that a handler gives, which Status returns.
type ResponseWriter = respond.Writer

// An exchange is what the next handler gets, in one allocation.
type exchange struct {
	call    Call
	writer  ResponseWriter
	request http.Request
}

// Serve guards one net/http request from beginning to end, and reports whether it
// was let in. If so, handle has run and returned the response's status; if not,
// Serve has answered. The route is as in [Request].
func (g *Guard[C]) Serve(c C, w http.ResponseWriter, r *http.Request, route string, handle func(Visit) (status int)) bool {
	x, v := new(exchange), g.newView()
	v.fromHTTP(r, route)
	if err := g.begin(r.Context(), &x.call, c, v); err != nil {
		g.Refuse(c, w, err)
		return false
	}
	x.request = *r.WithContext(&x.call)
	x.writer.ResponseWriter, x.writer.Call = w, &x.call
	outcome := core.Failure // stands if handle panics
	defer func() {
		x.call.End(outcome)
		// Outer middleware looks in the original for the pattern that matched, and the
		// server for the form whose temporary files it must remove.
		if r.Pattern != x.request.Pattern || r.MultipartForm != x.request.MultipartForm {
			r.Pattern, r.MultipartForm = x.request.Pattern, x.request.MultipartForm
		}
	}()
	if headers := x.call.Headers(); headers != nil { // even an empty range over a map takes time
		for name, value := range headers {
			w.Header().Set(name, value)
		}
	}
	visit := Visit{Request: &x.request, Writer: &x.writer, Context: &x.call, Timeout: x.call.Timeout()}
	if len(r.Header["Upgrade"]) > 0 || r.Method == http.MethodConnect {
		visit.Upgraded = x.call.Upgraded
	}
	outcome = g.Outcome(c, handle(visit))
	if x.call.RetryForbidden() { // for an error that the framework has yet to answer
		w.Header().Set(RetryHeader, "no")
	}
	return true
}

// HTTPRequest describes a net/http request to a guard.
func HTTPRequest(r *http.Request, route string) (request Request) {
	request.fromHTTP(r, route)
	return request
}

// fromHTTP sets each field that a net/http request has, and clears the others.
func (request *Request) fromHTTP(r *http.Request, route string) {
	request.Method, request.Target, request.Route = cmp.Or(r.Method, http.MethodGet), r.RequestURI, route
	request.RoutedPath, request.Procedure, request.IgnoreCase, request.Fields = "", "", false, (*httpFields)(r)
	// Middleware changes the URL, and leaves RequestURI as the client sent it.
	if rest, ok := strings.CutPrefix(r.RequestURI, r.URL.Path); !ok || rest != "" && rest[0] != '?' || r.URL.Path == "" {
		request.RoutedPath = cmp.Or(r.URL.EscapedPath(), "/")
	}
	if request.Target == "" { // no server made this request
		request.Target = r.URL.RequestURI()
	}
}

type httpFields http.Request

func (r *httpFields) Peer() string { return r.RemoteAddr }

func (r *httpFields) Values(name string) []string {
	switch name {
	case "Host":
		return []string{r.Host}
	case PriorityHeader, "X-Forwarded-For": // spelt as the map has them
		return r.Header[name]
	default:
		return r.Header.Values(name)
	}
}
