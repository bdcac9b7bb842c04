// Package datasourcetest is the suite that every driver passes, a third party's too.
//
// A driver's test calls [Run] with a way to make a fresh key in a real store.
package datasourcetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
)

// A Key is one document's place in a store.
type Key struct {
	// URL names the document. With it, the sharing of a connection is tested too.
	URL string
	// Open returns a new source for the document. The default opens URL.
	Open func() (*datasource.Source, error)
	// Put and Delete change the document without the driver, as an operator would.
	Put    func(data []byte) error
	Delete func() error

	// Polled says that the store announces no changes, so that a deletion clears no rules.
	Polled bool
	// Lingering names functions of the store's client whose goroutines outlive Close.
	Lingering []string
}

// Run tests a driver in parallel subtests. Each calls newKey for a key of its
// own, which must not exist yet. Writes are tested if the driver has them.
func Run(t *testing.T, newKey func(*testing.T) Key) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(fixture)
	}{
		{"FirstLoad", firstLoad},
		{"Update", update},
		{"MissingKey", missingKey},
		{"Deletion", deletion},
		{"BadDocument", badDocument},
		{"RapidWrites", rapidWrites},
		{"TwoBindings", twoBindings},
		{"SharedConnection", func(t fixture) { sharedConnection(t, fixture{t.T, newKey(t.T)}) }},
		{"ConditionalRead", conditionalRead},
		{"CloseLeavesNoGoroutine", closeLeavesNoGoroutine},
		{"ConditionalWrite", conditionalWrite},
		{"ConditionalDelete", conditionalDelete},
		{"EightWriters", eightWriters},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(fixture{t, newKey(t)})
		})
	}
}

type fixture struct {
	*testing.T
	key Key
}

func (t fixture) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t fixture) open() *datasource.Source {
	t.Helper()
	if t.key.Open == nil {
		t.key.Open = func() (*datasource.Source, error) { return datasource.Open(t.Context(), t.key.URL) }
	}
	src, err := t.key.Open()
	t.must(err)
	t.Cleanup(func() { _ = src.Close() })
	return src
}

// seed stores a document and waits until reads show it.
func (t fixture) seed(data []byte) datasource.Document {
	t.Helper()
	t.must(t.key.Put(data))
	return t.awaitStored(data)
}

// awaitStored waits until reads show data, or for nil no document.
func (t fixture) awaitStored(data []byte) (doc datasource.Document) {
	t.Helper()
	src := t.open()
	var err error
	defer func() { t.must(src.Close()) }()
	if !eventually(func() bool {
		doc, err = src.Read(t.Context())
		return bytes.Equal(doc.Data, data) && (err == nil || errors.Is(err, datasource.ErrNotFound))
	}) {
		t.Fatalf("Read = %q, %v; want %q", doc.Data, err, data)
	}
	return doc
}

func (t fixture) follow(opts ...datasource.Option) *Follower {
	t.Helper()
	if t.key.Polled {
		opts = append(opts, datasource.WithPollInterval(100*time.Millisecond))
	}
	var f *Follower
	var err error
	eventually(func() bool { // a busy machine can make the first connection time out
		f, err = Follow(t.T, t.open(), opts...)
		return !errors.Is(err, context.DeadlineExceeded)
	})
	t.must(err)
	return f
}

// absence returns the driver's error for a missing document.
func (t fixture) absence() error {
	t.Helper()
	_, err := t.open().Read(t.Context())
	if !errors.Is(err, datasource.ErrNotFound) {
		t.Fatalf("Read of a fresh key: %v, want ErrNotFound", err)
	}
	return err
}

func firstLoad(t fixture) {
	doc := t.seed(Limit(5))
	f := t.follow()
	f.WantLimits(5)
	if s := f.Status(); s.Revision != doc.Revision || s.Revision == datasource.Absent || s.Health != datasource.OK || s.Rules != 1 {
		t.Errorf("status %+v, want ok with one rule at revision %q", s, doc.Revision)
	}
}

func update(t fixture) {
	t.seed(Limit(1))
	f := t.follow(datasource.WithPollInterval(time.Hour)) // only the watch can bring the changes
	for n := 2; n <= 4; n++ {
		before := f.Status()
		if n == 4 { // the read that follows a notification must not bring it either
			f.Await("a second read", func(s datasource.Status) bool {
				return s.CheckedAt.After(before.CheckedAt) || time.Since(before.CheckedAt) > 2*time.Second
			})
		}
		t.must(t.key.Put(Limit(n)))
		if f.AwaitLimit(n).Revision == before.Revision {
			t.Errorf("the revision stayed %q through a change", before.Revision)
		}
	}
	t.must(t.key.Put([]byte("[]")))
	f.Await("no rules", func(s datasource.Status) bool { return s.Rules == 0 })
	f.WantLimits(1, 2, 3, 4, NoRules)
}

