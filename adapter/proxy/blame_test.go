package proxy_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/proxy"
	"github.com/sluice/sluice/core"
)

const (
	stalled = "POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\nstall"
	garbled = "POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n"
)

func drain(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil || r.URL.RawQuery == "fail" {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func breakerState(engine *core.Engine) core.BreakerState {
	for breaker := range engine.Breakers() {
		return breaker.State
	}
	return core.BreakerClosed
}

func TestStalledBodiesAreNoSlowCalls(t *testing.T) {
	t.Parallel()
	engine := core.New() // on the real clock, which the proxy measures stalls by
	defer engine.Close()
	adaptertest.Equal(t, "loading", engine.Load("test", core.Rules{Degrade: []core.DegradeRule{
		{Resource: "/a", Grade: core.SlowRatio, Count: 1500, MinRequests: 1, OpenFor: time.Minute},
	}}), nil)
	f := start(t, &adaptertest.Engine{Engine: engine}, proxy.Options{Timeout: 2 * time.Second}, drain)
	adaptertest.Equal(t, "reply", statusLine(f.send(t, stalled)), "HTTP/1.1 400 Bad Request")
	adaptertest.Eventually(t, "the call to end", func() bool { return engine.InboundStats().InFlight == 0 })
	adaptertest.Equal(t, "breaker", breakerState(engine), core.BreakerClosed)
}

func TestUpstreamThatGivesUpOnAStalledBodyHasNotFailed(t *testing.T) {
	t.Parallel()
	engine := adaptertest.NewEngine(t, core.Rules{})
	f := start(t, engine, proxy.Options{Timeout: 2 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
		drain(w, r)
	})
	statusLine(f.send(t, stalled))
	engine.Ended("/a", 1, 0)
}

func TestGarbledBodyClosesNoBreaker(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Breaker("/a"))
	f := start(t, engine, proxy.Options{}, drain)
	f.Get("/a?fail")
	f.Get("/a?fail")
	engine.Ended("/a", 2, 2)
	engine.Advance(10 * time.Second)
	adaptertest.Equal(t, "reply", statusLine(f.send(t, garbled)), "HTTP/1.1 400 Bad Request")
	engine.Ended("/a", 3, 2)
	adaptertest.Equal(t, "closed", breakerState(engine.Engine) == core.BreakerClosed, false)
}

func TestConnectionCap(t *testing.T) {
	arrived, release := make(chan string, 4), make(chan struct{})
	f := start(t, adaptertest.NewEngine(t, core.Rules{}), proxy.Options{MaxConnections: 1}, func(_ http.ResponseWriter, r *http.Request) {
		if arrived <- r.URL.Path; r.URL.Path == "/busy" {
			<-release
		}
	})
	get := func(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: h\r\n\r\n" }
	adaptertest.Equal(t, "first client", statusLine(f.send(t, get("/idle"))), "HTTP/1.1 200 OK")
	<-arrived

	f.send(t, get("/busy")) // takes the idle one's place
	<-arrived
	waiting := f.send(t, get("/next"))
	select {
	case path := <-arrived:
		t.Error(path, "was served over the cap")
	case <-time.After(short):
	}
	close(release)
	adaptertest.Equal(t, "last client", statusLine(waiting), "HTTP/1.1 200 OK")
}
