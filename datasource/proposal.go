package datasource

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// A Proposal says what writing a document would change. To carry it out, pass
// Stored.Revision to [Source.Write].
type Proposal struct {
	Stored      Document // at revision [Absent] if there is none
	StoredFault error    // why Stored is refused; it then counts as no rules
	Identical   bool     // the bytes are the same
	Changes     []converter.Change

	// JavaMisreads lists what Java Sentinel would misread in the new document.
	// BreaksJava says that there is some, and none known in the stored one.
	JavaMisreads []converter.Problem
	BreaksJava   bool
}

// Propose checks data and compares it with the stored document, writing nothing.
// Both are read as the given kind or, for "", the source's, unless the stored one
// is plainly of another. The options apply to data.
func (s *Source) Propose(ctx context.Context, data []byte, kind core.Kind, opts ...converter.Option) (Proposal, error) {
	if kind == "" {
		kind = s.kind
	}
	rules, err := converter.Decode(data, append([]converter.Option{converter.WithKind(kind)}, opts...)...)
	if err != nil {
		return Proposal{}, err
	}
	stored, err := s.Read(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return Proposal{}, err
	}
	return s.compare(stored, data, rules, kind)
}

// compare returns the proposal to replace stored with data, which holds rules.
func (s *Source) compare(stored Document, data []byte, rules core.Rules, kind core.Kind) (p Proposal, err error) {
	p = Proposal{Stored: stored, Identical: bytes.Equal(stored.Data, data)}
	if p.JavaMisreads, err = converter.CheckJava(data, converter.WithKind(kind)); err != nil {
		return Proposal{}, err
	}
	var before core.Rules
	if stored.Revision != Absent {
		before, p.StoredFault = converter.Decode(stored.Data, converter.WithKind(kind), converter.WithSource(s.Name()))
	}
	if p.StoredFault != nil && kind != "" {
		// Sound rules of another kind are no bad document to write over: the key may be the wrong one.
		if other, err := converter.Decode(stored.Data); err == nil {
			before, kind, p.StoredFault = other, "", nil
		}
	}
	p.Changes = converter.Diff(before, rules)
	if stored.Revision == Absent || p.StoredFault != nil {
		// Java reads some documents that Sluice refuses, such as a regex with a look-ahead.
		p.BreaksJava = p.StoredFault != nil && len(p.JavaMisreads) > 0
		return p, nil
	}
	if misread, err := converter.CheckJava(stored.Data, converter.WithKind(kind)); err != nil || len(misread) > 0 {
		return p, err
	}
	// A Java service is told the kind of each document, and reads it so whatever it holds.
	if was, now := firstKind(before), firstKind(rules); was != now && was != "" && now != "" && len(p.JavaMisreads) == 0 {
		p.JavaMisreads = []converter.Problem{{
			Line: 1, Column: 1,
			Message: fmt.Sprintf("these are %s rules, and Java would go on reading them as %s rules", now, was),
			Mend:    "keep each kind in a document of its own, or give the kind if both are the same",
		}}
	}
	p.BreaksJava = len(p.JavaMisreads) > 0
	return p, nil
}

func firstKind(rules core.Rules) core.Kind {
	for rule := range rules.All() {
		return rule.Kind()
	}
	return ""
}
