package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
)

// scrapedEngine has n resources, each with a rule of its own and a call behind it.
func scrapedEngine(b *testing.B, n int) (*core.Engine, []string) {
	var rules core.Rules
	names := make([]string, n)
	for i := range names {
		names[i] = "GET:/api/v1/items/" + strconv.Itoa(i)
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: names[i], Count: plenty})
	}
	engine := engineWith(b, rules)
	for _, name := range names {
		entry, _ := engine.Enter(b.Context(), name)
		entry.Exit(nil)
	}
	return engine, names
}

// scrapeOnce asks as Prometheus does: for text, compressed.
func scrapeOnce(b *testing.B, h http.Handler, path string) {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("Accept-Encoding", "gzip")
	if h.ServeHTTP(response, request); response.Code != http.StatusOK {
		b.Errorf("%s: %d %s", path, response.Code, response.Body)
	}
}

// vectorsOf keeps the same series as sentinel-golang's exporter keeps its own:
// in the Prometheus client's vectors.
func vectorsOf(names []string) http.Handler {
	label := []string{"resource"}
	passed := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "sluice_passed_total"}, label)
	failed := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "sluice_errors_total"}, label)
	inFlight := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "sluice_in_flight"}, label)
	response := prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: "sluice_response_seconds"}, label)
	for _, name := range names {
		passed.WithLabelValues(name).Inc()
		failed.WithLabelValues(name)
		inFlight.WithLabelValues(name)
		response.WithLabelValues(name).Observe(1e-7)
	}
	return registryOf(passed, failed, inFlight, response)
}

func registryOf(collectors ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func BenchmarkScrape(b *testing.B) {
	for _, n := range []int{50, 5000} {
		engine, names := scrapedEngine(b, n)
		for _, c := range []struct {
			name    string
			handler http.Handler
		}{{"sluice", admin.New(engine)}, {"prometheus-vectors", vectorsOf(names)}} {
			b.Run(strconv.Itoa(n)+"-resources/"+c.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					scrapeOnce(b, c.handler, "/metrics")
				}
			})
		}
	}
}

// BenchmarkCallsWhileWatched keeps every core busy with calls over 5,000
// resources, for a second alone and a second with one scrape, in turns. It
// reports the median loss. Run it with -benchtime 15x or more.
func BenchmarkCallsWhileWatched(b *testing.B) {
	engine, names := scrapedEngine(b, 5000)
	handler := admin.New(engine)
	registry := registryOf(handler.Collector())
	for _, c := range []struct {
		name  string
		watch func()
	}{
		{"metrics", func() { scrapeOnce(b, handler, "/metrics") }},
		{"own-registry", func() { scrapeOnce(b, registry, "/metrics") }},
		{"page", func() { scrapeOnce(b, handler, "/traffic"); scrapeOnce(b, handler, "/status") }},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.watch()
			var losses []float64
			for b.Loop() {
				alone := callsInASecond(engine, names, func() {})
				watched := callsInASecond(engine, names, c.watch)
				losses = append(losses, 100*(1-watched/alone))
			}
			slices.Sort(losses)
			b.ReportMetric(losses[len(losses)/2], "%-slower")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func callsInASecond(engine *core.Engine, names []string, meanwhile func()) float64 {
	var calls atomic.Int64
	var callers sync.WaitGroup
	began, cores := time.Now(), runtime.GOMAXPROCS(0)
	for i := range cores {
		own := names[i*len(names)/cores : (i+1)*len(names)/cores]
		callers.Go(func() {
			for time.Since(began) < time.Second {
				for _, name := range own {
					entry, _ := engine.Enter(context.Background(), name)
					entry.Exit(nil)
				}
				calls.Add(int64(len(own)))
			}
		})
	}
	meanwhile()
	callers.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds()
}

// BenchmarkWatchedByConsole is what one console costs an instance with 1,000
// resources and rules: each second, one reading of its traffic and one of its status.
func BenchmarkWatchedByConsole(b *testing.B) {
	engine, _ := scrapedEngine(b, 1000)
	handler := admin.New(engine)
	for b.Loop() {
		scrapeOnce(b, handler, "/traffic")
		scrapeOnce(b, handler, "/status")
	}
	b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N), "%-of-a-core")
}
