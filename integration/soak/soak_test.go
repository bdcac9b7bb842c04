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

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/etcd"
	"github.com/sluice/sluice/internal/testserver"
)

var duration = flag.Duration("duration", 10*time.Minute, "how long the load lasts")

const (
	localLimit  = 40   // a second, on each proxy
	queueLimit  = 30   // likewise
	hourlyLimit = 3    // for each client, on each proxy
	sharedLimit = 150  // a second, in the fleet
	quota       = 2000 // for each key, in the fleet

	keyLife  = 13 * time.Second // then the clients go on to the next key
	uptime   = 22 * time.Second
	downtime = 8 * time.Second
	recovery = 3 * time.Second // that sharing may take to resume
)

// document is the nth publication. It refuses /generation/n and no other generation. Each
// one edits the rules that are in use, in a way that must not change their verdicts.
// The first is one that the released version reads.
func document(n int) []byte {
	flow := fmt.Sprintf(`
		{"resource": "/closed", "count": 0},
		{"resource": "/open", "count": %[1]d},
		{"resource": "/item/.*", "regex": true, "count": 1000},
		{"resource": "/local", "count": %[3]d, "warmUpPeriodSec": %[1]d},
		{"resource": "/queue", "count": %[4]d, "controlBehavior": 2, "maxQueueingTimeMs": %[1]d},
		{"resource": "/shared", "count": %[5]d, "warmUpPeriodSec": %[1]d, "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1}},
		{"resource": "/generation/%[2]d", "count": 0}`, 1_000_000+n, n, localLimit, queueLimit, sharedLimit)
	if n == 0 {
		return []byte("[" + flow + "]")
	}
	return fmt.Appendf(nil, `{
		"flow": [%[1]s, {"resource": "/pool", "grade": 0, "count": %[2]d, "adaptive": true}],
		"gw-flow": [{"resource": "/hourly", "count": %[3]d, "intervalSec": %[2]d, "paramItem": {"parseStrategy": 0}}],
		"quota": [{"resource": "/quota", "limit": %[4]d, "per": "year", "by": "query:key", "name": "plan-%[2]d"}]
	}`, flow, 10_000+n, hourlyLimit, quota)
}

// A span is a time within which something happened.
type span struct{ from, to time.Time }

type soak struct {
	*testing.T
	proxies  [3]*proxy
	requests atomic.Int64

	// The requests that were admitted.
	mu                    sync.Mutex
	local, queued, hourly [3][]span // by each proxy
	shared, pool          []span
	quotas                []int // for each key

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
	s := &soak{T: t}
	s.startAndUpgrade(store, []string{"--upstream", startUpstream(t), "--rules", url, "--redis", "redis://" + redis.Addr, "--namespace", "soak"})
	if !eventually(30*time.Second, func() bool {
		_ = publish(t.Context(), source, 1) // the store may still be starting
		return !slices.ContainsFunc(s.proxies[:], func(p *proxy) bool { return p.get("/generation/1") == http.StatusOK })
	}) {
		t.Fatal("the upgraded fleet takes no new rules")
	}

	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	defer cancel()
	var wg sync.WaitGroup
	start := time.Now()
	for i, p := range s.proxies {
		wg.Go(func() { s.expect(ctx, p, http.StatusOK, func() string { return "/open" }) })
		wg.Go(func() { s.expect(ctx, p, http.StatusTooManyRequests, func() string { return "/closed" }) })
		wg.Go(func() { s.expect(ctx, p, http.StatusOK, func() string { return "/item/" + strconv.Itoa(rand.Int()) }) })
		wg.Go(func() { s.press(ctx, p, "/local", 8*time.Millisecond, &s.local[i]) })
		wg.Go(func() { s.press(ctx, p, "/shared", 8*time.Millisecond, &s.shared) })
		wg.Go(func() { s.press(ctx, p, "/hourly", 100*time.Millisecond, &s.hourly[i]) })
		for range 4 {
			wg.Go(func() { s.press(ctx, p, "/queue", 8*time.Millisecond, &s.queued[i]) })
		}
		for range 50 {
			wg.Go(func() { s.press(ctx, p, "/pool", 300*time.Millisecond+rand.N(100*time.Millisecond), &s.pool) })
		}
		wg.Go(func() { s.spendQuotas(ctx, p, start) })
		wg.Go(func() { s.watchGrowth(ctx, i) })
	}
	wg.Go(func() { s.keepPublishing(ctx, source) })
	s.breakInTurn(ctx, store, redis)
	wg.Wait()

	t.Logf("%d requests in %v, through %d outages and flushes of Redis", s.requests.Load(), *duration, len(s.redisOutages))
	for i := range s.proxies {
		s.checkWindows(fmt.Sprint("local limit of proxy ", i), s.local[i], 500*time.Millisecond, localLimit, nil)
		s.checkWindows(fmt.Sprint("queue of proxy ", i), s.queued[i], 100*time.Millisecond, queueLimit+1, nil) // a second has both its ends
		if len(s.hourly[i]) != hourlyLimit {
			t.Errorf("proxy %d admitted %d under a limit of %d that was edited each second", i, len(s.hourly[i]), hourlyLimit)
		}
	}
	s.checkWindows("shared limit", s.shared, 100*time.Millisecond, sharedLimit, s.redisOutages)
	s.checkQuotas()
	s.checkPool()
}

