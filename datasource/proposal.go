package datasource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/file"
)

// A Proposal says what publishing a document would change, and what the risks
// are. [Source.Publish] carries it out.
type Proposal struct {
	// Data is the text to store: JSON as it was given, without any byte order mark, and YAML
	// as Java's JSON, unless the source is a file named .yaml or .yml.
	Data  []byte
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

	Note string // tells of a check that the store did not allow; usually ""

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
	if p.Data = data; !s.isYAMLFile() || !converter.IsYAML(data) {
		if p.Data, err = converter.ToJSON(data, opts...); err != nil {
			return Proposal{}, err
		}
	}
	if p.JavaMisreads, err = converter.CheckJava(p.Data, opts...); err != nil {
		return Proposal{}, err
	}
	if converter.IsYAML(data) && !converter.IsYAML(p.Data) {
		for i := range p.JavaMisreads { // their positions are not those in the YAML
			p.JavaMisreads[i].Source = strings.TrimSpace(p.JavaMisreads[i].Source + " (as JSON)")
		}
	}
	if p.Stored, err = s.Read(ctx); err != nil && !errors.Is(err, ErrNotFound) {
		return Proposal{}, err
	}
	p.compare(s.Name(), kind)
	if p.Identical {
		return p, nil
	}
	if len(p.Warnings) > 0 { // an unknown key always gives one, so most documents need no further pass
		for _, key := range converter.NewUnknownKeys(p.Stored.Data, data, opts...) {
			p.Risks = append(p.Risks, fmt.Errorf("%w: %q, on line %d", ErrUnknownKey, key.Field, key.Line))
		}
	}
	prepared, err := s.prepareWrite(ctx, p.Data, p.Stored.Revision, driver.WriteOptions{})
	if errors.Is(err, ErrLosesMetadata) {
		p.Risks = append(p.Risks, err)
	} else {
		p.Note, p.refusal = prepared.Note, err
	}
	return p, nil
}

// isYAMLFile reports whether the source is a file whose name asks for YAML.
func (s *Source) isYAMLFile() bool {
	_, isFile := s.driver.(*file.Driver)
	extension := strings.ToLower(filepath.Ext(s.Name()))
	return isFile && (extension == ".yaml" || extension == ".yml")
}

// compare fills in what follows from the stored document, whose source has the given name.
func (p *Proposal) compare(name string, kind core.Kind) {
	p.Identical = bytes.Equal(p.Stored.Data, p.Data)
	var before core.Rules
	if p.Stored.Revision != Absent {
		before, p.StoredError = converter.Decode(p.Stored.Data, converter.WithKind(kind), converter.WithSource(name))
	}
	if p.StoredError != nil && kind != "" {
		// If the stored document holds valid rules of another kind, show them as removed. The
		// user may have given the wrong key.
		if other, err := converter.Decode(p.Stored.Data); err == nil {
			before, kind, p.StoredError = other, "", nil
		}
	}
	p.Changes = converter.Diff(before, p.Rules)
	if p.Stored.Revision != Absent {
		p.checkJavaReaders(kind, firstKind(before))
	}
}

// checkJavaReaders adds a risk if Java would misread the new document in a way
// that it does not misread the stored one, which holds rules of the kind was.
func (p *Proposal) checkJavaReaders(kind, was core.Kind) {
	now := firstKind(p.Rules)
	kindChanges := was != now && was != "" && now != ""
	if len(p.JavaMisreads) == 0 && !kindChanges {
		return
	}
	// A document that Sluice refuses may still have Java readers. Java accepts a
	// look-ahead in a regex, for example.
	known, _ := converter.CheckJava(p.Stored.Data, converter.WithKind(kind))
	if slices.ContainsFunc(known, func(m converter.Problem) bool { return m.Field == "" }) {
		return // Java can't read the stored document at all, as with a bundle or another dialect
	}
	// A Java service is configured with each document's kind, and does not look at the content to tell it.
	if len(p.JavaMisreads) == 0 {
		p.JavaMisreads = []converter.Problem{{
			Line: 1, Column: 1,
			Message: fmt.Sprintf("these are %s rules, and Java would go on reading them as %s rules", now, was),
			Mend:    "keep each kind in a document of its own, or give the kind if both are the same",
		}}
	}
	for _, misread := range p.JavaMisreads {
		if !slices.ContainsFunc(known, func(m converter.Problem) bool { return m.Message == misread.Message }) {
			p.Risks = append(p.Risks, fmt.Errorf("%w: %s", ErrBreaksJava, misread.Message))
			return
		}
	}
}

func firstKind(rules core.Rules) core.Kind {
	for rule := range rules.All() {
		return rule.Kind()
	}
	return ""
}
