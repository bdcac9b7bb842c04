package datasource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource/driver"
)

const (
	defaultPollInterval = 5 * time.Second
	// Each notification is followed by a second read after this long. A store may lose a
	// notification that comes right after another, or answer the first read with old data.
	recheckAfter = time.Second
	// A document must stay deleted this long before its rules are cleared. That covers a
	// publisher who deletes and then creates it, and gives a watch that has just broken time
	// to report that.
	confirmDeletionAfter = 300 * time.Millisecond

	// However many notifications come, reads keep to this pace.
	readSpacing = 50 * time.Millisecond
	readBurst   = 4

	// A document that clashed with another source's rules waits this long after a
	// restart. Were it loaded first, that other source would be refused instead.
	suspectWait = 30 * time.Second

	// unread is used as the revision of a document that is too large to fetch.
	unread = "unread"
)

var errSuspect = errors.New("it was refused before this process began, and is tried again once the other sources have had time to load")

// follow reads the source on every hint and on a timer, until ctx ends. It is the
// only reader, so documents take effect in the order in which the store held them.
func (b *Binding) follow(ctx context.Context) {
	pace := rate.NewLimiter(rate.Every(readSpacing), readBurst)
	retry := newBackoff()
	for hinted := true; ; {
		wait := jitter(b.options.pollInterval)
		switch {
		case b.status.Health == Unreachable, b.status.Health == Denied:
			wait = retry.NextBackOff()
		case !b.goneSince.IsZero():
			wait = confirmDeletionAfter
		case hinted:
			wait = min(wait, jitter(recheckAfter))
			fallthrough
		default:
			retry.Reset()
		}
		select {
		case <-b.watch.hints:
			hinted = true
		case <-time.After(wait):
			hinted = false
		case <-ctx.Done():
		}
		if pace.Wait(ctx) != nil {
			return
		}
		if doc, ok := b.watch.successor(b.seen.Revision, b.seenUnder); ok {
			b.goneSince = time.Time{}
			b.present(doc, nil)
		} else {
			b.refresh(ctx)
		}
		b.keepCopy()
	}
}

// jitter shortens d by up to a quarter, to keep a fleet's reads apart.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/4+1) }

// refresh reads the source once and acts on the result.
func (b *Binding) refresh(ctx context.Context) {
	session := b.watch.session.Load()
	var known Document // after any break a revision may stand for other bytes, as in a restored store
	if session != 0 && session == b.seenUnder && b.seen.Revision != unread {
		known = b.seen
	}
	doc, err := b.source.readIfChanged(ctx, known)
	if b.source.life.Err() != nil {
		return
	}
	switch health := healthOf(err); health {
	case OK:
		b.seenUnder, b.goneSince = session, time.Time{}
		b.setHealth(OK, nil)
		if err != nil {
			doc.Revision = unread
		}
		b.present(doc, err)
	case Missing:
		b.setReadError(err)
		b.absent(err)
	default:
		b.seenUnder, b.goneSince = 0, time.Time{}
		b.setReadError(err)
		b.setHealth(health, err)
	}
}

// present handles a read that found a document in the store. If err says that it could not be
// fetched, it is refused.
func (b *Binding) present(doc Document, err error) {
	before := b.seen
	b.seen = doc
	if before.Revision != Absent && bytes.Equal(doc.Data, before.Data) && (doc.Revision == unread) == (before.Revision == unread) {
		b.renumber(doc)
		if b.status.LastRefusal.Current {
			b.setReadError(b.refusal) // in place of an outage that has ended
		}
		if b.rejected != nil {
			// The target may accept the rules later, as when another source drops a rule that
			// clashed with them.
			err := b.apply(doc, *b.rejected)
			if err != nil && !errors.Is(err, errSuspect) && b.status.LastRefusal.Reason == errSuspect.Error() {
				b.refuse(doc, err)
			}
		}
		return
	}

	b.rejected = nil
	var rules core.Rules
	if err == nil {
		rules, err = b.convert(doc.Data)
	}
	if err == nil {
		err = b.apply(doc, rules)
	}
	if err != nil {
		b.refuse(doc, err)
	}
}

// convert turns a document into rules. A panic becomes an error, because one document reaches
// every instance at once, and would crash them all.
func (b *Binding) convert(data []byte) (rules core.Rules, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the converter panicked: %v", p)
		}
	}()
	if b.options.convert != nil {
		return b.options.convert(data)
	}
	opts := []converter.Option{
		converter.WithKind(b.options.kind), converter.WithSource(b.source.Name()),
		converter.WithWarnings(func(p converter.Problem) { b.log.Warn("rule may not work as meant", "problem", p.String()) }),
	}
	if b.source.mayBeHalfWritten() { // half of a YAML document may be valid
		opts = append(opts, converter.WithPrevious(b.copy.document().Data))
	}
	return converter.Decode(data, opts...)
}

