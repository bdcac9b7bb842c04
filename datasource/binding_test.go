package datasource_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/converter"
	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
)

var quiet = datasource.WithLogger(slog.New(slog.DiscardHandler))

func TestAbsence(t *testing.T) {
	for name, test := range map[string]struct {
		story  func(*store)
		want   []int
		health datasource.Health
	}{
		"a deletion clears": {func(s *store) { s.put(nil) }, []int{1, none}, datasource.Missing},
		"missing at a poll": {func(s *store) { s.set(func() { s.silent = true }); s.put(nil) }, []int{1}, datasource.Missing},
		"a deletion that is announced after a poll found it": {func(s *store) {
			s.set(func() { s.silent = true })
			s.put(nil)
			pass(10 * time.Second)
			s.set(func() { s.changed(driver.Change{}) })
		}, []int{1, none}, datasource.Missing},
		"vanished from a store that evicts": {func(s *store) { s.set(func() { s.fault = driver.ErrVanished }); s.put(nil) }, []int{1}, datasource.Missing},
		"a deletion long after an outage":   {func(s *store) { s.fail(errDown); pass(time.Minute); s.fail(nil); pass(10 * time.Second); s.put(nil) }, []int{1, none}, datasource.Missing},
		"delete then create leaves no gap": {func(s *store) {
			s.put(nil)
			pass(100 * time.Millisecond)
			s.put(limit(2))
		}, []int{1, 2}, datasource.OK},
		"missing after an outage":   {func(s *store) { s.fail(errDown); pass(time.Minute); s.put(nil); s.fail(nil) }, []int{1}, datasource.Missing},
		"missing after a denial":    {func(s *store) { s.fail(datasource.ErrDenied); pass(time.Minute); s.put(nil); s.fail(nil) }, []int{1}, datasource.Missing},
		"rebuilt between two reads": {func(s *store) { s.set(func() { s.silent = true }); s.put(nil); s.breakWatch() }, []int{1}, datasource.Missing},
		"the watch breaks just after the read": {func(s *store) {
			s.put(nil)
			pass(100 * time.Millisecond)
			s.breakWatch()
		}, []int{1}, datasource.Missing},
		"missing after a freeze that the watch slept through": {func(s *store) {
			s.set(func() { s.frozen = true })
			pass(20 * time.Second)
			s.put(nil)
			s.set(func() { s.frozen = false })
		}, []int{1}, datasource.Missing},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			s := holding(limit(1))
			f := follow(t, s)
			test.story(s)
			pass(time.Minute)
			f.WantLimits(test.want...)
			if got := f.Status().Health; got != test.health {
				t.Errorf("health %s, want %s", got, test.health)
			}
		})
	}
}

func TestRefusalsKeepTheRules(t *testing.T) {
	for _, bad := range []string{"", " \n", "null", `[{"resource":"/sayHi","count":-1}]`, `[{"resource":"/sayHi","count":2},`} {
		onFakeClock(t, strconv.Quote(bad), func(t *testing.T) {
			s := holding(limit(1))
			f := follow(t, s)
			s.put([]byte(bad))
			pass(time.Minute)
			f.WantLimits(1)
			status := f.Status()
			if status.Revision != "1" || status.Refused != 1 || status.LastRefusal.Revision != "2" || !status.LastRefusal.Current {
				t.Errorf("status %+v, want revision 1 in force and revision 2 refused once", status)
			}
			s.put(limit(1))
			pass(time.Second)
			if status := f.Status(); status.Revision != "3" || status.LastRefusal.Current || status.LastRefusal.Reason == "" {
				t.Errorf("status %+v, want revision 3 and a past refusal", status)
			}
		})
	}
}

func TestSameBytesChangeOnlyTheRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := holding(limit(1))
		f := follow(t, s)
		want := f.Status()
		s.put(limit(1))
		pass(time.Minute)
		f.WantLimits(1)
		got := f.Status()
		if want.Revision, want.CheckedAt = "2", got.CheckedAt; got != want {
			t.Errorf("status %+v, want %+v", got, want)
		}
	})
}

func TestEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := holding(limit(1))
		var got []string
		f := follow(t, s, datasource.OnEvent(func(e datasource.Event) {
			got = append(got, fmt.Sprintf("%s %s %q %d %t", e.Type, e.Status.Health, e.Status.Revision, e.Rules.Len(), e.Err != nil))
			if _, typed := errors.AsType[*converter.Error](e.Err); typed != (e.Type == datasource.Refused) {
				t.Errorf("the error of a %s event is %v", e.Type, e.Err)
			}
		}))
		for _, step := range []func(){
			func() { s.put([]byte("{")) },
			func() { s.put(limit(2)) },
			func() { s.fail(errDown) },
			func() { s.fail(datasource.ErrDenied) },
			func() { s.fail(nil) },
			func() { s.put(nil) },
		} {
			step()
			pass(time.Minute)
		}
		must(t, f.Close())
		want := []string{
			`applied ok "1" 1 false`, `refused ok "1" 1 true`, `applied ok "3" 1 false`,
			`health unreachable "3" 1 true`, `health denied "3" 1 true`, `health ok "3" 1 false`,
			`health missing "3" 1 true`, `cleared missing "" 0 false`,
		}
		if !slices.Equal(got, want) {
			t.Errorf("events:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestLoopsKeepTheirPace(t *testing.T) {
	for name, test := range map[string]struct {
		story func(*store)
		most  int // calls in a minute
	}{
		"idle":   {func(*store) { pass(time.Minute) }, 20},
		"down":   {func(s *store) { s.fail(errDown); pass(time.Minute) }, 70},
		"denied": {func(s *store) { s.fail(datasource.ErrDenied); pass(time.Minute) }, 70},
		"a watch that breaks at once": {func(s *store) {
			for range 6000 {
				s.breakWatch()
				pass(10 * time.Millisecond)
			}
		}, 140},
		"a flood of notifications": {func(s *store) {
			for range 60_000 {
				s.put(limit(1))
				pass(time.Millisecond)
			}
		}, 1210},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			s := holding(limit(1))
			f := follow(t, s)
			test.story(s)
			must(t, f.Close())
			if s.calls > test.most {
				t.Errorf("%d calls in a minute, want at most %d", s.calls, test.most)
			}
			if n := strings.Count(f.Log(), "level=WARN"); n > 1 {
				t.Errorf("%d warnings, want at most one", n)
			}
		})
	}
}

// Whatever befalls the store, ten quiet seconds put its document in force, and
// rules are cleared only if it was deleted.
func TestRandomHistoriesEndOnTheStoredDocument(t *testing.T) {
	for seed := range uint64(200) {
		onFakeClock(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := holding(limit(0))
			f := follow(t, s, datasource.WithoutCopy())
			for step := 1; step <= 40; step++ {
				switch random.IntN(8) {
				case 0:
					s.fail(errDown)
				case 1:
					s.set(func() { s.frozen = !s.frozen })
				case 2:
					s.set(func() { s.silent = !s.silent })
				case 3:
					s.put([]byte("[{"))
				case 4: // rebuilt empty, and its revisions begin again
					s.fail(errDown)
					s.set(func() { s.doc, s.revision = datasource.Document{}, 0 })
				case 5:
					s.fail(nil)
				default:
					s.put(limit(step))
				}
				pass(time.Duration(random.ExpFloat64() * float64(2*time.Second)))
			}
			s.put(limit(99))
			s.set(func() { s.fault, s.frozen = nil, false })
			pass(10 * time.Second)
			got := f.Limits()
			if got[len(got)-1] != 99 || !slices.IsSorted(got) || f.Status().Revision != s.stored().Revision {
				t.Errorf("loaded %v, want rising limits that end on 99; status %+v", got, f.Status())
			}
		})
	}
}

