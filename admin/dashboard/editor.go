package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

var errStaleList = errors.New("the Dashboard's list is out of date, and saving it could lose rules; reload the page and edit again")

// A kindEditor takes the Dashboard's edits of one kind of rule.
//
// The Dashboard posts its whole list from memory, without the fields that it
// does not know and with flowIds of its own. So a posted list is never stored.
// It is compared with the list that the Dashboard was given, and only the
// difference is applied, to the document that the store holds now.
type kindEditor[R core.Rule] struct {
	kind[R]

	mu     sync.Mutex
	listed []listed[R] // what the Dashboard has in memory
	asked  bool        // it has been given a list, or has saved one
}

func editorOf[R core.Rule](k kind[R]) editor { return &kindEditor[R]{kind: k} }

// listed is a rule that the Dashboard was given.
type listed[R core.Rule] struct {
	stored    R
	shown     R      // as the Dashboard would post it unedited
	elsewhere string // a source that publishes it, other than the one for edits
}

// An edit changes one rule. Without old it adds one, and without posted it deletes one.
type edit[R core.Rule] struct {
	old    *listed[R]
	posted *R
}

func (e *kindEditor[R]) list(engine *core.Engine, source *datasource.Binding) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.asked = true
	return e.listLocked(engine, source)
}

func (e *kindEditor[R]) listLocked(engine *core.Engine, source *datasource.Binding) ([]byte, error) {
	texts := []json.RawMessage{}
	e.listed = nil
	add := func(rule R, elsewhere string) {
		// A rule made in code may have no JSON form, as with a warm-up of 1.5 s.
		if text, shown, err := e.show(rule); err == nil {
			texts, e.listed = append(texts, text), append(e.listed, listed[R]{rule, shown, elsewhere})
		}
	}
	var own string
	if source != nil {
		own = source.Status().Source
		all := source.Rules()
		for _, rule := range *e.in(&all) {
			add(rule, "")
		}
	}
	for _, status := range engine.Rules() {
		other := slices.IndexFunc(status.Sources, func(name string) bool { return name != own })
		if rule, ok := status.Rule.(R); ok && other >= 0 {
			add(rule, status.Sources[other])
		}
	}
	return json.Marshal(texts)
}

func (e *kindEditor[R]) save(ctx context.Context, engine *core.Engine, source *datasource.Binding, data []byte) ([]string, error) {
	posted, err := e.decode(data)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.asked { // the Dashboard's list, if any, is from before this process started
		if _, err := e.listLocked(engine, source); err != nil {
			return nil, err
		}
	}
	kept, edits := e.compareLocked(posted)
	switch alone := len(posted) == 1 && len(kept) == 0; {
	case !e.asked && alone && len(edits) == 1 && edits[0].old != nil:
		return nil, errStaleList // an edit of the only rule, or a second one beside it
	case alone && (len(edits) > 1 || !e.asked):
		// A rule added from the resource tree comes alone if the Dashboard has not
		// listed the others, or has since listed another machine and forgotten them.
		edits = []edit[R]{{posted: &posted[0]}}
	case !e.asked && len(edits) > 1:
		return nil, errStaleList // only one is the user's; the rest would undo what others published
	}
	if err := e.checkLocked(edits); err != nil || len(edits) == 0 {
		return nil, err
	}

	var written []listed[R]
	var changes []string
	revision, err := source.Edit(ctx, func(all *core.Rules) (err error) {
		before := *all
		*e.in(all), written, err = e.apply(*e.in(all), edits)
		changes = nil
		for _, change := range converter.Diff(before, *all) {
			changes = append(changes, change.String())
		}
		return err
	}, datasource.WithAuthor("Sentinel Dashboard"))
	if err != nil {
		return nil, err
	}
	e.listed, e.asked = slices.Concat(kept, written), true
	awaitApplied(ctx, source, revision)
	return changes, nil
}

