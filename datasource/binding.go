package datasource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// A Target enforces rules. A *core.Engine is one, and so is a token server.
type Target interface {
	// Load replaces the rules that source owns, or refuses them all.
	Load(source string, rules core.Rules) error
}

// A Binding keeps a target's rules equal to a source's document. Its methods are
// safe for concurrent use.
type Binding struct {
	source  *Source
	target  Target
	options options
	log     *slog.Logger
	copy    *lastGood
	watch   *watch
	running sync.WaitGroup
	closing atomic.Bool

	// Only the goroutine that reads the source uses these.
	seen      Document    // what the store last held, good or bad
	seenUnder uint64      // the watch under which it did, if no read has failed since; else 0
	rejected  *core.Rules // its rules, if they are sound but the target refused them
	goneSince time.Time   // when it was first found deleted, until that is confirmed

	suspect      string // the digest of a document that the target refused before this process began
	suspectUntil time.Time

	watchFailures int // in a row, on a healthy store; only the watching goroutine uses it

	mu     sync.Mutex // the reading goroutine writes under it; others read under it
	status Status
	rules  core.Rules
}

// Bind puts the source's rules in force on target, and keeps them current until
// [Binding.Close]. ctx bounds only the start. The binding takes the source over:
// closing the binding, or a failed Bind, closes it.
//
// If the store is down, denies access or holds a bad document, Bind runs on the
// last good copy. With no copy it returns the cause, unless [Optional] is given.
// A missing key is no rules yet; a missing file is an error.
func Bind(ctx context.Context, target Target, src *Source, opts ...Option) (*Binding, error) {
	o := options{name: src.Name(), kind: src.kind}
	for _, opt := range opts {
		opt(&o)
	}
	if o.pollInterval <= 0 {
		o.pollInterval = defaultPollInterval
	}
	b := &Binding{
		source:  src,
		target:  target,
		options: o,
		log:     cmp.Or(o.logger, slog.Default()).With("source", o.name),
		watch:   newWatch(),
		status:  Status{Source: o.name},
	}
	b.copy = newLastGood(src.Name(), o, b.log)

	b.running.Go(func() { b.watch.keep(src.life, src.driver, b.watchEnded) })
	if err := b.start(ctx); err != nil {
		_ = b.Close()
		return nil, src.named(err)
	}
	b.running.Go(func() {
		b.follow(src.life)
		b.stopped()
	})
	return b, nil
}

// start puts the first rules in force: the store's, else the copy's.
func (b *Binding) start(ctx context.Context) error {
	if _, err := converter.ParseKind(string(b.options.kind)); err != nil {
		return err
	}
	b.watch.awaitFirst(ctx)
	b.suspect, b.suspectUntil = b.copy.rejected(), time.Now().Add(suspectWait)
	err := b.refresh(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrClosed), errors.Is(ctx.Err(), context.Canceled):
		return err
	case errors.Is(err, ErrNotFound) && !errors.Is(err, fs.ErrNotExist):
		b.copy.markGone()
		return nil
	case !errors.Is(err, ErrNotFound) && b.startOnCopy():
		return nil
	case errors.Is(err, errSuspect): // the copy is no better
		b.suspect = ""
		if err = b.apply(b.seen, *b.rejected); err == nil {
			return nil
		}
	}
	if b.options.optional {
		b.log.Warn("starting without this source's rules")
		return nil
	}
	return err
}

func (b *Binding) startOnCopy() bool {
	doc, savedAt, ok := b.copy.load()
	if !ok {
		return false
	}
	var rules core.Rules
	var err error
	if doc.Revision != Absent {
		rules, err = b.convert(doc.Data)
	}
	if err == nil {
		err = b.enforce(doc, rules, true)
	}
	if err != nil {
		b.log.Warn("the last good copy is refused", "file", b.copy.path, "error", err)
		return false
	}
	b.log.Warn("running on the last good copy", "revision", doc.Revision, "rules", b.rules.Len(),
		"saved", savedAt, "file", b.copy.path)
	b.emit(Applied, nil)
	return true
}

// enforce puts a document's rules in force.
func (b *Binding) enforce(doc Document, rules core.Rules, fromCopy bool) error {
	if err := b.target.Load(b.options.name, rules); err != nil {
		return err
	}
	var digest string
	if doc.Revision != Absent {
		digest = doc.Digest()
	}
	b.update(func(s *Status) {
		b.rules = rules
		s.Revision, s.Digest, s.Rules, s.FromCopy = doc.Revision, digest, rules.Len(), fromCopy
		s.AppliedAt = time.Now()
		s.Applied++
		s.LastRefusal.Current = s.LastRefusal.Current && fromCopy
	})
	return nil
}

// convert survives a panic, since one document reaches every instance at once.
func (b *Binding) convert(data []byte) (rules core.Rules, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the converter panicked: %v", p)
		}
	}()
	if b.options.convert != nil {
		return b.options.convert(data)
	}
	return converter.Decode(data, converter.WithKind(b.options.kind), converter.WithSource(b.source.Name()),
		converter.WithWarnings(func(p converter.Problem) { b.log.Warn("doubtful rule", "problem", p.String()) }))
}

// stopped keeps a binding that follows nothing any more from looking healthy.
func (b *Binding) stopped() {
	if !b.closing.Load() { // someone closed its source
		b.setHealth(Unreachable, ErrClosed)
		return
	}
	b.update(func(s *Status) { s.Health, s.Problem, s.HealthSince = Unreachable, ErrClosed.Error(), time.Now() })
}

// watchEnded logs the end of a watch: loudly once, if reads work and watches never do.
func (b *Binding) watchEnded(err error, worked bool) {
	if worked || b.Status().Health != OK {
		b.watchFailures = 0
	} else if b.watchFailures++; b.watchFailures == 4 {
		b.log.Warn("cannot watch the source; changes arrive by polling, and a deletion clears nothing", "error", err)
		return
	}
	b.log.Debug("watch ended", "error", err)
}

func (b *Binding) update(change func(*Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.status)
}

func (b *Binding) emit(t EventType, err error) {
	for _, f := range b.options.onEvent {
		f(Event{Type: t, Status: b.status, Rules: b.rules, Err: b.source.named(err)})
	}
}

// Status returns the binding's present state.
func (b *Binding) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

// Rules returns the source's rules that are in force. The caller must not change them.
func (b *Binding) Rules() core.Rules {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rules
}

// Kind returns the kind that the URL or [WithKind] gave, or "" if the document is to tell.
func (b *Binding) Kind() core.Kind { return b.options.kind }

// Writable reports whether [Binding.Edit] can work: the driver writes, and the
// document is not in a format of the program's own.
func (b *Binding) Writable() bool { return b.options.convert == nil && b.source.Writable() }

// Close stops following the source, closes it, and waits for the binding's
// goroutines. The rules stay in force. Later calls change nothing.
func (b *Binding) Close() error {
	b.closing.Store(true)
	err := b.source.Close()
	b.running.Wait()
	return err
}
