package datasource_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
)

const baselineLimit = 77

var baseline = datasource.WithBaseline(core.Rules{
	Flow:      []core.FlowRule{{Resource: "/sayHi", Count: baselineLimit}},
	Authority: []core.AuthorityRule{{Resource: "/admin", LimitApp: "ops"}},
})

// failedStores are the ways for a store to give no rules at the start.
func failedStores() map[string]*store {
	return map[string]*store{
		"down":    {fault: errDown},
		"frozen":  {frozen: true, noWatch: true},
		"denied":  {fault: datasource.ErrDenied},
		"bad":     holding([]byte("[{")),
		"no key":  {},
		"no file": {fault: errNoFile},
	}
}

func (s *store) recoverWith(data []byte) {
	s.set(func() { s.fault, s.frozen, s.noWatch = nil, false, false })
	s.put(data)
	pass(10 * time.Second)
}

func newEngine(t *testing.T) *core.Engine {
	engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { _ = engine.Close() })
	return engine
}

func TestTheBaselineStandsInUntilThereIsADocument(t *testing.T) {
	for name, s := range failedStores() {
		onFakeClock(t, name, func(t *testing.T) {
			began := time.Now()
			f := follow(t, s, baseline)
			assert.LessOrEqual(t, time.Since(began), 2*time.Second)
			pass(time.Minute)
			f.WantLimits(baselineLimit)
			assert.True(t, f.Status().FromBaseline)
			assert.NoError(t, f.Ready())

			s.recoverWith([]byte("[]"))
			f.WantLimits(baselineLimit, none)
			assert.False(t, f.Status().FromBaseline)
		})
	}
}

func TestBaseline(t *testing.T) {
	onFakeClock(t, "yields to the copy", func(t *testing.T) {
		dir, _ := copyAfter(t, func(*store) {})
		follow(t, &store{fault: errDown}, dir, baseline).WantLimits(1)
	})
	onFakeClock(t, "does not return after a deletion", func(t *testing.T) {
		s, dir := holding(limit(1)), datasource.WithCopyDir(t.TempDir())
		f := follow(t, s, dir, baseline)
		s.put(nil)
		pass(time.Minute)
		f.WantLimits(1, none)
		follow(t, &store{}, dir, baseline).WantLimits(none)
	})
	onFakeClock(t, "is never saved as the copy", func(t *testing.T) {
		dir := datasource.WithCopyDir(t.TempDir())
		follow(t, &store{fault: errDown}, dir, baseline)
		pass(time.Minute)
		_, err := datasourcetest.Follow(t, datasource.New(&store{fault: errDown}), dir)
		assert.ErrorIs(t, err, errDown)
	})
	onFakeClock(t, "gives a source only the rules of its kind", func(t *testing.T) {
		rules := follow(t, &store{}, baseline, datasource.WithKind(core.KindAuthority)).Rules()
		assert.Len(t, rules.Authority, 1)
		assert.Equal(t, 1, rules.Len())
	})
	onFakeClock(t, "is checked even when it is not needed", func(t *testing.T) {
		bad := datasource.WithBaseline(core.Rules{Flow: []core.FlowRule{{Resource: "r", Count: -1}}})
		_, err := datasourcetest.Follow(t, datasource.New(holding(limit(1))), bad)
		assert.ErrorContains(t, err, "baseline")
	})
}

