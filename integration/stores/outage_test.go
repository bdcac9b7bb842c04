package stores

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
)

func governsTraffic(t *site) {
	quiet := slog.New(slog.DiscardHandler)
	engine := core.New(core.WithLogger(quiet))
	defer engine.Close()
	f := t.follow(1000)
	applied := make(chan struct{}, 2)
	binding, err := datasource.Bind(t.Context(), engine, t.open(), datasource.WithoutCopy(), datasource.WithLogger(quiet),
		datasource.OnEvent(func(e datasource.Event) {
			if e.Type == datasource.Applied {
				applied <- struct{}{}
			}
		}))
	t.must(err)
	defer binding.Close()
	<-applied

	entry, err := engine.Enter(t.Context(), "/sayHi")
	t.must(err)
	entry.Exit(nil)

	t.publish(0)
	f.AwaitLimit(0)
	select {
	case <-applied:
	case <-time.After(recovery):
		t.Fatal("the engine's binding did not apply the change")
	}
	if _, err := engine.Enter(t.Context(), "/sayHi"); !errors.Is(err, core.ErrBlocked) {
		t.Errorf("Enter under a limit of 0: %v, want ErrBlocked", err)
	}
}

func downAtStart(t *site) {
	t, link := t.behindProxy()
	copies := datasource.WithCopyDir(t.TempDir())
	t.must(t.follow(1, copies).Close())
	link.Cut()
	t.publish(2)

	if _, err := t.bind(); err == nil || !strings.Contains(err.Error(), link.Addr) {
		t.Fatalf("Bind with no copy: %v, want an error that names the store", err)
	}
	onCopy, err := t.bind(copies)
	t.must(err)
	if s := onCopy.Status(); !s.FromCopy || s.Health != datasource.Unreachable || !strings.Contains(onCopy.Log(), "last good copy") {
		t.Errorf("status %+v, want unreachable and on the copy, and a warning", s)
	}
	onCopy.WantLimits(1)
	without, err := t.bind(datasource.Optional())
	t.must(err)
	without.WantLimits()

	link.Heal()
	t.recovers(onCopy, 2)
	t.recovers(without, 2)
	onCopy.WantLimits(1, 2)
}

func frozenConnection(t *site) {
	t, link := t.behindProxy()
	f := t.follow(1)
	link.Freeze()
	t.publish(2)
	f.AwaitHealth(datasource.Unreachable)
	awaitReads(f, 1)
	link.Heal()
	t.recovers(f, 2)
	t.publish(3)
	t.recovers(f, 3)
	f.WantLimits(1, 2, 3)
}

func deletedDuringAnOutage(t *site) {
	t, link := t.behindProxy()
	f := t.follow(1)
	link.Cut()
	f.AwaitHealth(datasource.Unreachable)
	t.must(t.key().Delete())
	link.Heal()
	t.keepsRulesWhileMissing(f)
	t.publish(2)
	t.recovers(f, 2)
	f.WantLimits(1, 2)
}

func (t *site) keepsRulesWhileMissing(f *datasourcetest.Follower) {
	t.Helper()
	f.AwaitHealth(datasource.Missing)
	if s := awaitReads(f, 2); s.Rules != 1 {
		t.Fatalf("the rules were cleared; status %+v", s)
	}
}

func restartRestoreAndWipe(t *site) {
	t.publish(1)
	restore := t.server.Backup()
	f := t.follow(2)

	t.server.Restart()
	for n := 3; n <= 9; n++ { // these also carry the revision well past the backup's
		t.publish(n)
	}
	t.recovers(f, 9)

	restore()
	t.recovers(f, 1)
	t.publish(10)
	t.recovers(f, 10)

	t.server.Wipe()
	t.server.Start()
	t.keepsRulesWhileMissing(f)
	t.publish(11)
	t.recovers(f, 11)
	for _, limit := range f.Limits() {
		if limit == datasourcetest.NoRules {
			t.Errorf("the rules were cleared on the way: %v", f.Limits())
		}
	}
}

func firstEndpointDown(t *site) {
	t = t.through(t.deadHost(), t.server.Addr)
	f := t.follow(1)
	t.write(2, f.Status().Revision)
	t.recovers(f, 2)
}

// Whichever endpoint the client chose, one of the two rounds freezes it.
func endpointsFreezeInTurn(t *site) {
	_, first := t.behindProxy()
	_, second := t.behindProxy()
	f := t.through(first.Addr, second.Addr).follow(1)
	first.Freeze()
	t.publish(2)
	f.AwaitLimit(2)
	first.Heal()
	second.Freeze()
	t.publish(3)
	f.AwaitLimit(3)
	second.Heal()
	f.WantLimits(1, 2, 3)
}

func twoNamespaces(t *site) {
	copies := datasource.WithCopyDir(t.TempDir())
	t, link := t.behindProxy()
	staging, live := t.inNamespace("staging"), t.inNamespace("live")
	onStaging, onLive := staging.follow(1, copies), live.follow(2, copies)
	if name := onLive.Status().Source; name == onStaging.Status().Source {
		t.Errorf("both sources are named %s", name)
	}
	staging.publish(3)
	onStaging.AwaitLimit(3)
	awaitReads(onLive, 1)
	onLive.WantLimits(2)

	t.must(onStaging.Close())
	link.Cut()
	onCopy, err := live.bind(copies)
	t.must(err)
	onCopy.WantLimits(2)
}

func lostReply(t *site) {
	t.needsWrites()
	direct := t.follow(1)
	_, link := t.behindProxy()
	_, spare := t.behindProxy()
	spare.Cut()
	src := t.through(link.Addr, spare.Addr).open()
	doc, err := src.Read(t.Context())
	t.must(err)

	// The reply is held back until the write has landed, and then lost.
	link.Delay(time.Second)
	var revision string
	done := make(chan error)
	go func() {
		var err error
		revision, err = src.Write(t.Context(), datasourcetest.Limit(2), doc.Revision)
		done <- err
	}()
	stored := direct.AwaitLimit(2)
	spare.Heal()
	link.Cut()
	if err := <-done; err != nil || revision != stored.Revision {
		t.Errorf("Write = %q, %v; want revision %q", revision, err, stored.Revision)
	}
}

func tooLarge(t *site) {
	t.needsWrites()
	src := t.open()
	for _, size := range []int{t.store.tooLarge, 5 * t.store.tooLarge} {
		data := append(bytes.Repeat([]byte(" "), size-2), "[]"...)
		if _, err := src.Write(t.Context(), data, datasource.Absent); !errors.Is(err, datasource.ErrTooLarge) {
			t.Errorf("writing %d bytes: %v, want ErrTooLarge", size, err)
		}
	}
}

// A service that shuts down during a partition must not hang on its rule source.
func closesWhileFrozen(t *site) {
	t, link := t.behindProxy()
	f := t.follow(1)
	link.Freeze()
	f.AwaitHealth(datasource.Unreachable)
	awaitReads(f, 1)
	began := time.Now()
	t.must(f.Close())
	took := time.Since(began).Round(time.Millisecond)
	t.Logf("closed in %v", took)
	if took > recovery {
		t.Errorf("Close took %v", took)
	}
}
