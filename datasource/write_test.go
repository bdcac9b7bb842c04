package datasource_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
)

func TestLostRepliesAreSettledByReadingBack(t *testing.T) {
	resent := fmt.Errorf("%w: %w", driver.ErrConflict, driver.ErrUncertain)
	for name, test := range map[string]struct {
		write func(s *store, commit func() error) error
		want  error
	}{
		"stored": {func(_ *store, commit func() error) error { return errors.Join(commit(), errDown) }, nil},
		"stored late": {func(_ *store, commit func() error) error {
			time.AfterFunc(time.Second, func() { _ = commit() })
			return errDown
		}, nil},
		"never stored": {func(*store, func() error) error { return errDown }, datasource.ErrUncertain},
		"stored, and the store stays unreachable": {func(s *store, commit func() error) error {
			defer s.fail(errDown)
			return errors.Join(commit(), errDown)
		}, datasource.ErrUncertain},
		"stored and overwritten": {func(s *store, commit func() error) error {
			defer s.put(limit(3))
			return errors.Join(commit(), errDown)
		}, datasource.ErrUncertain},
		"resent, and in conflict with itself":  {func(_ *store, commit func() error) error { return errors.Join(commit(), resent) }, nil},
		"resent, and in conflict with another": {func(s *store, _ func() error) error { s.put(limit(3)); return resent }, datasource.ErrConflict},
		// Two writers that each add one to a limit write the same bytes.
		"beaten by the same bytes": {func(s *store, commit func() error) error { s.put(limit(2)); return commit() }, datasource.ErrConflict},
	} {
		onFakeClock(t, name, func(t *testing.T) {
			s := holding(limit(1))
			s.onWrite = func(commit func() error) error { return test.write(s, commit) }
			revision, err := datasource.New(s).Write(t.Context(), limit(2), "1")
			if !errors.Is(err, test.want) || err == nil && revision != "2" {
				t.Errorf("Write = %q, %v; want %v", revision, err, test.want)
			}
			if errors.Is(err, datasource.ErrConflict) && errors.Is(err, datasource.ErrUncertain) {
				t.Errorf("Write is both certain and uncertain: %v", err)
			}
		})
	}
	onFakeClock(t, "deleted", func(t *testing.T) {
		s := holding(limit(1))
		s.onWrite = func(commit func() error) error { return errors.Join(commit(), errDown) }
		must(t, datasource.New(s).Delete(t.Context(), "1"))
	})
}

func TestWritesThatAreRefusedAtOnce(t *testing.T) {
	s := holding(limit(1))
	src := datasource.New(s)
	if _, err := src.Write(t.Context(), []byte(" \n"), "1"); err == nil || !strings.Contains(err.Error(), "[]") {
		t.Errorf("writing blanks: %v, want advice to write []", err)
	}
	if _, err := src.Write(t.Context(), make([]byte, driver.MaxSize+1), "1"); !errors.Is(err, datasource.ErrTooLarge) {
		t.Errorf("writing over the limit: %v, want ErrTooLarge", err)
	}
	if err := src.Delete(t.Context(), datasource.Absent); err == nil {
		t.Error("deleted without a revision")
	}
	readOnly := datasource.New(struct{ driver.Driver }{s})
	if _, err := readOnly.Write(t.Context(), limit(2), "1"); !errors.Is(err, datasource.ErrReadOnly) || readOnly.Writable() {
		t.Errorf("writing with a driver that cannot: %v, want ErrReadOnly", err)
	}
	if got := s.stored().Revision; got != "1" {
		t.Errorf("the store moved to revision %s", got)
	}
}

func raise(rules *core.Rules) error {
	rules.Flow[0].Count++
	return nil
}

func addBreaker(rules *core.Rules) error {
	rules.Degrade = append(rules.Degrade, core.DegradeRule{Resource: "db", Count: 100, OpenFor: time.Second})
	return nil
}

func wantStored(t *testing.T, s *store, parts ...string) {
	t.Helper()
	compact := bytes.Join(bytes.Fields(s.stored().Data), nil)
	for _, part := range parts {
		if !bytes.Contains(compact, []byte(part)) {
			t.Errorf("the store holds %s, without %s", compact, part)
		}
	}
}

