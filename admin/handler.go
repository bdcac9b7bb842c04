// Package admin shows what an engine enforces and how its calls fare.
//
// [New] returns a read-only [http.Handler], which a program mounts where its
// operators can reach it and its customers cannot:
//
//	/         a live page
//	/status   sources, rules, breakers, cluster and recent blocks, as the JSON of a [Status]
//	/metrics  Prometheus metrics, which [Handler.Collector] also offers to the program's registry
//
// The handler starts no goroutine and does no work between requests. It shows
// the names of resources and callers, but never a call's arguments or a store's
// credentials. Package fleet compares the status of many instances, package
// console shows them on one page, and package dashboard links an engine to the
// Sentinel Dashboard.
package admin

import (
	"net"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// A Handler serves the page, the status and the metrics of one process. It is
// safe for concurrent use.
//
// It goes by the last element of a request's path, so it can be mounted under
// any prefix that ends in a slash, with or without [http.StripPrefix].
type Handler struct {
	engine  *core.Engine
	rules   func() []core.RuleStatus
	sources []*datasource.Binding
	more    *prometheus.Registry
	host    string
	hosts   []string // the names that requests on loopback may use
	started time.Time

	hints  hints
	labels labels
	routes map[string]http.Handler
}

// An Option tells a handler more about its process.
type Option func(*Handler)

// WithSources reports on the sources that rules come from. It may be repeated.
func WithSources(bindings ...*datasource.Binding) Option {
	return func(h *Handler) {
		for _, binding := range bindings {
			h.sources = append(h.sources, binding.Split()...)
		}
	}
}

// WithRules replaces [core.Engine.Rules] as the account of how each rule has
// fared. It is for a token server, whose requests do not go through its engine.
func WithRules(rules func() []core.RuleStatus) Option {
	return func(h *Handler) { h.rules = rules }
}

// WithCollectors adds other metrics to /metrics, but not to [Handler.Collector].
// It panics on collectors that a registry refuses.
func WithCollectors(collectors ...prometheus.Collector) Option {
	return func(h *Handler) { h.more.MustRegister(collectors...) }
}

// WithMaxResources sets how many resources get series of their own in the
// metrics, besides those that a rule names. The rest are summed as "(other)".
// The default is 5,000.
func WithMaxResources(n int) Option {
	return func(h *Handler) { h.labels.room = n }
}

// WithHosts gives more host names that requests on a loopback address may use,
// such as the name that a reverse proxy on the same machine passes on. IP
// addresses, localhost and the machine's own name are always allowed. Other
// names are refused, so that a web page cannot read the handler by DNS rebinding.
func WithHosts(names ...string) Option {
	return func(h *Handler) { h.hosts = append(h.hosts, names...) }
}

// New returns the handler for an engine.
func New(engine *core.Engine, options ...Option) *Handler {
	h := &Handler{
		engine: engine, rules: engine.Rules, more: prometheus.NewRegistry(),
		started: time.Now(), labels: labels{room: defaultMaxResources},
	}
	h.host, _ = os.Hostname() // without one, the page has no caption
	h.hosts = []string{h.host}
	for _, option := range options {
		option(h)
	}
	h.routes = web.Files(web.Page)
	h.routes["status"] = serveJSON(h.Status)
	h.routes["traffic"] = serveJSON(h.traffic)
	h.routes["metrics"] = web.Buffered(promhttp.HandlerFor(prometheus.GathererFunc(h.gather), promhttp.HandlerOpts{DisableCompression: true}))
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	web.SetHeaders(w, web.ContentPolicy)
	_, name := path.Split(r.URL.Path)
	switch route := h.routes[name]; {
	case cameOnLoopback(r) && !web.KnownHost(r, h.hosts):
		http.Error(w, "on loopback, use localhost or an IP address; or allow this host name with --admin-host or admin.WithHosts", http.StatusForbidden)
	case route == nil:
		http.NotFound(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the admin handler is read-only", http.StatusMethodNotAllowed)
	default:
		route.ServeHTTP(w, r)
	}
}

func cameOnLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback()
}

func serveJSON[T any](read func() T) http.Handler {
	return web.Buffered(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { web.WriteJSON(w, http.StatusOK, read()) }))
}
