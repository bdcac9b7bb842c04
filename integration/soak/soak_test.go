//go:build soak

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/etcd"
	"github.com/sluice/sluice/internal/testserver"
)

var duration = flag.Duration("duration", 10*time.Minute, "how long the load lasts")

const (
	localLimit  = 40  // a second, on each proxy
	sharedLimit = 150 // a second, in the fleet
	uptime      = 22 * time.Second
	downtime    = 8 * time.Second
	recovery    = 3 * time.Second // that sharing may take to resume
)

// document is the nth publication. It refuses /generation/n and no other generation.
func document(n int) []byte {
	return fmt.Appendf(nil, `[
		{"resource": "/closed", "count": 0},
		{"resource": "/open", "count": %d},
		{"resource": "/item/.*", "regex": true, "count": 1000},
		{"resource": "/local", "count": %d},
		{"resource": "/shared", "count": %d, "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1}},
		{"resource": "/generation/%d", "count": 0}
	]`, 1_000_000+n, localLimit, sharedLimit, n)
}

// A span is a time within which something happened.
type span struct{ from, to time.Time }

type soak struct {
	*testing.T
	proxies  []proxy
	requests atomic.Int64

	mu           sync.Mutex
	local        [][]span // each proxy's admitted requests
	shared       []span
	redisOutages []span
}

func TestSoak(t *testing.T) {
	store, redis := testserver.Etcd(t), testserver.Redis(t)
	url := "etcd://" + store.Addr + "/soak"
	source, err := datasource.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	if err := publish(t.Context(), source, 0); err != nil {
		t.Fatal(err)
	}
	s := &soak{T: t, proxies: startProxies(t, 3, url, "redis://"+redis.Addr), local: make([][]span, 3)}
	time.Sleep(recovery) // for the fleet to form

	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	defer cancel()
	var wg sync.WaitGroup
	for i, p := range s.proxies {
		wg.Go(func() { s.expect(ctx, p, http.StatusOK, func() string { return "/open" }) })
		wg.Go(func() { s.expect(ctx, p, http.StatusTooManyRequests, func() string { return "/closed" }) })
		wg.Go(func() { s.expect(ctx, p, http.StatusOK, func() string { return "/item/" + strconv.Itoa(rand.Int()) }) })
		wg.Go(func() { s.press(ctx, p, "/local", &s.local[i]) })
		wg.Go(func() { s.press(ctx, p, "/shared", &s.shared) })
		wg.Go(func() { s.watchGrowth(ctx, i) })
	}
	wg.Go(func() { s.keepPublishing(ctx, source) })
	s.killInTurn(ctx, store, redis)
	wg.Wait()

	t.Logf("%d requests in %v, through %d Redis outages", s.requests.Load(), *duration, len(s.redisOutages))
	for i, admitted := range s.local {
		s.checkWindows(fmt.Sprint("local limit of proxy ", i), admitted, 500*time.Millisecond, localLimit, nil)
	}
	s.checkWindows("shared limit", s.shared, 100*time.Millisecond, sharedLimit, s.redisOutages)
}

// every calls do at each tick until ctx ends.
func every(ctx context.Context, tick time.Duration, do func()) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
		}
	}
}

func (s *soak) expect(ctx context.Context, p proxy, want int, path func() string) {
	every(ctx, 6*time.Millisecond, func() {
		s.requests.Add(1)
		if path := path(); p.get(path) != want {
			s.Errorf("%s: %s did not give %d", time.Now().Format(time.StampMilli), path, want)
		}
	})
}

// press sends more than a limit allows, and notes what was admitted.
func (s *soak) press(ctx context.Context, p proxy, path string, admitted *[]span) {
	every(ctx, 8*time.Millisecond, func() {
		s.requests.Add(1)
		sent := time.Now()
		switch status := p.get(path); status {
		case http.StatusOK:
			s.mu.Lock()
			*admitted = append(*admitted, span{sent, time.Now()})
			s.mu.Unlock()
		case http.StatusTooManyRequests:
		default:
			s.Errorf("%s gave %d", path, status)
		}
	})
}