// startAndUpgrade starts the fleet on the released version, and replaces one proxy after
// another under load. The store is down meanwhile, so each new proxy must start from the
// last good copy that the old one has left.
func (s *soak) startAndUpgrade(store *testserver.Server, flags []string) {
	current, old := build(s.T)
	var (
		homes    [len(s.proxies)]string
		stopLoad [len(s.proxies)]func()
		admitted []span
	)
	load := func(i int) {
		ctx, cancel := context.WithCancel(s.Context())
		var wg sync.WaitGroup
		p := s.proxies[i]
		wg.Go(func() { s.press(ctx, p, "/shared", 8*time.Millisecond, &admitted) })
		stopLoad[i] = func() { cancel(); wg.Wait() }
	}
	for i := range s.proxies {
		homes[i] = s.TempDir()
		s.proxies[i] = startProxy(s.T, old, homes[i], flags)
	}
	time.Sleep(recovery) // for the fleet to form
	store.Kill()
	for i := range s.proxies {
		load(i)
	}
	for i, before := range s.proxies {
		time.Sleep(recovery)
		s.proxies[i] = startProxy(s.T, current, homes[i], flags)
		stopLoad[i]()
		load(i)
		before.stop()
	}
	time.Sleep(recovery)
	for _, stop := range stopLoad {
		stop()
	}
	store.Start()
	s.checkWindows("shared limit during the upgrade", admitted, 100*time.Millisecond, sharedLimit, nil)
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

func (s *soak) expect(ctx context.Context, p *proxy, want int, path func() string) {
	every(ctx, 6*time.Millisecond, func() {
		s.requests.Add(1)
		if path := path(); p.get(path) != want {
			s.Errorf("%s: %s did not give %d", time.Now().Format(time.StampMilli), path, want)
		}
	})
}

// press sends more than a limit allows, and notes what was admitted.
func (s *soak) press(ctx context.Context, p *proxy, path string, tick time.Duration, admitted *[]span) {
	every(ctx, tick, func() {
		s.requests.Add(1)
		sent := time.Now()
		switch status := p.get(path); status {
		case http.StatusOK:
			s.mu.Lock()
			*admitted = append(*admitted, span{sent, time.Now()})
			s.mu.Unlock()
		case http.StatusTooManyRequests:
		default:
			if shed := path == "/pool" && status == http.StatusServiceUnavailable; !shed {
				s.Errorf("%s gave %d", path, status)
			}
		}
	})
}

// spendQuotas asks for more than twice the quota of one key after another.
func (s *soak) spendQuotas(ctx context.Context, p *proxy, start time.Time) {
	every(ctx, 8*time.Millisecond, func() {
		s.requests.Add(1)
		key := int(time.Since(start) / keyLife)
		status := p.get("/quota?key=" + strconv.Itoa(key))
		s.mu.Lock()
		defer s.mu.Unlock()
		for len(s.quotas) <= key {
			s.quotas = append(s.quotas, 0)
		}
		if status == http.StatusOK {
			s.quotas[key]++
		} else if status != http.StatusTooManyRequests {
			s.Errorf("/quota gave %d", status)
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
	n, slowest := 2, time.Duration(0)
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

// breakInTurn kills the store, kills Redis and flushes Redis, again and again.
func (s *soak) breakInTurn(ctx context.Context, store, server *testserver.Server) {
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	deadline, _ := ctx.Deadline()
	for turn := 0; time.Until(deadline) > uptime+downtime+recovery; turn++ {
		time.Sleep(uptime - rand.N(time.Second))
		began := time.Now()
		if turn%3 < 2 {
			victim := []*testserver.Server{store, server}[turn%3]
			victim.Kill()
			time.Sleep(downtime)
			victim.Start()
		} else if err := client.FlushAll(ctx).Err(); err != nil {
			s.Error(err)
		}
		if turn%3 > 0 {
			s.redisOutages = append(s.redisOutages, span{began, time.Now()})
		}
	}
}
