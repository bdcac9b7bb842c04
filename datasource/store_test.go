package datasource_test

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errDown   = errors.New("connection refused")
	errNoFile = errors.Join(driver.ErrNotFound, fs.ErrNotExist)
)

// A store is a driver in memory, for the timelines that a real server cannot be
// made to follow. The tests run it on a fake clock.
type store struct {
	mu       sync.Mutex
	doc      driver.Document
	revision int
	fault    error // of every call
	frozen   bool  // reads wait out their deadline
	silent   bool  // notifications are lost
	noWatch  bool
	changed  func(driver.Change)
	broken   chan struct{}
	calls    int
	closed   int

	// onWrite stands between a write and its effect.
	onWrite func(commit func() error) error
}

func (s *store) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *store) put(data []byte) { s.set(func() { s.putLocked(data) }) }

func (s *store) putLocked(data []byte) {
	replaced := s.doc.Revision
	s.revision++
	s.doc = driver.Document{}
	if data != nil {
		s.doc = driver.Document{Data: data, Revision: strconv.Itoa(s.revision)}
	}
	if s.changed != nil && !s.silent {
		s.changed(driver.Change{Document: s.doc, Replaced: replaced})
	}
}

func (s *store) breakWatch() {
	s.set(func() {
		if s.changed != nil {
			close(s.broken)
			s.changed = nil
		}
	})
}

func (s *store) fail(err error) {
	s.set(func() { s.fault = err })
	if err != nil {
		s.breakWatch()
	}
}

func (s *store) stored() (doc driver.Document) {
	s.set(func() { doc = s.doc })
	return doc
}

func (s *store) Name() string { return "memory://rules" }

func (s *store) Close() error {
	s.set(func() { s.closed++ })
	return nil
}

func (s *store) Read(ctx context.Context) (doc driver.Document, err error) {
	var frozen bool
	s.set(func() { s.calls, doc, err, frozen = s.calls+1, s.doc, s.fault, s.frozen })
	switch {
	case frozen:
		<-ctx.Done()
		err = ctx.Err()
	case err == nil && doc.Revision == driver.Absent:
		err = driver.ErrNotFound
	}
	return doc, err
}

func (s *store) Watch(ctx context.Context, changed func(driver.Change)) (err error) {
	broken := make(chan struct{})
	s.set(func() {
		if s.calls, err = s.calls+1, s.fault; s.noWatch {
			err = driver.ErrDenied
		}
		if err == nil {
			s.changed, s.broken = changed, broken
			changed(driver.Change{})
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-broken:
		return errDown
	}
}

func (s *store) Write(_ context.Context, data []byte, ifRevision string) (string, error) {
	commit := func() (err error) {
		s.set(func() {
			if err = s.fault; err == nil && s.doc.Revision != ifRevision {
				err = driver.ErrConflict
			}
			if err == nil {
				s.putLocked(data)
			}
		})
		return err
	}
	if s.onWrite != nil {
		return "", s.onWrite(commit)
	}
	return "", commit()
}

func (s *store) Delete(ctx context.Context, ifRevision string) error {
	_, err := s.Write(ctx, nil, ifRevision)
	return err
}

var limit = datasourcetest.Limit

const none = datasourcetest.NoRules

func holding(data []byte) *store {
	s := &store{}
	s.put(data)
	return s
}

func follow(t *testing.T, s *store, opts ...datasource.Option) *datasourcetest.Follower {
	t.Helper()
	f, err := datasourcetest.Follow(t, datasource.New(s), opts...)
	must(t, err)
	return f
}

// pass lets d go by on the fake clock, and all that it sets off finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
