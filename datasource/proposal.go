package datasource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource/driver"
)

// A Proposal says what publishing a document would change, and what speaks
// against it. [Source.Publish] carries it out.
type Proposal struct {
	Data  []byte     // the text to store
	Rules core.Rules // its rules

	Stored      Document // at revision [Absent] if there is none
	StoredError error    // why Stored is refused; it then counts as no rules
	Identical   bool     // Data and Stored have the same bytes
	Changes     []converter.Change

	Warnings     []converter.Problem // about the new document
	JavaMisreads []converter.Problem // what Java Sentinel would misread in it

	// Risks are the reasons why publishing needs [PublishOptions.Force]. Each wraps
	// [ErrBreaksJava], [ErrUnknownKey] or [ErrLosesMetadata]. What is already wrong
	// with the stored document is no risk.
	Risks []error

	refusal error // why the store would not take Data, forced or not
}

// Propose checks data and compares it with the stored document, writing nothing.
// Both are read as the given kind or, for "", the source's, unless the stored one
// is plainly of another. The options apply to data. Bad rules are a [*converter.Error].
func (s *Source) Propose(ctx context.Context, data []byte, kind core.Kind, opts ...converter.Option) (p Proposal, err error) {
	kind = cmp.Or(kind, s.kind)
	opts = append([]converter.Option{converter.WithKind(kind)}, opts...)
	warn := converter.WithWarnings(func(w converter.Problem) { p.Warnings = append(p.Warnings, w) })
	if p.Rules, err = converter.Decode(data, append(opts, warn)...); err != nil {
		return Proposal{}, err
	}
	// An editor's byte order mark or UTF-16 is no part of the text, and Java reads neither.
	if p.Data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return Proposal{}, err
	}
	if p.JavaMisreads, err = converter.CheckJava(p.Data, opts...); err != nil {
		return Proposal{}, err
	}
	if p.Stored, err = s.Read(ctx); err != nil && !errors.Is(err, ErrNotFound) {
		return Proposal{}, err
	}
	p.compare(s.Name(), kind)
	if p.Identical {
		return p, nil
	}
	if err := s.checkWrite(ctx, p.Data); errors.Is(err, ErrLosesMetadata) {
		p.Risks = append(p.Risks, err)
	} else {
		p.refusal = err
	}
	return p, nil
}

// checkWrite returns the reason, if one is known in advance, why data can't be written.
func (s *Source) checkWrite(ctx context.Context, data []byte) error {
	if checker, ok := s.driver.(driver.WriteChecker); ok {
		return s.call(ctx, func(ctx context.Context) error { return checker.CheckWrite(ctx, data) })
	}
	return s.whyReadOnly()
}

// compare fills in what follows from the stored document, whose source has the given name.
func (p *Proposal) compare(name string, kind core.Kind) {
	p.Identical = bytes.Equal(p.Stored.Data, p.Data)
	var before core.Rules
	if p.Stored.Revision != Absent {
		before, p.StoredError = converter.Decode(p.Stored.Data, converter.WithKind(kind), converter.WithSource(name))
	}
	if p.StoredError != nil && kind != "" {
		// Good rules of another kind are not a bad document to write over: the key may be the wrong one.
		if other, err := converter.Decode(p.Stored.Data); err == nil {
			before, kind, p.StoredError = other, "", nil
		}
	}
	p.Changes = converter.Diff(before, p.Rules)
	if !p.javaMayReadStored(kind) {
		return
	}
	// A Java service is told the kind of each document, and reads it so whatever it holds.
	if was, now := firstKind(before), firstKind(p.Rules); was != now && was != "" && now != "" && len(p.JavaMisreads) == 0 {
		p.JavaMisreads = []converter.Problem{{
			Line: 1, Column: 1,
			Message: fmt.Sprintf("these are %s rules, and Java would go on reading them as %s rules", now, was),
			Mend:    "keep each kind in a document of its own, or give the kind if both are the same",
		}}
	}
	if len(p.JavaMisreads) > 0 {
		p.Risks = append(p.Risks, fmt.Errorf("%w: %s", ErrBreaksJava, p.JavaMisreads[0].Message))
	}
}

// javaMayReadStored reports whether Java services may depend on the stored document.
func (p *Proposal) javaMayReadStored(kind core.Kind) bool {
	if p.Stored.Revision == Absent {
		return false
	}
	// Java reads some documents that Sluice refuses, such as one with a look-ahead in a regex.
	misreads, err := converter.CheckJava(p.Stored.Data, converter.WithKind(kind))
	return err != nil || len(misreads) == 0
}

func firstKind(rules core.Rules) core.Kind {
	for rule := range rules.All() {
		return rule.Kind()
	}
	return ""
}
