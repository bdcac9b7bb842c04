package datasource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/pause"
)

// editRetryLimit is how long an edit goes on retrying after conflicts.
const editRetryLimit = time.Minute

// Edit reads the rules, lets change alter them, checks them and writes them back.
// It changes only the text that it must, so comments, layout and unknown keys stay.
// An absent document is no rules. It returns the revision as [Source.Write] does.
//
// If someone else writes meanwhile Edit starts over, for up to a minute, so
// change may be called several times. Nothing is written if change fails or
// alters nothing, or if the stored document is bad.
func (s *Source) Edit(ctx context.Context, change func(*core.Rules) error, opts ...WriteOption) (revision string, err error) {
	e := edit{source: s, kind: s.kind, change: change, ifAbsent: func() core.Rules { return core.Rules{} }}
	return e.run(ctx, opts)
}

// Edit is [Source.Edit] with the binding's kind. If the document is missing
// while its rules are still in force, as after a store was rebuilt empty, the
// edit starts from those rules, and stores them even if it alters nothing. It
// takes effect as any other write does, shortly after Edit returns.
func (b *Binding) Edit(ctx context.Context, change func(*core.Rules) error, opts ...WriteOption) (revision string, err error) {
	if !b.Writable() {
		return "", b.source.named(cmp.Or(b.source.whyReadOnly(), ErrReadOnly))
	}
	e := edit{source: b.source, kind: b.options.kind, change: change, ifAbsent: b.Rules}
	return e.run(ctx, opts)
}

type edit struct {
	source   *Source
	kind     core.Kind
	change   func(*core.Rules) error
	ifAbsent func() core.Rules
	options  writeOptions
}

func (e *edit) run(ctx context.Context, opts []WriteOption) (string, error) {
	e.options = collectWriteOptions(opts)
	retry := &backoff.ExponentialBackOff{
		InitialInterval:     10 * time.Millisecond,
		RandomizationFactor: 1,
		Multiplier:          2,
		MaxInterval:         time.Second,
	}
	for until := time.Now().Add(editRetryLimit); ; {
		stored, err := e.source.Read(ctx)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return "", err
		}
		data, err := e.rewrite(stored)
		if err != nil {
			return "", e.source.named(err)
		}
		if data == nil {
			return stored.Revision, nil
		}
		revision, err := e.source.write(ctx, data, stored.Revision, e.options.WriteOptions)
		if !errors.Is(err, ErrConflict) || time.Now().After(until) || !pause.For(ctx, retry.NextBackOff()) {
			return revision, err
		}
	}
}

// rewrite returns the document that is to replace stored, or nil if it may stay.
func (e *edit) rewrite(stored Document) (data []byte, err error) {
	old := stored.Data
	if stored.Revision == Absent {
		// Encode the rules and decode them again, so that change works on a deep copy.
		if old, err = converter.Patch([]byte("[]\n"), e.ifAbsent()); err != nil {
			return nil, err
		}
	}
	rules, err := converter.Decode(old, converter.WithKind(e.kind), converter.WithSource(e.source.Name()))
	if err != nil {
		return nil, err
	}
	if err := e.change(&rules); err != nil {
		return nil, err
	}
	if data, err = converter.Patch(old, rules, converter.WithKind(e.kind)); err != nil {
		return nil, err
	}
	// Rules that the store lost are put back even so. But "[]" in place of a
	// missing document would clear them on each instance that still has them.
	if stored.Revision == Absent && rules.Len() == 0 && e.ifAbsent().Len() == 0 || bytes.Equal(data, stored.Data) {
		return nil, nil
	}
	// This also reads the new text as a binding will, kind and all.
	p := Proposal{Data: data, Rules: rules, Stored: stored}
	if p.JavaMisreads, err = converter.CheckJava(data, converter.WithKind(e.kind)); err != nil {
		return nil, err
	}
	p.compare(e.source.Name(), e.kind)
	for _, risk := range p.Risks {
		if errors.Is(risk, ErrBreaksJava) && !e.options.ignoreJava {
			return nil, risk
		}
	}
	return data, nil
}
