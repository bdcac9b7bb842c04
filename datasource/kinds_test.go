package datasource_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
)

// A server holds the stores behind memory://HOST/KIND, and counts its connections.
type server struct {
	stores      map[core.Kind]*store
	connections atomic.Int32
}

var currentServer *server

func init() {
	driver.Register("memory", driver.Opener{
		Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) {
			currentServer.connections.Add(1)
			return sharedStore{currentServer.stores[core.Kind(addr.Key)], addr, true}, nil
		},
	})
}

type sharedStore struct {
	*store
	addr   driver.Address
	lender bool
}

func (s sharedStore) Name() string { return s.addr.Name() }

func (s sharedStore) Share(addr driver.Address) (driver.Driver, error) {
	return sharedStore{currentServer.stores[core.Kind(addr.Key)], addr, false}, nil
}

func (s sharedStore) Close() error {
	if s.lender {
		currentServer.connections.Add(-1)
	}
	return nil
}

// newServer replaces the server with an empty one, whose calls all fail with fault.
func newServer(fault error) *server {
	currentServer = &server{stores: map[core.Kind]*store{}}
	for _, kind := range converter.Kinds() {
		currentServer.stores[kind] = &store{fault: fault}
	}
	return currentServer
}

func (s *server) fail(err error) {
	for _, one := range s.stores {
		one.fail(err)
	}
	pass(time.Minute)
}

const everyKind = "memory://user:secret@host/{kind}"

var allowOps = []byte(`[{"resource":"/admin","limitApp":"ops","strategy":0}]`)

func followKinds(t *testing.T, opts ...datasource.Option) (*datasourcetest.Follower, error) {
	t.Helper()
	src, err := datasource.Open(t.Context(), everyKind)
	must(t, err)
	return datasourcetest.Follow(t, src, opts...)
}

func shown(b *datasource.Binding) (kinds []core.Kind) {
	for _, part := range b.Split() {
		if !part.Status().Unused {
			kinds = append(kinds, part.Kind())
		}
	}
	return kinds
}

func TestKindsWithoutADocumentAreQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(nil)
		s.stores[core.KindFlow].put(limit(1))
		var events []datasource.EventType
		f, err := followKinds(t, datasource.Required(), datasource.OnEvent(func(e datasource.Event) { events = append(events, e.Type) }))
		must(t, err)
		pass(time.Minute)
		assert.EqualValues(t, 1, s.connections.Load())
		assert.Equal(t, []core.Kind{core.KindFlow}, shown(f.Binding))

		s.stores[core.KindAuthority].put(allowOps)
		pass(time.Second)
		status := f.Status()
		assert.Equal(t, "memory://host/{kind}", status.Source)
		assert.Equal(t, "flow=1,authority=1", status.Revision)
		assert.Equal(t, datasource.OK, status.Health)
		assert.Equal(t, 2, status.Rules)
		assert.Len(t, f.Rules().Authority, 1)
		assert.NotContains(t, f.Log(), "WARN")

		s.stores[core.KindSystem].fail(datasource.ErrDenied)
		pass(time.Minute)
		assert.Equal(t, datasource.Denied, f.Status().Health, "a kind that could never arrive")
		s.fail(errDown)
		assert.Equal(t, []core.Kind{core.KindFlow, core.KindAuthority}, shown(f.Binding), "in an outage")

		must(t, f.Close())
		assert.Equal(t, []datasource.EventType{datasource.Applied, datasource.Applied, datasource.HealthChanged}, events[:3])
		assert.Zero(t, s.connections.Load())
	})
}