func TestAnnouncedDocuments(t *testing.T) {
	onFakeClock(t, "take effect without a read", func(t *testing.T) {
		s := holding(limit(1))
		f := follow(t, s)
		s.set(func() { s.frozen = true })
		s.put(limit(2))
		pass(0)
		f.WantLimits(1, 2)
	})
	onFakeClock(t, "never undo a later one that a read has brought", func(t *testing.T) {
		s := holding(limit(1))
		f := follow(t, s)
		s.set(func() { s.silent = true })
		s.put(limit(2))
		late := driver.Change{Document: s.stored(), Replaced: "1"}
		s.put(limit(3))
		pass(5 * time.Second)
		s.set(func() { s.changed(late) })
		pass(time.Minute)
		f.WantLimits(1, 3)
	})
}

func TestWithoutAWatchChangesArriveByPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := holding(limit(1))
		s.noWatch = true
		f := follow(t, s)
		pass(time.Minute)
		s.put(limit(2))
		pass(5 * time.Second)
		f.WantLimits(1, 2)
		if n := strings.Count(f.Log(), "cannot watch"); n != 1 {
			t.Errorf("warned %d times, want once", n)
		}
	})
}

func TestOwnConverter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := holding([]byte("7"))
		f := follow(t, s, datasource.WithConverter(func(data []byte) (core.Rules, error) {
			return core.Rules{Flow: []core.FlowRule{{Resource: "r", Count: float64(data[0] - '0')}}}, nil
		}))
		s.put([]byte{})
		pass(time.Second)
		f.WantLimits(7)
		if reason := f.Status().LastRefusal.Reason; !strings.Contains(reason, "panicked") {
			t.Errorf("refusal %q, want the converter's panic", reason)
		}
		if _, err := f.Edit(t.Context(), nil); !errors.Is(err, datasource.ErrReadOnly) {
			t.Errorf("Edit: %v, want ErrReadOnly", err)
		}
	})
}

type targetFunc func(string, core.Rules) error

func (f targetFunc) Load(source string, rules core.Rules) error { return f(source, rules) }

func TestTargetsRefusalIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clash atomic.Bool
		s := holding(limit(1))
		b, err := datasource.Bind(t.Context(), targetFunc(func(string, core.Rules) error {
			if clash.Load() {
				return errors.New("another source has that flow ID")
			}
			return nil
		}), datasource.New(s), quiet, datasource.WithoutCopy())
		must(t, err)
		defer b.Close()

		clash.Store(true)
		s.put(limit(2))
		pass(time.Minute)
		if status := b.Status(); status.Revision != "1" || status.Refused != 1 {
			t.Errorf("status %+v, want revision 1 and one refusal", status)
		}
		clash.Store(false)
		pass(5 * time.Second)
		if status := b.Status(); status.Revision != "2" || status.LastRefusal.Current {
			t.Errorf("status %+v, want revision 2", status)
		}
	})
}

func TestAClashBetweenSourcesDoesNotStopARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := func(resource string, flowID int) []byte {
			return fmt.Appendf(nil, `[{"resource":%q,"count":1,"clusterMode":true,"clusterConfig":{"flowId":%d}}]`, resource, flowID)
		}
		copies, stores := datasource.WithCopyDir(t.TempDir()), []*store{holding(shared("a", 1)), holding(shared("b", 2))}
		var refusals string
		runUntil := func(story func()) (revisions string) {
			refusals = ""
			engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
			defer engine.Close()
			for i, s := range stores {
				b, err := datasource.Bind(t.Context(), engine, datasource.New(s), quiet, copies, datasource.WithName(fmt.Sprint(i)))
				must(t, err)
				defer b.Close()
				defer func() { revisions, refusals = b.Status().Revision+revisions, b.Status().LastRefusal.Reason+refusals }()
			}
			story()
			pass(time.Minute)
			return ""
		}
		assert.Equal(t, "11", runUntil(func() { stores[0].put(shared("a", 2)) }), "revisions after the clash")
		assert.Equal(t, "11", runUntil(func() {}), "after a restart")
		assert.Contains(t, refusals, "flowId 2")
		stores[1].put(shared("b", 3))
		assert.Equal(t, "22", runUntil(func() {}), "after a fix")

		assert.Equal(t, "22", runUntil(func() { stores[1].put(shared("b", 2)) }), "after another clash")
		stores[0].put(shared("a", 3))
		assert.Equal(t, "33", runUntil(func() {}), "when only the copy clashes")
	})
}

func TestABindingWhoseSourceIsClosedSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := datasource.New(holding(limit(1)))
		f, err := datasourcetest.Follow(t, src)
		must(t, err)
		must(t, src.Close())
		pass(time.Second)
		if status := f.Status(); status.Health != datasource.Unreachable || !strings.Contains(f.Log(), datasource.ErrClosed.Error()) {
			t.Errorf("status %+v, want unreachable and a warning", status)
		}
	})
}

func TestSourcesOwnTheirRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
		defer engine.Close()
		first, second := holding(limit(0)), holding(limit(100))
		for name, s := range map[string]*store{"first": first, "second": second} {
			b, err := datasource.Bind(t.Context(), engine, datasource.New(s), quiet, datasource.WithoutCopy(), datasource.WithName(name))
			must(t, err)
			defer b.Close()
		}
		second.put([]byte("[]"))
		pass(time.Second)
		if _, err := engine.Enter(t.Context(), "/sayHi"); !errors.Is(err, core.ErrBlocked) {
			t.Errorf("Enter: %v, want the first source's rule to block", err)
		}
	})
}

func TestStartAndClose(t *testing.T) {
	onFakeClock(t, "the context bounds only the start", func(t *testing.T) {
		s := holding(limit(1))
		ctx, cancel := context.WithCancel(t.Context())
		b, err := datasource.Bind(ctx, targetFunc(func(string, core.Rules) error { return nil }), datasource.New(s), quiet, datasource.WithoutCopy())
		must(t, err)
		defer b.Close()
		cancel()
		s.put(limit(2))
		pass(time.Second)
		if got := b.Status().Revision; got != "2" {
			t.Errorf("revision %s, want 2", got)
		}
	})
	onFakeClock(t, "a failed start names the cause and closes the source", func(t *testing.T) {
		s := &store{frozen: true}
		began := time.Now()
		_, err := datasourcetest.Follow(t, datasource.New(s))
		if !errors.Is(err, context.DeadlineExceeded) || !strings.HasPrefix(err.Error(), s.Name()) || s.closed != 1 || time.Since(began) > 5*time.Second {
			t.Errorf("Bind: %v after %v and %d closes", err, time.Since(began), s.closed)
		}
	})
	onFakeClock(t, "an unknown kind", func(t *testing.T) {
		if _, err := datasourcetest.Follow(t, datasource.New(holding(limit(1))), datasource.WithKind("flwo"), datasource.Optional()); err == nil {
			t.Error("Bind took the kind flwo")
		}
	})
	onFakeClock(t, "Close does not wait for a frozen store", func(t *testing.T) {
		s := holding(limit(1))
		src := datasource.New(s)
		f, err := datasourcetest.Follow(t, src)
		must(t, err)
		s.set(func() { s.frozen = true })
		pass(2 * time.Second)
		began := time.Now()
		must(t, f.Close())
		must(t, f.Close())
		if _, err := src.Read(t.Context()); !errors.Is(err, datasource.ErrClosed) || s.closed != 1 || time.Since(began) > 0 {
			t.Errorf("Read: %v after %v and %d closes", err, time.Since(began), s.closed)
		}
		f.WantLimits(1)
	})
}
