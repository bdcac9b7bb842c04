package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// An edit is what the editor sends. Only publish stores anything; the other
// requests work on the text, and hand it back.
type edit struct {
	documentText        // the user's text, and the revision that it started from
	Original     string `json:"original"` // that revision's text, for review to explain a conflict

	Kind     core.Kind       `json:"kind"`     // of the rule to add
	Rule     json.RawMessage `json:"rule"`     // to add, as a document spells it
	Sentence string          `json:"sentence"` // of the shadow rule to enforce
	Force    bool            `json:"force"`    // publish despite the risks that review listed

	author string
}

// A problem is an error or a warning at one place in the text.
type problem struct {
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
	Warning bool   `json:"warning,omitempty"`
}

// withoutPlace returns a problem's message without the line and column that begin it.
func withoutPlace(p converter.Problem) string {
	_, message, _ := strings.Cut(p.String(), ": ")
	return message
}

type checked struct {
	Rules    int       `json:"rules"`
	Problems []problem `json:"problems"`
}

// check validates the text as it is typed, without asking the store.
func (c *Console) check(_ *http.Request, e edit) (checked, error) {
	d, err := c.document(e.Source)
	if err != nil {
		return checked{}, err
	}
	result := checked{Problems: []problem{}}
	report := func(p converter.Problem, warning bool) {
		result.Problems = append(result.Problems, problem{p.Line, p.Column, withoutPlace(p), warning})
	}
	rules, err := d.decode([]byte(e.Text), converter.WithWarnings(func(p converter.Problem) { report(p, true) }))
	if refusal, ok := errors.AsType[*converter.Error](err); ok {
		for _, p := range refusal.Faults {
			report(p, false)
		}
		return result, nil
	}
	result.Rules = rules.Len()
	return result, err
}

// addRule returns the text with one more rule. Comments and layout stay.
func (c *Console) addRule(_ *http.Request, e edit) (documentText, error) {
	d, err := c.document(e.Source)
	if err != nil {
		return documentText{}, err
	}
	if kind := d.source.Kind(); kind != "" && kind != e.Kind {
		return documentText{}, failure(http.StatusUnprocessableEntity, "This document holds only %s rules.", kind)
	}
	rules, err := d.decode([]byte(e.Text))
	if err != nil {
		return documentText{}, failure(http.StatusUnprocessableEntity, "Fix the errors in the text first.")
	}
	added, err := converter.Decode(e.Rule, converter.WithKind(e.Kind))
	if refusal, ok := errors.AsType[*converter.Error](err); ok {
		p := refusal.Faults[0]
		p.Rule = 0 // the user filled in a form, and saw no list
		return documentText{}, failure(http.StatusUnprocessableEntity, "%s", withoutPlace(p))
	} else if err != nil {
		return documentText{}, failure(http.StatusBadRequest, "%v", err)
	}
	for rule := range added.All() {
		rules.Add(rule)
	}
	return d.patch(e.documentText, rules)
}

// enforce finds the stored document that has a shadow rule, and returns its text
// with that rule enforced.
func (c *Console) enforce(r *http.Request, e edit) (documentText, error) {
	notFound := failure(http.StatusNotFound, "None of this console's documents has that shadow rule now.")
	for _, d := range c.documents {
		stored, err := d.read(r.Context())
		if err != nil {
			notFound = err // the rule may be in this one
			continue
		}
		rules, _ := d.decode(stored.Data) // a bad document has no rules to find
		if rules, found := enforceShadow(rules, e.Sentence); found {
			text, err := d.textOf(stored)
			if err != nil {
				return documentText{}, err
			}
			return d.patch(text, rules)
		}
	}
	return documentText{}, notFound
}

