// Package adapter applies an engine's rules to the requests of a server, whatever
// its framework. Most programs import one of the packages below it instead:
//
//   - sluicehttp: net/http servers and clients, with chi, gorilla/mux or go-zero too
//   - sluicegin, sluiceecho, sluiceecho5, sluicefiber, sluicehertz: those frameworks
//   - sluicegrpc, sluiceconnect, sluicekratos: RPC servers and clients
//   - proxy: a reverse proxy in front of any HTTP service
//
// This package holds what they share, and what it takes to write another. Each
// request goes through [Guard.Begin] and [Call.End]. [Guard.Serve] does both for a
// framework built on net/http, and [RPCGuard.Serve] for an RPC framework. Package
// adaptertest has the tests that an adapter must pass.
//
// A request meets the resource named after its route, the templates that it fits
// (see [core.PathIndex]) and the API groups that match its path, all in one
// decision. The calls made inside it inherit its origin and its entrance through
// its context.
package adapter

import (
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/core"
)

// Options configure a guarded server. C is what the framework knows of a
// request: *http.Request or *gin.Context, say. Nil options and the zero
// value both give the defaults. The hooks must be safe for concurrent use.
type Options[C any] struct {
	// Resource renames a request's resource, or returns "" to exempt the request
	// from all rules. It is given the default name, which is "" if no route
	// matched, before any method prefix is added.
	Resource func(c C, name string) string

	// Route gives a request's route under a router that does not tell middleware, such
	// as gorilla/mux. It returns "" if it does not know either.
	Route func(c C) string

	// Naming is how routes become names. The default is Java's, /orders/{id}.
	Naming Naming

	// Origin names the caller, for authority rules and limitApp. By default a
	// request has none, since a client can forge any header.
	Origin func(c C) string

	// Priority gives a request's priority, as your authentication knows it. Without
	// one, the header Sluice-Priority is believed if the peer is a trusted proxy. A
	// client can always lower its own priority with that header.
	Priority func(c C) (priority core.Priority, ok bool)

	// Entrance is the one name by which chain rules know all requests. By default
	// each request's resource is its entrance. Either way, Java's names for all
	// requests, such as sentinel_spring_web_context, apply too.
	Entrance string

	// Args gives a request's arguments for hot-parameter rules, made with
	// [core.WithArg] or [core.WithNamedArg], and perhaps [core.WithCount].
	Args func(c C) []core.CallOption

	// TrustedProxies are the peers whose X-Forwarded-For header tells gateway
	// rules the client's address. By default the peer is the client. A peer on a
	// Unix socket is trusted if 127.0.0.1 or ::1 is.
	TrustedProxies []netip.Prefix

	// HealthPaths are paths that system and adaptive rules never refuse, besides
	// /healthz, /readyz, /livez, /health, /actuator/health and gRPC's health service.
	HealthPaths []string

	// HideQuotas leaves out the RateLimit and RateLimit-Policy headers.
	HideQuotas bool

	// IsFailure reports whether circuit breakers count a response as an error.
	// The default is a status of 500 or more. A panic counts too, unless the client has left.
	IsFailure func(c C, status int) bool

	// Blocked answers a refused request, whose Retry-After header is already
	// set. The default is a line of text that tells nothing of the rule, with 429,
	// or with 503 if an adaptive limit shed the request.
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