func TestRequired(t *testing.T) {
	onFakeClock(t, "fails on a missing key", func(t *testing.T) {
		_, err := datasourcetest.Follow(t, datasource.New(&store{}), datasource.Required())
		assert.ErrorIs(t, err, datasource.ErrNotFound)
	})
	onFakeClock(t, "takes the baseline in an outage, but not for a missing key", func(t *testing.T) {
		follow(t, &store{fault: errDown}, baseline, datasource.Required()).WantLimits(baselineLimit)
		_, err := datasourcetest.Follow(t, datasource.New(&store{}), baseline, datasource.Required())
		assert.ErrorIs(t, err, datasource.ErrNotFound)
	})
	onFakeClock(t, "takes an empty list, or the copy", func(t *testing.T) {
		follow(t, holding([]byte("[]")), datasource.Required()).WantLimits(none)
		dir, _ := copyAfter(t, func(*store) {})
		follow(t, &store{}, dir, datasource.Required()).WantLimits(1)
	})
	onFakeClock(t, "does not take the copy of a deleted document", func(t *testing.T) {
		dir, _ := copyAfter(t, func(s *store) { s.put(nil) })
		for _, s := range []*store{{}, {fault: errDown}} {
			_, err := datasourcetest.Follow(t, datasource.New(s), dir, datasource.Required())
			assert.Error(t, err)
		}
	})
}

func TestAnOptionalSourceIsReadyOnceItHasRules(t *testing.T) {
	for name, s := range failedStores() {
		onFakeClock(t, name, func(t *testing.T) {
			f := follow(t, s, datasource.Optional(), datasource.Required())
			pass(time.Minute)
			require.ErrorContains(t, f.Ready(), s.Name())
			s.recoverWith(limit(1))
			require.NoError(t, f.Ready())
			s.fail(errDown)
			pass(time.Minute)
			assert.NoError(t, f.Ready(), "in a later outage")
		})
	}
}

func TestTwoBindingsWithOneName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := newEngine(t)
		bind := func(target datasource.Target, s *store, opts ...datasource.Option) (*datasource.Binding, error) {
			b, err := datasource.Bind(t.Context(), target, datasource.New(s), append(opts, quiet, datasource.WithoutCopy())...)
			if err == nil {
				t.Cleanup(func() { _ = b.Close() })
			}
			return b, err
		}
		own := datasource.WithConverter(func([]byte) (core.Rules, error) { return core.Rules{}, nil })
		first, err := bind(engine, holding(limit(1)))
		must(t, err)

		_, err = bind(engine, holding(limit(1)), own)
		require.ErrorContains(t, err, "WithName")
		assert.Len(t, engine.Rules(), 1, "the first binding's rules")

		_, err = bind(newEngine(t), holding(limit(1)), own)
		require.NoError(t, err, "on another target")
		twin, err := bind(engine, holding(limit(1)))
		require.NoError(t, err, "the same document, read in the same way")

		must(t, first.Close())
		must(t, twin.Close())
		_, err = bind(engine, holding(limit(1)), own)
		assert.NoError(t, err, "once the name is free")
	})
}

type webServer struct{ *store }

func (webServer) Name() string { return "https://config/rules.yaml" }

func TestOnlyAFileCanBeHalfWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const whole = "- resource: /sayHi\n  count: 100\n"
		atomic, served := holding([]byte(whole)), holding([]byte(whole))
		fromStore := follow(t, atomic)
		fromWeb, err := datasourcetest.Follow(t, datasource.New(webServer{served}))
		must(t, err)
		for _, s := range []*store{atomic, served} {
			s.put([]byte(strings.TrimSuffix(whole, "0\n")))
		}
		pass(time.Second)
		fromStore.WantLimits(100, 10)
		fromWeb.WantLimits(100)
	})
}

func TestEachRevisionIsLoggedWithItsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := holding(limit(1))
		f := follow(t, s)
		s.put(limit(2))
		pass(time.Second)
		assert.Contains(t, f.Log(), "count: 1 -> 2")

		var many core.Rules
		for i := range 200 {
			many.Flow = append(many.Flow, core.FlowRule{Resource: fmt.Sprint(i, strings.Repeat("长", 200)), Count: 1})
		}
		data, err := converter.Encode(many)
		must(t, err)
		before := len(f.Log())
		s.put(data)
		pass(time.Second)
		line := f.Log()[before:]
		assert.Contains(t, line, "200 added, 0 changed, 1 removed")
		assert.Less(t, len(line), 5000)
		assert.Equal(t, 1, strings.Count(line, "\n"))
	})
}