func publish(ctx context.Context, source *datasource.Source, n int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	current, err := source.Read(ctx)
	if err == nil || errors.Is(err, datasource.ErrNotFound) {
		_, err = source.Write(ctx, document(n), current.Revision)
	}
	return err
}

func (s *soak) keepPublishing(ctx context.Context, source *datasource.Source) {
	n, slowest := 1, time.Duration(0)
	every(ctx, time.Second, func() {
		if publish(ctx, source, n) != nil {
			return // the store is down
		}
		published := time.Now()
		for i, p := range s.proxies {
			// The store may die just now, and is then allowed ten seconds after its return.
			arrived := eventually(downtime+10*time.Second, func() bool {
				return p.get("/generation/"+strconv.Itoa(n)) == http.StatusTooManyRequests
			})
			if !arrived || p.get("/generation/"+strconv.Itoa(n-1)) != http.StatusOK {
				s.Errorf("proxy %d does not enforce publication %d alone", i, n)
			}
		}
		n, slowest = n+1, max(slowest, time.Since(published))
	})
	s.Logf("%d publications; the slowest took %v to reach every proxy", n-1, slowest.Round(time.Millisecond))
	if n < int(duration.Seconds())/2 {
		s.Error("too few publications")
	}
}

func (s *soak) killInTurn(ctx context.Context, store, redis *testserver.Server) {
	deadline, _ := ctx.Deadline()
	for turn := 0; time.Until(deadline) > uptime+downtime+recovery; turn++ {
		time.Sleep(uptime - rand.N(time.Second))
		server, killed := []*testserver.Server{store, redis}[turn%2], time.Now()
		server.Kill()
		time.Sleep(downtime)
		server.Start()
		if server == redis {
			s.redisOutages = append(s.redisOutages, span{killed, time.Now()})
		}
	}
}

// checkWindows counts the requests that were surely admitted within each
// aligned window of a second, and compares them with what is promised then.
func (s *soak) checkWindows(what string, admitted []span, bucket time.Duration, limit int, outages []span) {
	windows := make(map[time.Time]int)
	for _, request := range admitted {
		for start := request.from.Truncate(bucket); request.to.Before(start.Add(time.Second)); start = start.Add(-bucket) {
			windows[start]++
		}
	}
	fullest := make(map[string]int)
	for start, count := range windows {
		when, allowed := "normally", limit
		during := func(from, to time.Time) bool { return start.Before(to) && from.Before(start.Add(time.Second)) }
		for _, outage := range outages {
			switch {
			case during(outage.from, outage.from.Add(bucket)), during(outage.to.Add(-time.Second), outage.to.Add(recovery)):
				when, allowed = "at a change", 2*limit
			case during(outage.from, outage.to):
				when, allowed = "in an outage", limit*11/10
			}
		}
		if fullest[when] = max(fullest[when], count); count > allowed {
			s.Errorf("%s: %d admitted in the second from %s, %s", what, count, start.Format(time.StampMilli), when)
		}
	}
	used := float64(len(admitted)) / duration.Seconds() / float64(limit)
	s.Logf("%s (%d): %.1f%% used; the fullest windows: %v", what, limit, 100*used, fullest)
	if used < 0.9 {
		s.Errorf("%s: too little was admitted", what)
	}
}

// watchGrowth compares the run's second quarter, when the caches have filled,
// with its last.
func (s *soak) watchGrowth(ctx context.Context, i int) {
	samples := map[string][]float64{"go_goroutines": nil, "process_resident_memory_bytes": nil, "process_open_fds": nil}
	every(ctx, 2*time.Second, func() {
		for name := range samples {
			value, err := s.proxies[i].gauge(name)
			if err != nil {
				s.Errorf("proxy %d has no %s: %v", i, name, err)
			}
			samples[name] = append(samples[name], value)
		}
	})
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for name, values := range samples {
		quarter := len(values) / 4
		early, late := median(values[quarter:2*quarter]), median(values[3*quarter:])
		if s.Logf("proxy %d: %s went from %.0f to %.0f", i, name, early, late); late > early*1.15+4 {
			s.Errorf("proxy %d: %s grows", i, name)
		}
	}
}
