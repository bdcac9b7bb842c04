package stores

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

type nowhere struct{}

func (nowhere) Load(string, core.Rules) error { return nil }

func (t *site) self() *process.Process {
	self, err := process.NewProcess(int32(os.Getpid()))
	t.must(err)
	return self
}

func opensAndClosesLeakNothing(t *site) {
	t.must(t.follow(1).Close())
	down := t.through(t.deadHost())
	copies, temp := t.TempDir(), t.TempDir()
	defer os.Setenv("TMPDIR", os.Getenv("TMPDIR")) // t.Setenv would forbid the parent's t.Parallel
	t.must(os.Setenv("TMPDIR", temp))

	allowed := []goleak.Option{goleak.IgnoreCurrent()}
	for _, function := range t.store.lingering {
		allowed = append(allowed, goleak.IgnoreAnyFunction(function))
	}
	descriptors, err := t.self().NumFDs()
	t.must(err)

	for _, at := range []*site{t, down} {
		var cycles errgroup.Group
		cycles.SetLimit(20)
		for range 200 {
			cycles.Go(func() error { return at.openAndClose(copies) })
		}
		t.must(cycles.Wait())
	}

	for until := time.Now().Add(recovery); ; time.Sleep(50 * time.Millisecond) {
		leaked := goleak.Find(allowed...)
		now, err := t.self().NumFDs()
		t.must(err)
		if leaked == nil && now <= descriptors {
			break
		}
		if time.Now().After(until) {
			t.Fatalf("descriptors went from %d to %d; goroutines: %v", descriptors, now, leaked)
		}
	}
	for dir, most := range map[string]int{copies: 1, temp: 0} {
		if files, _ := os.ReadDir(dir); len(files) > most {
			t.Errorf("%d files were left, want at most %d: %v", len(files), most, files)
		}
	}
}

func (t *site) openAndClose(copies string) error {
	src, err := t.key().Open()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	binding, err := datasource.Bind(ctx, nowhere{}, src,
		datasource.Optional(), datasource.WithCopyDir(copies), datasource.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	return binding.Close()
}

// A loop that spins, ours or the client's, shows as processor time however busy the machine is.
func idleWhileUnreachable(t *site) {
	t, link := t.behindProxy()
	f := t.follow(1)
	link.Cut()
	f.AwaitHealth(datasource.Unreachable)

	used := func() float64 {
		times, err := t.self().Times()
		t.must(err)
		return times.User + times.System
	}
	began, before := time.Now(), used()
	time.Sleep(3 * time.Second)
	share := (used() - before) / time.Since(began).Seconds()
	t.Logf("used %.1f%% of a core", 100*share)
	if share > 0.05 {
		t.Errorf("used %.0f%% of a core while the store was unreachable", 100*share)
	}
}