// enforceShadow returns the rules with each shadow rule that reads as the sentence enforced.
func enforceShadow(rules core.Rules, sentence string) (changed core.Rules, found bool) {
	for rule := range rules.All() {
		if rule.String() == sentence {
			// Every kind that can be a shadow has a field Mode, so none needs naming here.
			copied := reflect.New(reflect.TypeOf(rule)).Elem()
			copied.Set(reflect.ValueOf(rule))
			if mode := copied.FieldByName("Mode"); mode.Equal(reflect.ValueOf(core.Shadow)) {
				mode.Set(reflect.ValueOf(core.Enforce))
				rule, found = copied.Interface().(core.Rule), true
			}
		}
		changed.Add(rule)
	}
	return changed, found
}

func (d *document) patch(t documentText, rules core.Rules) (documentText, error) {
	patched, err := converter.Patch([]byte(t.Text), rules, converter.WithKind(d.source.Kind()))
	t.Text = string(patched)
	return t, err
}

// A review is what publishing would do.
type review struct {
	Changes   changes  `json:"changes"`
	Identical bool     `json:"identical,omitempty"`
	Risks     []string `json:"risks,omitempty"` // each needs Force
	Note      string   `json:"note,omitempty"`  // a safeguard that could not be applied
	// StoredError says why the stored document is refused. It then counts as no rules.
	StoredError string `json:"storedError,omitempty"`
	// Conflict is set, and nothing else, if the store has left the edit's revision.
	Conflict *conflict `json:"conflict,omitempty"`
}

// A conflict is what somebody else has published since an edit began.
type conflict struct {
	documentText
	Changes changes `json:"changes"`
}

func (c *Console) propose(ctx context.Context, e edit) (*document, datasource.Proposal, error) {
	d, err := c.document(e.Source)
	if err != nil {
		return nil, datasource.Proposal{}, err
	}
	if e.Revision == "" { // with none, Publish would replace any revision
		return nil, datasource.Proposal{}, failure(http.StatusBadRequest, "An edit needs the revision that it started from.")
	}
	p, err := d.source.Propose(ctx, []byte(e.Text), "")
	return d, p, err
}

func (c *Console) review(r *http.Request, e edit) (review, error) {
	d, p, err := c.propose(r.Context(), e)
	if err != nil {
		return review{}, err
	}
	switch err := p.Check(&datasource.PublishOptions{IfRevision: e.Revision, Force: true}); {
	case errors.Is(err, datasource.ErrConflict):
		theirs, err := d.textOf(p.Stored)
		before, _ := d.decode([]byte(e.Original))
		after, _ := d.decode(p.Stored.Data)
		return review{Conflict: &conflict{theirs, describe(converter.Diff(before, after))}}, err
	case err != nil:
		return review{}, err
	}
	result := review{Changes: describe(p.Changes), Identical: p.Identical, Note: p.Note}
	for _, risk := range p.Risks {
		result.Risks = append(result.Risks, risk.Error())
	}
	if p.StoredError != nil {
		result.StoredError = p.StoredError.Error()
	}
	return result, nil
}

type published struct {
	Revision string `json:"revision,omitempty"` // none if the store did not tell
	Digest   string `json:"digest"`
}

func (c *Console) publish(r *http.Request, e edit) (published, error) {
	ctx := context.WithoutCancel(r.Context()) // a closed tab must not leave the outcome unknown
	d, p, err := c.propose(ctx, e)
	if err != nil {
		return published{}, err
	}
	log := c.log.With("author", e.author, "peer", r.RemoteAddr, "source", d.source.Name(), "replaces", e.Revision)
	revision, err := d.source.Publish(ctx, p, &datasource.PublishOptions{IfRevision: e.Revision, Force: e.Force, Author: e.author})
	if err != nil {
		log.Warn("publishing failed", "error", err)
		return published{}, err
	}
	stored := datasource.Document{Data: p.Data, Revision: revision}
	if !p.Identical {
		log.Info("published", "revision", revision, "forced", len(p.Risks) > 0, "changes", len(p.Changes), "first", firstChanges(p.Changes))
		if revision != "" {
			d.note(datasource.Version{Document: stored, Author: e.author, Time: time.Now()})
		}
	}
	return published{revision, stored.Digest()}, nil
}