// apply puts a valid document from the store in force, unless the target refuses it.
func (b *Binding) apply(doc Document, rules core.Rules) error {
	if time.Now().Before(b.suspectUntil) && b.suspect != "" && b.suspect == doc.Digest() {
		b.rejected = &rules
		return errSuspect
	}
	before := b.rules
	if err := b.enforce(doc, rules, fromStore); err != nil {
		if b.rejected == nil {
			b.copy.markRejected(doc.Digest())
		}
		b.rejected = &rules
		return err
	}
	b.rejected = nil
	b.emit(Applied, nil)
	b.wakeBaselineSiblings()
	b.logApplied(doc.Revision, before, rules)
	b.copy.save(doc)
	return nil
}

// An origin is where the rules in force came from.
type origin int

const (
	fromStore origin = iota
	fromCopy
	fromBaseline
)

// enforce loads rules into the target. The document is absent if they have none.
func (b *Binding) enforce(doc Document, rules core.Rules, from origin) error {
	if err := b.target.Load(b.name(), rules); err != nil {
		return err
	}
	var digest string
	if doc.Revision != Absent {
		digest = doc.Digest()
	}
	b.update(func(s *Status) {
		hadDocument := s.Revision != Absent
		b.rules = rules
		s.Revision, s.Digest, s.Rules = doc.Revision, digest, rules.Len()
		// A copy that says "no document" adds nothing to a store that says the same.
		s.FromCopy = from == fromCopy && (doc.Revision != Absent || s.Health != Missing)
		s.FromBaseline = from == fromBaseline
		s.Deleted = doc.Revision == Absent && (hadDocument || from == fromCopy && b.copy.file.Gone)
		s.AppliedAt = time.Now()
		s.Applied++
		s.LastRefusal.Current = s.LastRefusal.Current && from != fromStore
	})
	return nil
}

// keepCopy writes the last good copy again if it is out of date, and reports a failure in the status.
func (b *Binding) keepCopy() {
	problem := b.copy.repair()
	b.update(func(s *Status) { s.CopyProblem = problem })
}

func (b *Binding) setReadError(err error) { b.update(func(*Status) { b.readError = err }) }

// renumber updates the revision in the status when the same bytes are published again.
func (b *Binding) renumber(doc Document) {
	b.update(func(s *Status) {
		if s.LastRefusal.Current {
			s.LastRefusal.Revision = doc.Revision
		} else {
			s.Revision = doc.Revision
		}
	})
}

func (b *Binding) refuse(doc Document, cause error) {
	refusal := Refusal{Revision: doc.Revision, Digest: doc.Digest(), At: time.Now(), Reason: cause.Error(), Current: true}
	b.update(func(s *Status) {
		b.refusal, b.readError = cause, cause
		s.Refused++
		s.LastRefusal = refusal
	})
	b.log.Error("document refused; the rules in force stay", "revision", doc.Revision, "error", cause)
	b.emit(Refused, cause)
}

// absent handles a read that found no document. It clears the rules only if the document was
// deleted during one unbroken watch that announces changes. Otherwise the store may have been
// rebuilt empty, and nobody meant to lift the limits.
func (b *Binding) absent(cause error) {
	deleted := b.watch.announcedIn(b.seenUnder) && !errors.Is(cause, fs.ErrNotExist) && !errors.Is(cause, driver.ErrVanished)
	if deleted {
		if b.goneSince.IsZero() {
			b.goneSince = time.Now()
		}
		if time.Since(b.goneSince) < confirmDeletionAfter {
			return
		}
	}
	// seenUnder stays, since a poll may find a deletion before the watch announces it.
	b.seen, b.goneSince = Document{}, time.Time{}
	b.update(func(s *Status) {
		s.LastRefusal.Current = false
		s.FromCopy = s.FromCopy && s.Revision != Absent
	})
	b.setHealth(Missing, cause)
	if deleted {
		b.seenUnder = 0
	}
	switch {
	case deleted && b.status.Revision != Absent:
		if b.clear() {
			b.log.Warn("the document was deleted; its rules are cleared")
			b.emit(Cleared, nil)
			b.copy.markGone()
		}
	case b.status.FromBaseline && b.baselineReplaced():
		if had := b.rules.Len(); b.clear() && had > 0 {
			b.log.Info("the baseline rules are cleared, since the source has documents of other kinds")
			b.emit(Cleared, nil)
		}
	}
}

func (b *Binding) clear() bool {
	err := b.enforce(Document{}, core.Rules{}, fromStore)
	if err != nil {
		b.refuse(Document{}, err)
	}
	return err == nil
}

// setHealth records the outcome of a read, and announces it if it is a change.
func (b *Binding) setHealth(health Health, cause error) {
	before, quiet := b.status.Health, b.quietAbout(health)
	b.update(func(s *Status) {
		s.Health, s.Problem, s.CheckedAt = health, "", time.Now()
		if cause != nil {
			s.Problem = cause.Error()
		}
		if health != before {
			s.HealthSince = s.CheckedAt
		}
	})
	switch {
	case quiet, health == before, health == OK && before == "":
		return
	case health == OK:
		b.log.Info("source is ok again")
	default:
		b.log.Warn("source is "+string(health), "rules_in_force", b.rules.Len(), "error", cause)
	}
	b.emit(HealthChanged, cause)
}
