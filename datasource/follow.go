package datasource

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource/driver"
)

const (
	defaultPollInterval = 5 * time.Second
	// A store may lose the notification that follows another, or serve a read
	// that trails one, so each is followed by a second read.
	recheckAfter = time.Second
	// A deletion must stand this long. That spans a delete-then-create, and
	// lets a watch that has just broken say so.
	confirmDeletionAfter = 300 * time.Millisecond

	// However many notifications come, reads keep to this pace.
	readSpacing = 50 * time.Millisecond
	readBurst   = 4

	// A document that clashed with another source's rules waits this long after a
	// restart. Were it loaded first, that other source would be refused instead.
	suspectWait = 30 * time.Second

	// unread stands for the revision of a document that is too large to fetch.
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
		// The outcome of either is in the status.
		if doc, ok := b.watch.successor(b.seen.Revision, b.seenUnder); ok {
			b.goneSince = time.Time{}
			_ = b.present(doc, nil)
		} else {
			_ = b.refresh(ctx)
		}
	}
}

// jitter shortens d by up to a quarter, to keep a fleet's reads apart.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/4+1) }

// refresh reads the source once and acts on the result. It returns why a new
// document was not put in force.
func (b *Binding) refresh(ctx context.Context) error {
	session := b.watch.session.Load()
	var known Document // after any break a revision may stand for other bytes, as in a restored store
	if session != 0 && session == b.seenUnder && b.seen.Revision != unread {
		known = b.seen
	}
	doc, err := b.source.readIfChanged(ctx, known)
	if b.source.life.Err() != nil {
		return ErrClosed
	}
	health := healthOf(err)
	if health == Missing {
		b.absent(err)
		return err
	}
	b.goneSince = time.Time{}
	if health != OK {
		b.seenUnder = 0
		b.setHealth(health, err)
		return err
	}
	b.seenUnder = session
	b.setHealth(OK, nil)
	if err != nil {
		doc.Revision = unread
	}
	return b.present(doc, err)
}

// present deals with a document that the store holds. A fault refuses it unread.
func (b *Binding) present(doc Document, fault error) error {
	before := b.seen
	b.seen = doc
	if before.Revision != Absent && bytes.Equal(doc.Data, before.Data) && (doc.Revision == unread) == (before.Revision == unread) {
		b.renumber(doc)
		switch {
		case b.rejected != nil:
			// The target's reason may pass, as a clash with another source's rules does.
			err := b.apply(doc, *b.rejected)
			if err != nil && !errors.Is(err, errSuspect) && b.status.LastRefusal.Reason == errSuspect.Error() {
				b.refuse(doc, err)
			}
		case b.copy.behind() && !b.status.LastRefusal.Current:
			b.copy.save(doc)
		}
		return nil
	}

	b.rejected = nil
	var rules core.Rules
	if fault == nil {
		rules, fault = b.convert(doc.Data)
	}
	if fault == nil {
		fault = b.apply(doc, rules)
	}
	if fault != nil {
		b.refuse(doc, fault)
	}
	return fault
}

func (b *Binding) apply(doc Document, rules core.Rules) error {
	if time.Now().Before(b.suspectUntil) && b.suspect != "" && b.suspect == doc.Digest() {
		b.rejected = &rules
		return errSuspect
	}
	if err := b.enforce(doc, rules, false); err != nil {
		if b.rejected == nil {
			b.copy.markRejected(doc.Digest())
		}
		b.rejected = &rules
		return err
	}
	b.rejected = nil
	b.log.Info("rules applied", "revision", doc.Revision, "rules", rules.Len())
	b.emit(Applied, nil)
	b.copy.save(doc)
	return nil
}

// renumber notes the revision of bytes already seen, which may have been published again.
func (b *Binding) renumber(doc Document) {
	b.update(func(s *Status) {
		if s.LastRefusal.Current {
			s.LastRefusal.Revision = doc.Revision
		} else {
			s.Revision = doc.Revision
		}
	})
}

func (b *Binding) refuse(doc Document, fault error) {
	refusal := Refusal{Revision: doc.Revision, Digest: doc.Digest(), At: time.Now(), Reason: fault.Error(), Current: true}
	b.update(func(s *Status) {
		s.Refused++
		s.LastRefusal = refusal
	})
	b.log.Error("document refused; the rules in force stay", "revision", doc.Revision, "error", fault)
	b.emit(Refused, fault)
}

// absent deals with a missing document. Its rules go only if it was there and
// then gone under one unbroken watch, which announces changes. Otherwise the store
// may have been rebuilt empty, and nobody meant to lift the limits.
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
	b.update(func(s *Status) { s.LastRefusal.Current = false })
	b.setHealth(Missing, cause)
	if deleted {
		b.seenUnder = 0
		if b.status.Revision != Absent {
			b.clear()
		}
	}
}

func (b *Binding) clear() {
	if err := b.enforce(Document{}, core.Rules{}, false); err != nil {
		b.refuse(Document{}, err)
		return
	}
	b.log.Warn("the document was deleted; its rules are cleared")
	b.emit(Cleared, nil)
	b.copy.markGone()
}

// setHealth records the outcome of a read, and announces it if it is a change.
func (b *Binding) setHealth(health Health, cause error) {
	before := b.status.Health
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
	case health == before, health == OK && before == "":
		return
	case health == OK:
		b.log.Info("source is ok again")
	default:
		b.log.Warn("source is "+string(health), "rules_in_force", b.rules.Len(), "error", cause)
	}
	b.emit(HealthChanged, cause)
}