func TestStartWithKinds(t *testing.T) {
	onFakeClock(t, "and no document warns once", func(t *testing.T) {
		newServer(nil)
		f, err := followKinds(t)
		must(t, err)
		pass(time.Minute)
		assert.Equal(t, 1, strings.Count(f.Log(), "WARN"), f.Log())
		assert.Equal(t, datasource.Missing, f.Status().Health)

		_, err = followKinds(t, datasource.Required())
		assert.EqualError(t, err, "memory://host/{kind}: no such document")
	})
	onFakeClock(t, "fails on one bad document", func(t *testing.T) {
		s := newServer(nil)
		s.stores[core.KindFlow].put(limit(1))
		s.stores[core.KindDegrade].put([]byte("[{"))
		_, err := followKinds(t)
		require.ErrorContains(t, err, "memory://host/degrade")
		assert.Zero(t, s.connections.Load())
	})
	for name, fault := range map[string]error{"down": errDown, "empty": nil} {
		onFakeClock(t, "runs on the copies when the store is "+name, func(t *testing.T) {
			dir := datasource.WithCopyDir(t.TempDir())
			newServer(nil).stores[core.KindFlow].put(limit(1))
			first, err := followKinds(t, dir)
			must(t, err)
			must(t, first.Close())

			s := newServer(fault)
			f, err := followKinds(t, dir, baseline)
			must(t, err)
			assert.Equal(t, first.Rules(), f.Rules())
			assert.True(t, f.Status().FromCopy)
			assert.NotRegexp(t, "WARN.*host/system", f.Log(), "a kind that was never published")
			assert.Equal(t, []core.Kind{core.KindFlow}, shown(f.Binding))

			s.stores[core.KindFlow].put(limit(2))
			s.fail(nil)
			assert.False(t, f.Status().FromCopy)
		})
		onFakeClock(t, "runs on the baseline until any kind has a document, when the store is "+name, func(t *testing.T) {
			s := newServer(fault)
			f, err := followKinds(t, baseline)
			must(t, err)
			s.fail(nil)
			assert.Equal(t, 2, f.Rules().Len())
			assert.Equal(t, []core.Kind{core.KindFlow, core.KindAuthority}, shown(f.Binding))

			s.stores[core.KindFlow].put(limit(1))
			pass(time.Second)
			assert.Equal(t, 1, f.Rules().Len())
			assert.False(t, f.Status().FromBaseline)
		})
	}
	onFakeClock(t, "takes no other kind", func(t *testing.T) {
		s := newServer(nil)
		_, err := followKinds(t, datasource.WithKind(core.KindFlow))
		require.ErrorContains(t, err, "no other kind")
		_, err = datasource.Open(t.Context(), everyKind+"?kind=flow")
		require.ErrorContains(t, err, "no other kind")
		assert.Zero(t, s.connections.Load())
	})
}

func TestOpenAllSharesAConnectionUntilTheLastClose(t *testing.T) {
	s := newServer(nil)
	sources, err := datasource.OpenAll(t.Context(), "memory://a/flow", "memory://a/degrade", "memory://b/flow", "memory://other:login@a/flow")
	must(t, err)
	for i, src := range sources {
		assert.EqualValues(t, []int{3, 3, 2, 1}[i], s.connections.Load())
		must(t, src.Close())
	}
	_, err = datasource.OpenAll(t.Context(), "memory://a/flow", "nowhere://a/flow")
	require.Error(t, err)
	assert.Zero(t, s.connections.Load())
}

// conditionalStore counts the documents that it sends.
type conditionalStore struct {
	*store
	sent atomic.Int32
}

func (s *conditionalStore) Read(ctx context.Context) (driver.Document, error) {
	return s.ReadIfChanged(ctx, driver.Absent)
}

func (s *conditionalStore) ReadIfChanged(ctx context.Context, revision string) (driver.Document, error) {
	doc, err := s.store.Read(ctx)
	if err == nil && doc.Revision == revision {
		return driver.Document{}, driver.ErrUnchanged
	}
	s.sent.Add(1)
	return doc, err
}

func TestPollsAreConditionalUntilABreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &conditionalStore{store: holding(limit(1))}
		f, err := datasourcetest.Follow(t, datasource.New(s))
		must(t, err)
		pass(time.Minute)
		assert.EqualValues(t, 1, s.sent.Load())

		s.set(func() { s.doc.Data = limit(2) }) // restored, to other bytes at the same revision
		s.breakWatch()
		pass(time.Minute)
		f.WantLimits(1, 2)
	})
}

// Nobody deletes a document here. So whatever happens to the store, and whenever the
// instance restarts, its limit never goes away or falls back to an older one.
func TestRandomOutagesAndRestartsLiftNoLimit(t *testing.T) {
	for seed := range uint64(20) {
		onFakeClock(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, s := rand.New(rand.NewPCG(seed, 0)), newServer(nil)
			dir := datasource.WithCopyDir(t.TempDir())
			s.stores[core.KindFlow].put(limit(1))
			f, err := followKinds(t, dir)
			must(t, err)
			for step, inForce := 2, 1.0; step < 25; step++ {
				one := s.stores[converter.Kinds()[random.IntN(3)]]
				switch random.IntN(8) {
				case 0:
					one.fail([]error{errDown, datasource.ErrDenied}[random.IntN(2)])
				case 1:
					s.fail(nil)
				case 2:
					one.put([]byte("[{"))
				case 3: // rebuilt empty
					s.fail(errDown)
					for _, one := range s.stores {
						one.put(nil)
					}
				case 4, 5:
					must(t, f.Close())
					f, err = followKinds(t, dir, baseline, datasource.Required())
					must(t, err)
				default:
					s.stores[core.KindFlow].put(limit(step))
				}
				pass(time.Duration(random.IntN(6000)) * time.Millisecond)
				rules := f.Rules()
				require.Equal(t, 1, rules.Len(), "step %d", step)
				require.GreaterOrEqual(t, rules.Flow[0].Count, inForce, "step %d", step)
				inForce = rules.Flow[0].Count
			}
		})
	}
}