func TestEdit(t *testing.T) {
	onFakeClock(t, "keeps unknown fields, and starts over after a conflict", func(t *testing.T) {
		s := holding(limit(1))
		s.onWrite = func(commit func() error) error {
			s.onWrite = nil
			s.put([]byte(`[{"resource":"/sayHi","count":10,"owner":{"team":"orders"}}]`))
			return commit()
		}
		_, err := datasource.New(s).Edit(t.Context(), raise)
		must(t, err)
		wantStored(t, s, `"count":11`, `"owner":{"team":"orders"}`)
	})
	for name, text := range map[string]string{
		"JSON":         "// Ask the orders team.\r\n[\r\n\t{\"resource\": \"/sayHi\", \"count\": 7}, /* peak */\r\n]\r\n",
		"YAML":         "# Ask the orders team.\n- resource: /sayHi\n  count: 7 # peak\n",
		"Go's dialect": `[{"resource":"/sayHi","threshold":7}]`,
	} {
		onFakeClock(t, "changes only the value in "+name, func(t *testing.T) {
			s := holding([]byte(text))
			_, err := datasource.New(s).Edit(t.Context(), raise)
			must(t, err)
			if got, want := string(s.stored().Data), strings.Replace(text, "7", "8", 1); got != want {
				t.Errorf("the store holds %q, want %q", got, want)
			}
		})
	}
	onFakeClock(t, "does not repeat a write that may have landed", func(t *testing.T) {
		s := holding(limit(1))
		s.onWrite = func(commit func() error) error {
			defer s.put(limit(50))
			return errors.Join(commit(), errDown)
		}
		if _, err := datasource.New(s).Edit(t.Context(), raise); !errors.Is(err, datasource.ErrUncertain) {
			t.Errorf("Edit: %v, want ErrUncertain", err)
		}
		wantStored(t, s, `"count":50`)
	})
	onFakeClock(t, "gives up on endless conflict", func(t *testing.T) {
		s := holding(limit(1))
		s.onWrite = func(func() error) error { return driver.ErrConflict }
		if _, err := datasource.New(s).Edit(t.Context(), raise); !errors.Is(err, datasource.ErrConflict) {
			t.Errorf("Edit: %v, want ErrConflict", err)
		}
	})
	onFakeClock(t, "starts from the rules in force when the store lost them", func(t *testing.T) {
		s := holding(limit(7))
		f := follow(t, s)
		s.fail(errDown)
		s.put(nil)
		s.fail(nil)
		pass(time.Minute)
		_, err := f.Edit(t.Context(), raise)
		must(t, err)
		pass(time.Second)
		f.WantLimits(7, 8)
	})
	onFakeClock(t, "that alters nothing does not clear the rules that the store lost", func(t *testing.T) {
		s := holding(limit(7))
		f := follow(t, s)
		s.fail(errDown)
		s.put(nil)
		s.fail(nil)
		pass(time.Minute)
		_, err := datasource.New(s).Edit(t.Context(), func(*core.Rules) error { return nil })
		must(t, err)
		pass(time.Minute)
		f.WantLimits(7)
	})
	onFakeClock(t, "makes a bundle only when told to ignore Java", func(t *testing.T) {
		s := holding(limit(1))
		if _, err := datasource.New(s).Edit(t.Context(), addBreaker); !errors.Is(err, datasource.ErrBreaksJava) {
			t.Errorf("Edit: %v, want ErrBreaksJava", err)
		}
		_, err := datasource.New(s).Edit(t.Context(), addBreaker, datasource.IgnoreJava())
		must(t, err)
		wantStored(t, s, `"flow":[`, `"degrade":[`)
	})
}

func TestEditsThatWriteNothing(t *testing.T) {
	for name, test := range map[string]struct {
		stored []byte
		change func(*core.Rules) error
		fails  bool
	}{
		"no change":       {limit(1), func(*core.Rules) error { return nil }, false},
		"a failed change": {limit(1), func(r *core.Rules) error { r.Flow = nil; return errDown }, true},
		"an invalid rule": {limit(1), func(r *core.Rules) error { r.Flow[0].Count = -1; return nil }, true},
		"another kind":    {limit(1), func(r *core.Rules) error { r.Flow = nil; return addBreaker(r) }, true},
		"a bad document":  {[]byte("[{"), addBreaker, true},
	} {
		s := holding(test.stored)
		if _, err := datasource.New(s).Edit(t.Context(), test.change); (err != nil) != test.fails || s.stored().Revision != "1" {
			t.Errorf("%s: error %v, and the store is at revision %s", name, err, s.stored().Revision)
		}
	}
}
