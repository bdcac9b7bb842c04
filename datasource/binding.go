package datasource

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
)

// A Target enforces rules. A *core.Engine is one, and so is a token server.
type Target interface {
	// Load replaces the rules that source owns, or refuses them all. The
	// documents of a source with {kind} call it concurrently.
	Load(source string, rules core.Rules) error
}

// A Binding keeps a target's rules equal to a source's document. Its methods are
// safe for concurrent use.
type Binding struct {
	source  *Source
	target  Target
	options options
	log     *slog.Logger
	running sync.WaitGroup
	closing atomic.Bool
	ready   atomic.Bool

	// A source with {kind} has a binding for each kind, which does the work.
	parts    []*Binding
	siblings []*Binding // set in each part: all the parts, itself included

	copy  *lastGood
	watch *watch

	// Only the goroutine that reads the source uses these.
	seen      Document    // what the store last held, good or bad
	seenUnder uint64      // the watch under which it did, if no read has failed since; else 0
	rejected  *core.Rules // its rules, if they are valid but the target refused them
	refusal   error       // why it was refused, if it was
	goneSince time.Time   // when it was first found deleted, until that is confirmed

	suspect      string // the digest of a document that the target refused before this process began
	suspectUntil time.Time

	watchFailures int // in a row, on a healthy store; only the watching goroutine uses it

	mu        sync.Mutex // the reading goroutine writes under it; others read under it
	status    Status
	rules     core.Rules
	readError error // the latest reason why a read put no document in force
}

// Bind puts the source's rules in force on target, and keeps them current until
// [Binding.Close]. ctx bounds only the start. The binding takes the source over:
// closing the binding, or a failed Bind, closes it.
//
// If the store is down, denies access, or holds a bad document or none, Bind runs
// on the last good copy, or else on the rules of [WithBaseline]. It waits two
// seconds for the store before it does so. With neither it returns the cause,
// unless [Optional] is given. The exception is a key that the store does not
// have, which is no rules yet unless [Required] is given.
//
// A source with {kind} needs a document for only one of its kinds.
func Bind(ctx context.Context, target Target, src *Source, opts ...Option) (*Binding, error) {
	o, err := newOptions(src, opts)
	if err != nil {
		_ = src.Close()
		return nil, src.named(err)
	}
	b := newBinding(target, src, o)
	for _, part := range src.parts {
		b.parts = append(b.parts, newBinding(target, part, o.forKind(part.kind)))
	}
	for _, part := range b.parts {
		part.siblings = b.parts
	}
	if err := b.start(ctx); err != nil {
		_ = b.Close()
		return nil, err
	}
	return b, nil
}

func newBinding(target Target, src *Source, o options) *Binding {
	name := cmp.Or(o.name, src.Name())
	return &Binding{
		source:  src,
		target:  target,
		options: o,
		log:     cmp.Or(o.logger, slog.Default()).With("source", name),
		watch:   newWatch(),
		status:  Status{Source: name},
	}
}

// name is the owner of the rules in the target. It never changes.
func (b *Binding) name() string { return cmp.Or(b.options.name, b.source.Name()) }

// Split returns a binding for each document: one for each kind if the source has
// {kind}, and otherwise b itself. Closing b closes them all.
func (b *Binding) Split() []*Binding {
	if b.parts == nil {
		return []*Binding{b}
	}
	return slices.Clone(b.parts)
}

// Status returns the binding's present state. For a source with {kind} it sums up
// those of [Binding.Split].
func (b *Binding) Status() Status {
	if b.parts != nil {
		return b.statusOfParts()
	}
	status := b.ownStatus()
	status.Unused = b.unused(status)
	return status
}

func (b *Binding) ownStatus() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

// Rules returns the source's rules that are in force. The caller must not change them.
func (b *Binding) Rules() core.Rules {
	if b.parts != nil {
		return b.rulesOfParts()
	}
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
	documents := b.Split()
	for _, d := range documents {
		d.closing.Store(true)
	}
	err := b.source.Close()
	for _, d := range documents {
		d.running.Wait()
		owners.release(d)
	}
	return err
}

// stopped records that the binding no longer follows its source, so that its status does not look healthy.
func (b *Binding) stopped() {
	owners.release(b)
	if !b.closing.Load() { // someone closed its source
		b.setHealth(Unreachable, ErrClosed)
		return
	}
	b.update(func(s *Status) { s.Health, s.Problem, s.HealthSince = Unreachable, ErrClosed.Error(), time.Now() })
}

// watchEnded logs the end of a watch. It warns once if watches keep failing while reads work.
func (b *Binding) watchEnded(err error, worked bool) {
	if worked || b.ownStatus().Health != OK {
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
		f(Event{Type: t, Status: b.Status(), Rules: b.rules, Err: b.source.named(err)})
	}
}
