package datasourcetest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// waitLimit is how long anything that must happen may take, on a busy machine.
const waitLimit = 30 * time.Second

// NoRules stands for the absence of rules where a limit is expected.
const NoRules = -1

// Limit returns a document whose one rule has the given limit.
func Limit(n int) []byte { return fmt.Appendf(nil, `[{"resource":"/sayHi","count":%d}]`, n) }

// A Follower is a binding under test, with all that it loaded and logged. It
// serves a driver's own tests too, such as those of outages.
type Follower struct {
	*datasource.Binding
	tb testing.TB

	mu     sync.Mutex
	limits []int
	log    bytes.Buffer
}

// Follow binds src until the test ends, with its copy in a directory of the
// test's own unless an option says otherwise. It returns the error of Bind
// beside a Follower whose Log still works.
func Follow(tb testing.TB, src *datasource.Source, opts ...datasource.Option) (*Follower, error) {
	tb.Helper()
	f := &Follower{tb: tb}
	logger := slog.New(slog.NewTextHandler((*recorder)(f), &slog.HandlerOptions{Level: slog.LevelDebug}))
	opts = append([]datasource.Option{datasource.WithLogger(logger), datasource.WithCopyDir(tb.TempDir())}, opts...)
	var err error
	f.Binding, err = datasource.Bind(context.Background(), (*recorder)(f), src, opts...)
	tb.Cleanup(func() {
		if err := src.Close(); err != nil {
			tb.Errorf("Close: %v", err)
		}
		if f.Binding != nil {
			_ = f.Close()
		}
		if tb.Failed() {
			tb.Logf("the binding's log:\n%s", f.Log())
		}
	})
	return f, err
}

// Limits returns the limit of each document loaded so far, or [NoRules].
func (f *Follower) Limits() []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.limits)
}

// Log returns what the binding has logged, at all levels.
func (f *Follower) Log() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

// Await waits for a status that satisfies ok, and returns it.
func (f *Follower) Await(what string, ok func(datasource.Status) bool) datasource.Status {
	f.tb.Helper()
	var status datasource.Status
	if !eventually(func() bool { status = f.Status(); return ok(status) }) {
		f.tb.Fatalf("gave up waiting for %s; loaded %v; status %+v", what, f.Limits(), status)
	}
	return status
}

// AwaitLimit waits until the store is healthy and the document Limit(n), read from it, is in force.
func (f *Follower) AwaitLimit(n int) datasource.Status {
	f.tb.Helper()
	digest := datasource.Document{Data: Limit(n)}.Digest()
	return f.Await(fmt.Sprint("limit ", n), func(s datasource.Status) bool {
		return s.Digest == digest && s.Health == datasource.OK && !s.FromCopy
	})
}

// AwaitHealth waits for the given health.
func (f *Follower) AwaitHealth(health datasource.Health) datasource.Status {
	f.tb.Helper()
	return f.Await("health "+string(health), func(s datasource.Status) bool { return s.Health == health })
}

// WantLimits fails the test unless exactly these limits were loaded, in this order.
func (f *Follower) WantLimits(want ...int) {
	f.tb.Helper()
	if got := f.Limits(); !slices.Equal(got, want) {
		f.tb.Fatalf("loaded limits %v, want %v", got, want)
	}
}

// A recorder is a Follower in its roles of target and log.
type recorder Follower

func (r *recorder) Load(_ string, rules core.Rules) error {
	limit := NoRules
	if len(rules.Flow) > 0 {
		limit = int(rules.Flow[0].Count)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limits = append(r.limits, limit)
	return nil
}

func (r *recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func eventually(ok func() bool) bool {
	for until := time.Now().Add(waitLimit); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(until) {
			return false
		}
	}
	return true
}
