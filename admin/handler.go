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
// credentials. Package fleet compares the status of many instances, and package
// dashboard links an engine to the Sentinel Dashboard.
package admin

import (
	"compress/gzip"
	"embed"
	"encoding/json"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

//go:embed page
var page embed.FS

// contentPolicy has the browser refuse what the page never does: load anything
// from elsewhere, or make markup of a string.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
	"img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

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
	started time.Time

	hints  hints
	labels labels
	routes map[string]http.Handler
}

// An Option tells a handler more about its process.
type Option func(*Handler)

// WithSources reports on the sources that rules come from. It may be repeated.
func WithSources(bindings ...*datasource.Binding) Option {
	return func(h *Handler) { h.sources = append(h.sources, bindings...) }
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

// New returns the handler for an engine.
func New(engine *core.Engine, options ...Option) *Handler {
	h := &Handler{
		engine: engine, rules: engine.Rules, more: prometheus.NewRegistry(),
		started: time.Now(), labels: labels{room: defaultMaxResources},
	}
	h.host, _ = os.Hostname() // only a caption
	for _, option := range options {
		option(h)
	}
	// gzhttp compresses in a fraction of the time that promhttp takes.
	compress, _ := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed)) // the level is valid
	metrics := promhttp.HandlerFor(prometheus.GathererFunc(h.gather), promhttp.HandlerOpts{DisableCompression: true})
	h.routes = map[string]http.Handler{
		"status":  compress(serveJSON(h.Status)),
		"traffic": compress(serveJSON(h.traffic)),
		"metrics": compress(metrics),
		"":        serveFile("index.html"),
	}
	files, _ := page.ReadDir("page") // embedded, so it is there
	for _, file := range files {
		h.routes[file.Name()] = serveFile(file.Name())
	}
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	_, name := path.Split(r.URL.Path)
	switch route := h.routes[name]; {
	case route == nil:
		http.NotFound(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the admin handler is read-only", http.StatusMethodNotAllowed)
	default:
		route.ServeHTTP(w, r)
	}
}

func serveJSON[T any](read func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(read()) // fails only if the client has gone
	}
}

func serveFile(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+name) }
}
