package datasource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// editPatience is how long an edit goes on retrying after conflicts.
const editPatience = time.Minute

// Edit reads the rules, lets change alter them, checks them and writes them back
// as Java Sentinel's JSON. Unknown fields survive; comments and layout do not.
// An absent document is no rules. It returns the revision as [Source.Write] does.
//
// If someone else writes meanwhile Edit starts over, for up to a minute, so
// change may be called several times. Nothing is written if change fails or
// alters nothing, if the stored document is bad, or if a document that Java
// reads correctly would become one that it misreads.
func (s *Source) Edit(ctx context.Context, change func(*core.Rules) error) (revision string, err error) {
	return s.edit(ctx, s.kind, nil, change)
}

// Edit is [Source.Edit] with the binding's kind. If the document is missing
// while its rules are still in force, as after a store was rebuilt empty, the
// edit starts from those rules. It takes effect as any other write does, shortly
// after Edit returns.
func (b *Binding) Edit(ctx context.Context, change func(*core.Rules) error) (revision string, err error) {
	if !b.Writable() {
		return "", b.source.named(ErrReadOnly)
	}
	return b.source.edit(ctx, b.options.kind, b.Rules, change)
}

func (s *Source) edit(ctx context.Context, kind core.Kind, ifAbsent func() core.Rules, change func(*core.Rules) error) (string, error) {
	reading := []converter.Option{converter.WithKind(kind), converter.WithSource(s.Name())}
	retry := &backoff.ExponentialBackOff{
		InitialInterval:     10 * time.Millisecond,
		RandomizationFactor: 1,
		Multiplier:          2,
		MaxInterval:         time.Second,
	}
	for until := time.Now().Add(editPatience); ; {
		doc, err := s.Read(ctx)
		if errors.Is(err, ErrNotFound) {
			doc.Data, err = []byte("[]"), nil
			if ifAbsent != nil {
				doc.Data, err = converter.Encode(ifAbsent())
			}
		}
		if err != nil {
			return "", err
		}
		data, changed, err := rewrite(doc.Data, change, reading)
		if err != nil {
			return "", s.named(err)
		}
		if !changed && doc.Revision != Absent {
			return doc.Revision, nil
		}
		revision, err := s.Write(ctx, data, doc.Revision)
		if !errors.Is(err, ErrConflict) || time.Now().After(until) || !pause(ctx, retry.NextBackOff()) {
			return revision, err
		}
	}
}

// rewrite applies change to the rules in old.
func rewrite(old []byte, change func(*core.Rules) error, reading []converter.Option) (data []byte, changed bool, err error) {
	rules, err := converter.Decode(old, reading...)
	if err != nil {
		return nil, false, err
	}
	before, err := converter.Encode(rules)
	if err != nil {
		return nil, false, err
	}
	if err := change(&rules); err != nil {
		return nil, false, err
	}
	if data, err = converter.Encode(rules); err != nil {
		return nil, false, err
	}
	if bytes.Equal(data, before) {
		return data, false, nil
	}
	return data, true, checkReplacement(old, data, reading)
}

// checkReplacement refuses new data that is bad, or that Java would misread
// when it reads the old correctly. A document without rules says nothing of its readers.
func checkReplacement(old, data []byte, reading []converter.Option) error {
	misread, err := converter.CheckJava(data, reading...)
	if err != nil || len(misread) == 0 {
		return err
	}
	if before, err := converter.CheckJava(old, reading...); err != nil || len(before) > 0 {
		return nil // Java could not read the old one either
	}
	if rules, _ := converter.Decode(old, reading...); rules.Len() == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrJavaMisreads, misread[0].Message)
}

// ErrJavaMisreads refuses an edit that would break Java services that read the same document.
var ErrJavaMisreads = errors.New("the stored document suits Java Sentinel, and the new one would not")
