// Package tokenserver_test runs a real Java Sentinel client and Go instances
// against replicas of "sluice token-server", each a process of its own.
package tokenserver_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	namespace = "orders"
	limit     = 150 // a second: 50 for each of three members
	waitLimit = time.Minute

	// Each hot value holds 600 tokens, for ten minutes.
	rules = `{
  "flow": [{"resource": "flow", "count": 50, "clusterMode": true, "clusterConfig": {"flowId": 1}}],
  "param-flow": [{"resource": "hot", "paramIdx": 0, "count": 1, "clusterMode": true,
    "clusterConfig": {"flowId": 1, "thresholdType": 1, "windowIntervalMs": 600000}}]
}`
)

func TestJavaAndGoShareOneLimit(t *testing.T) {
	redis := "redis://" + testserver.Redis(t).Addr
	file := filepath.Join(t.TempDir(), "rules.json")
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	replicas := testserver.TokenServers(t, "../..", 2, "--redis", redis, "--namespace", namespace, "--rules", file)
	f := fleet{
		java:    testserver.JavaService(t, namespace, oneAddress(t, testserver.Addrs(replicas))).URL(),
		engines: []*core.Engine{goInstance(t, redis), goInstance(t, redis)},
		http:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: waitLimit},
	}
	t.Cleanup(f.http.CloseIdleConnections)

	t.Run("two replicas", f.admitsOneLimit)
	t.Run("hot values", f.seesTheSameValues)
	t.Run("a replica is killed", func(t *testing.T) {
		replicas[0].Kill() // the one that the Java client is on
		f.overload(t, 5*time.Second)
	})
	t.Run("one replica", f.admitsOneLimit)
}

// A fleet is one Java service and the Go instances beside it.
type fleet struct {
	java    string
	engines []*core.Engine
	http    *http.Client
}

func (f fleet) admitsOneLimit(t *testing.T) {
	await(t, "the Java client to be served", func() bool { return f.javaPasses(t, "/flow") })

	// This needs a few seconds in which the machine keeps up.
	await(t, "the limit to be used by all", func() bool {
		const seconds = 4
		await(t, "a fleet of three", f.hasThreeMembers)
		admitted, most := f.overload(t, seconds*time.Second)
		total := admitted[0] + admitted[1] + admitted[2]
		return most <= limit && total >= seconds*limit*95/100 && slices.Min(admitted) >= total/10
	})
}

func (f fleet) hasThreeMembers() bool {
	return !slices.ContainsFunc(f.engines, func(engine *core.Engine) bool {
		health, _ := engine.ClusterHealth()
		return health.FleetSize != 3
	})
}

// overload offers each member the whole limit, and returns how many calls each
// admitted and the most in a window. It fails the test if that is more than four members' worth.
func (f fleet) overload(t *testing.T, d time.Duration) (admitted []int, most int) {
	members := []func() bool{
		func() bool { return f.javaPasses(t, "/flow") },
		func() bool { return goPasses(f.engines[0], "flow") },
		func() bool { return goPasses(f.engines[1], "flow") },
	}
	type call struct{ start, end time.Time }
	var (
		mu      sync.Mutex
		calls   []call
		callers sync.WaitGroup
	)
	admitted = make([]int, len(members))
	end := time.Now().Add(d)
	for i, passes := range members {
		ticks := time.Tick(time.Second / limit)
		for range 4 {
			callers.Go(func() {
				for start := <-ticks; start.Before(end); start = <-ticks {
					if passes() {
						mu.Lock()
						admitted[i]++
						calls = append(calls, call{start, time.Now()})
						mu.Unlock()
					}
				}
			})
		}
	}
	callers.Wait()

	// Any 900 ms lie within ten buckets, wherever Redis's buckets begin.
	for _, first := range calls {
		within := 0
		for _, c := range calls {
			if !c.start.Before(first.start) && c.end.Sub(first.start) < 900*time.Millisecond {
				within++
			}
		}
		most = max(most, within)
	}
	t.Logf("in %v Java and the Go instances admitted %v, and at most %d in a window", d, admitted, most)
	// After a stall the fleet may not shrink for a while, so a client that moves counts twice.
	if most > limit*4/3 {
		t.Fatalf("the limit is %d", limit)
	}
	return admitted, most
}

func (f fleet) seesTheSameValues(t *testing.T) {
	for path, arg := range map[string]core.CallOption{
		"byte/-7":          core.WithArg(-7),
		"short/300":        core.WithArg(uint16(300)),
		"int/70000":        core.WithArg(int64(70000)),
		"long/-5000000000": core.WithArg(int64(-5000000000)),
		"float/0.1":        core.WithArg(0.1),
		"double/1.5":       core.WithArg(float32(1.5)),
		"boolean/true":     core.WithArg(true),
		"list/a,b":         core.WithArg("b"),

		"string/" + url.PathEscape("订单 é😀"): core.WithArg("订单 é😀"),
	} {
		// Go takes all but one token. The call is repeated because the Java client
		// lets it through on any failure, such as a reply that it mislays.
		if !goPasses(f.engines[0], "hot", arg, core.WithCount(599)) {
			t.Fatalf("%s: Go was refused a fresh value", path)
		}
		await(t, "Java to be refused "+path, func() bool { return !f.javaPasses(t, "/hot/2/"+path) })
	}
	if !f.javaPasses(t, "/hot/2/string/-7") {
		t.Error("Java was refused a fresh value")
	}
}

func (f fleet) javaPasses(t *testing.T, path string) bool {
	response, err := f.http.Get(f.java + path)
	if err != nil {
		t.Error(err)
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func goPasses(engine *core.Engine, resource string, options ...core.CallOption) bool {
	entry, err := engine.Enter(context.Background(), resource, options...)
	entry.Exit(nil)
	return err == nil
}

func goInstance(t *testing.T, redis string) *core.Engine {
	t.Helper()
	silent := slog.New(slog.DiscardHandler)
	// With a long timeout a busy machine does not pass for an outage.
	tokens, err := cluster.OpenWith(t.Context(), redis, namespace, cluster.Options{Timeout: waitLimit, NoState: true, Logger: silent})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tokens.Close() })
	engine := core.New(core.WithCluster(tokens), core.WithLogger(silent))
	t.Cleanup(func() { _ = engine.Close() })
	decoded, err := converter.Decode([]byte(rules))
	if err == nil {
		err = engine.Load("test", decoded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

// oneAddress is a load balancer that hands each connection to the first replica
// that takes it.
func oneAddress(t *testing.T, replicas []string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var pipes sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); pipes.Wait() })
	pipe := func(to, from net.Conn) {
		pipes.Go(func() { _, _ = io.Copy(to, from); _ = to.Close() })
	}
	pipes.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			for _, addr := range replicas {
				if replica, err := net.Dial("tcp", addr); err == nil {
					pipe(client, replica)
					pipe(replica, client)
					break
				}
			}
		}
	})
	return listener.Addr().String()
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
