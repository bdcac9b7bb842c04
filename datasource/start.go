package datasource

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// startWait is how long a start waits for the store when it has other rules to start with. A
// service then starts within three seconds, however the store has failed.
const startWait = 2 * time.Second

var errRequired = errors.New("a document is required, and the one in the last good copy was deleted")

// start puts the first rules in force, and leaves each document being followed.
func (b *Binding) start(ctx context.Context) error {
	documents, hasCopy := b.Split(), false
	for _, d := range documents {
		if err := owners.claim(d); err != nil {
			return d.source.named(err)
		}
		d.copy = openLastGood(d.source.Name(), d.options, d.log)
		hasCopy = hasCopy || d.copy.exists()
	}

	readCtx := ctx
	if hasCopy || b.options.baseline != nil || b.options.optional {
		var cancel context.CancelFunc
		readCtx, cancel = context.WithTimeoutCause(ctx, startWait, errSlowStore)
		defer cancel()
	}
	var reading sync.WaitGroup
	for _, d := range documents {
		reading.Go(func() { d.readFirst(readCtx) })
	}
	reading.Wait()
	if b.source.life.Err() != nil {
		return b.source.named(ErrClosed)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return b.source.named(ctx.Err())
	}

	for _, d := range documents {
		d.fallBack(hasCopy)
		d.keepCopy()
	}
	if err := b.Ready(); err != nil {
		if !b.options.optional {
			return err
		}
		b.log.Warn("starting without this source's rules", "error", err)
	} else if b.parts != nil {
		b.reportParts()
	}
	for _, d := range documents {
		d.running.Go(func() {
			d.follow(d.source.life)
			d.stopped()
		})
	}
	return nil
}

// readFirst starts the watch, and then reads the document.
func (b *Binding) readFirst(ctx context.Context) {
	b.running.Go(func() { b.watch.keep(b.source.life, b.source.driver, b.watchEnded) })
	b.watch.awaitFirst(ctx)
	b.suspect, b.suspectUntil = b.copy.file.Rejected, time.Now().Add(suspectWait)
	b.refresh(ctx)
}

// fallBack finds rules for a document that the first read did not put in force.
// sourceHasCopy says that an earlier run saved this document, or another kind's.
func (b *Binding) fallBack(sourceHasCopy bool) {
	switch {
	case b.readError == nil:
	case b.copy.exists() && b.startOnCopy():
	case errors.Is(b.readError, errSuspect) && b.applySuspect():
	case sourceHasCopy && !b.copy.exists() && !b.copy.unreadable:
		// That run saved every document that it found, so this kind had none.
		_ = b.enforce(Document{}, core.Rules{}, fromCopy)
	case b.options.required && b.status.Health == Missing:
		// The key may be mistyped, which the baseline would hide.
	case b.options.baseline != nil && !b.baselineReplaced():
		b.startOnBaseline()
	}
}

func (b *Binding) startOnCopy() bool {
	doc := b.copy.document()
	var rules core.Rules
	var err error
	if doc.Revision != Absent {
		rules, err = b.convert(doc.Data)
	}
	if err == nil {
		err = b.enforce(doc, rules, fromCopy)
	}
	if err != nil {
		b.log.Warn("the last good copy is refused", "file", b.copy.path, "error", err)
		return false
	}
	if b.status.FromCopy {
		b.log.Warn("running on the last good copy", "revision", doc.Revision, "rules", rules.Len(),
			"saved", b.copy.file.SavedAt, "file", b.copy.path, "because", b.readError)
		b.copy.checkWritable()
		b.emit(Applied, nil)
	}
	return true
}

// applySuspect tries the store's document at once, since the copy is no better.
func (b *Binding) applySuspect() bool {
	b.suspect = ""
	err := b.apply(b.seen, *b.rejected)
	if err != nil {
		b.setReadError(err)
	}
	return err == nil
}

func (b *Binding) startOnBaseline() {
	rules := *b.options.baseline
	if b.options.kind != "" {
		rules = rules.OfKind(b.options.kind)
	}
	if err := b.enforce(Document{}, rules, fromBaseline); err != nil {
		b.log.Error("the baseline rules are refused", "error", err)
	} else if rules.Len() > 0 {
		b.log.Warn("running on the baseline rules", "rules", rules.Len(), "because", b.readError)
		b.emit(Applied, nil)
	}
}

// Ready returns nil once the source has rules to run on, from the store, the last
// good copy or the baseline, and until then the reason. It can fail only after a
// start with [Optional]. A later outage does not make it fail again, since the
// rules stay in force.
func (b *Binding) Ready() error {
	if b.ready.Load() {
		return nil
	}
	var found bool
	var missing error // why the source as a whole is not ready, unless a document is found
	for _, d := range b.Split() {
		d.mu.Lock()
		status, err := d.status, d.readError
		d.mu.Unlock()
		switch {
		case status.Revision != Absent, status.FromBaseline:
			found = true
		case errors.Is(err, ErrNotFound):
			if b.options.required || status.Applied == 0 && errors.Is(err, fs.ErrNotExist) {
				missing = err
			}
		case status.Applied == 0:
			return d.source.named(err)
		case b.options.required: // the copy says that there was no document
			missing = errors.Join(err, errRequired)
		}
	}
	if !found && missing != nil {
		return b.source.named(missing)
	}
	b.ready.Store(true)
	return nil
}