// compareLocked returns the listed rules that were posted as they were shown,
// and the edits that account for the rest.
func (e *kindEditor[R]) compareLocked(posted []R) (kept []listed[R], edits []edit[R]) {
	unclaimed := make(map[string][]*listed[R])
	for i, l := range e.listed {
		unclaimed[e.subject(l.shown)] = append(unclaimed[e.subject(l.shown)], &e.listed[i])
	}
	claim := func(subject string, suits func(*listed[R]) bool) *listed[R] {
		at := slices.IndexFunc(unclaimed[subject], suits)
		if at < 0 {
			return nil
		}
		l := unclaimed[subject][at]
		unclaimed[subject] = slices.Delete(unclaimed[subject], at, at+1)
		return l
	}

	for i, rule := range posted {
		if l := claim(e.subject(rule), func(l *listed[R]) bool { return reflect.DeepEqual(l.shown, rule) }); l != nil {
			kept = append(kept, *l)
		} else {
			edits = append(edits, edit[R]{posted: &posted[i]})
		}
	}
	for i := range edits {
		edits[i].old = claim(e.subject(*edits[i].posted), func(*listed[R]) bool { return true })
	}
	for _, deleted := range unclaimed {
		for _, l := range deleted {
			edits = append(edits, edit[R]{old: l})
		}
	}
	return kept, edits
}

// checkLocked refuses edits that may not be what their author meant.
func (e *kindEditor[R]) checkLocked(edits []edit[R]) error {
	// Each of the Dashboard's buttons changes one rule, so no other can be missing.
	if len(edits) > 1 && slices.ContainsFunc(edits, func(d edit[R]) bool { return d.posted == nil }) {
		return errStaleList
	}
	for _, d := range edits {
		if d.old == nil {
			continue
		}
		for _, l := range e.listed {
			switch {
			case e.subject(l.shown) != e.subject(d.old.shown) || !reflect.DeepEqual(l.shown, d.old.shown):
			case l.elsewhere != "":
				return fmt.Errorf("this rule is published in %s, which the Dashboard does not write to: %s", l.elsewhere, l.stored)
			case !e.same(l.stored, d.old.stored):
				return fmt.Errorf("two rules differ only in fields that the Dashboard does not show; edit them in the config center: %s", l.stored)
			}
		}
	}
	return nil
}

// same reports whether two stored rules are alike in all but unknown fields.
func (e *kindEditor[R]) same(a, b R) bool {
	return e.subject(a) == e.subject(b) && reflect.DeepEqual(withoutExtra(a), withoutExtra(b))
}

// apply returns a copy of a document's rules with the edits made, and the rules
// that were added or changed.
func (e *kindEditor[R]) apply(stored []R, edits []edit[R]) (rules []R, written []listed[R], err error) {
	rules = slices.Clone(stored)
	for _, d := range edits {
		var before R
		at := len(rules)
		if d.old != nil {
			if at = slices.IndexFunc(rules, func(r R) bool { return e.same(r, d.old.stored) }); at < 0 {
				return nil, nil, fmt.Errorf("someone has changed this rule since it was listed; reload the page and edit again: %s", d.old.stored)
			}
			before = rules[at]
		}
		switch {
		case d.posted == nil:
			rules = slices.Delete(rules, at, at+1)
			continue
		case d.old == nil:
			rules = append(rules, *d.posted)
		default:
			copyChanges(reflect.ValueOf(&rules[at]).Elem(), reflect.ValueOf(d.old.shown), reflect.ValueOf(*d.posted))
		}
		if e.finish != nil {
			e.finish(&rules[at], before)
		}
		written = append(written, listed[R]{stored: rules[at], shown: *d.posted})
	}
	return rules, written, nil
}

// copyChanges sets each field of rule in which posted differs from shown. The
// rest stay, whether or not the Dashboard knows them.
func copyChanges(rule, shown, posted reflect.Value) {
	for i := range rule.NumField() {
		if field := rule.Field(i); field.Kind() == reflect.Struct {
			copyChanges(field, shown.Field(i), posted.Field(i))
		} else if !reflect.DeepEqual(shown.Field(i).Interface(), posted.Field(i).Interface()) {
			field.Set(posted.Field(i))
		}
	}
}