func missingKey(t fixture) {
	var opts []datasource.Option
	if errors.Is(t.absence(), fs.ErrNotExist) {
		if _, err := Follow(t.T, t.open()); !errors.Is(err, datasource.ErrNotFound) {
			t.Fatalf("Bind: %v, want ErrNotFound", err)
		}
		opts = append(opts, datasource.Optional())
	}
	f := t.follow(opts...)
	if s := f.Status(); s.Health != datasource.Missing || !strings.Contains(f.Log(), "level=WARN") {
		t.Errorf("status %+v, want missing and a warning", s)
	}
	t.must(t.key.Put(Limit(5)))
	f.AwaitLimit(5)
	f.WantLimits(5)
}

func deletion(t fixture) {
	want := []int{1, NoRules, 2}
	if err := t.absence(); t.key.Polled || errors.Is(err, fs.ErrNotExist) || errors.Is(err, driver.ErrVanished) {
		want = []int{1, 2}
	}
	t.seed(Limit(1))
	f := t.follow()
	// Bind does not wait for a slow watch, and only a deletion seen under one counts.
	first := f.Status().CheckedAt
	f.Await("a second read", func(s datasource.Status) bool { return s.CheckedAt.After(first) })
	t.must(t.key.Delete())
	f.AwaitHealth(datasource.Missing)
	if slices.Contains(want, NoRules) {
		f.Await("the rules to be cleared", func(s datasource.Status) bool { return s.Rules == 0 })
	}
	t.must(t.key.Put(Limit(2)))
	f.AwaitLimit(2)
	f.WantLimits(want...)
}

func badDocument(t fixture) {
	good := t.seed(Limit(1))
	f := t.follow()
	t.must(t.key.Put([]byte("[\n  {\"resource\": \"/sayHi\", \"cuont\": 9}\n]")))
	s := f.Await("a refusal", func(s datasource.Status) bool { return s.LastRefusal.Current })
	if s.Revision != good.Revision || s.Health != datasource.OK || s.Refused != 1 {
		t.Errorf("status %+v, want ok at revision %q with one refusal", s, good.Revision)
	}
	for _, part := range []string{s.Source, "2:26", "cuont", "count"} {
		if !strings.Contains(s.LastRefusal.Reason, part) {
			t.Errorf("the refusal %q does not mention %q", s.LastRefusal.Reason, part)
		}
	}
	t.must(t.key.Put(Limit(2)))
	if s := f.AwaitLimit(2); s.LastRefusal.Current {
		t.Error("the refusal is still current after a good document")
	}
	f.WantLimits(1, 2)
}

func rapidWrites(t fixture) {
	t.seed(Limit(0))
	f := t.follow()
	for n := 1; n <= 200; n++ {
		t.must(t.key.Put(Limit(n)))
	}
	f.AwaitLimit(200)
	if limits := f.Limits(); !slices.IsSorted(limits) {
		t.Errorf("documents took effect out of order: %v", limits)
	}
}

func twoBindings(t fixture) {
	t.seed(Limit(1))
	first, second := t.follow(), t.follow(datasource.WithPollInterval(time.Hour))
	t.must(t.key.Put(Limit(2)))
	first.AwaitLimit(2)
	second.AwaitLimit(2)
	t.must(first.Close())
	t.must(t.key.Put(Limit(3)))
	second.AwaitLimit(3)
	first.WantLimits(1, 2)
}

// Goroutines inherit profile labels, which finds those of one source while other tests run.
func closeLeavesNoGoroutine(t fixture) {
	t.seed(Limit(1))
	label := rand.Text()
	var f *Follower
	pprof.Do(t.Context(), pprof.Labels("datasourcetest", label), func(context.Context) { f = t.follow() })
	t.must(t.key.Put(Limit(2)))
	f.AwaitLimit(2)
	if len(t.goroutines(label)) == 0 {
		t.Fatal("found no goroutine of an open binding")
	}
	t.must(f.Close())
	t.must(f.Close())
	if !eventually(func() bool { return len(t.goroutines(label)) == 0 }) {
		t.Errorf("left after Close:\n%s", strings.Join(t.goroutines(label), "\n\n"))
	}
}

func (t fixture) goroutines(label string) []string {
	var profile strings.Builder
	t.must(pprof.Lookup("goroutine").WriteTo(&profile, 1))
	return slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
		mentions := func(text string) bool { return strings.Contains(stack, text) }
		return !mentions(label) || slices.ContainsFunc(t.key.Lingering, mentions)
	})
}
