// Package adapter guards HTTP servers, whatever their framework. Most programs
// import one of the packages below it instead:
//
//   - sluicehttp: net/http servers and clients
//   - sluicegin, sluiceecho: Gin and Echo
//   - sluicegrpc: gRPC servers and clients
//   - proxy: a reverse proxy in front of any HTTP service
//
// This package holds what the HTTP servers share: their [Options], and the
// [Guard] that also fits them to a further framework.
//
// A request enters the resource named after its route, and then each API group
// that matches its path. The calls made inside it inherit its origin and its
// entrance through its context.
package adapter

import (
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/core"
)

// Options configure a guarded server. C is what the framework knows of a
// request: *http.Request, *gin.Context or echo.Context. Nil options and the zero
// value both give the defaults. The hooks must be safe for concurrent use.
type Options[C any] struct {
	// Resource renames a request's resource, or returns "" to exempt the request
	// from all rules. It is given the default name, which is "" if no route
	// matched, before any method prefix is added.
	Resource func(c C, name string) string

	// Naming is how routes become names. The default is Java's, /orders/{id}.
	Naming Naming

	// Origin names the caller, for authority rules and limitApp. By default a
	// request has none, since a client can forge any header.
	Origin func(c C) string

	// Entrance is the one name by which chain rules know all requests. By default
	// each request's resource is its entrance. Either way, Java's names for all
	// requests, such as sentinel_spring_web_context, apply too.
	Entrance string

	// Args gives a request's arguments for hot-parameter rules, made with
	// [core.WithArg] or [core.WithNamedArg], and perhaps [core.WithCount].
	Args func(c C) []core.CallOption

	// TrustedProxies are the peers whose X-Forwarded-For header tells gateway
	// rules the client's address. By default the peer is the client.
	TrustedProxies []netip.Prefix

	// IsFailure reports whether circuit breakers count a response as an error.
	// The default is a status of 500 or more. A panic counts too, unless the client has left.
	IsFailure func(c C, status int) bool

	// Blocked answers a refused request, whose Retry-After header is already
	// set. The default is 429 with a line of text that tells nothing of the rule.
	Blocked func(w http.ResponseWriter, c C, refusal *core.BlockError)
}

// Naming is a convention for the names of routes.
type Naming uint8

// The conventions.
const (
	JavaNames           Naming = iota // /orders/{id}
	JavaMethodNames                   // GET:/orders/{id}, as with http-method-specify
	SentinelGolangNames               // GET:/orders/:id, the route as its framework spells it
)
