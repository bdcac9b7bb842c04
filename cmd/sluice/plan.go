package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// A plan is what a push would do: one step for each document that it is given.
type plan struct {
	steps []step
	// several says that the SOURCE has {kind}, so that the output names each document.
	several bool
	// withoutFile are the stored documents, with rules, of the kinds that a directory lacks.
	withoutFile []input
}

// A step replaces one document.
type step struct {
	target *datasource.Source
	from   string // the name of the new text
	datasource.Proposal
}

// newPlan checks the documents that arg names, and compares them with src's.
func newPlan(cmd *cobra.Command, src *datasource.Source, arg string, kind kindFlag) (plan, error) {
	if len(src.Split()) > 1 {
		return planEachKind(cmd, src, arg, kind)
	}
	if isDirectory(arg) || hasKindPlaceholder(arg) {
		return plan{}, usageError{errors.New("for several documents SOURCE needs {kind}, as in etcd://HOST/orders/{kind}")}
	}
	kind.Kind = cmp.Or(kind.Kind, src.Kind()) // the rules must suit those who read src
	if src.Kind() != "" && src.Kind() != kind.Kind {
		return plan{}, usageError{fmt.Errorf("--kind is %s, but SOURCE says kind=%s", kind.Kind, src.Kind())}
	}
	in, err := readInput(cmd, arg, kind)
	if err != nil {
		return plan{}, err
	}
	only, err := newStep(cmd, src, in)
	return plan{steps: []step{only}}, err
}

func newStep(cmd *cobra.Command, target *datasource.Source, in input) (step, error) {
	proposal, err := target.Propose(cmd.Context(), in.Data, in.kind, converter.WithSource(in.name))
	for _, warning := range proposal.Warnings {
		notef(cmd, "warning: %s", warning)
	}
	return step{target, in.name, proposal}, err
}

// planEachKind plans for a source with {kind}; given a kind, for that one alone.
// It reports the errors in all the documents at once.
func planEachKind(cmd *cobra.Command, src *datasource.Source, arg string, only kindFlag) (plan, error) {
	inputs, err := readInputs(cmd, arg, only)
	if err != nil {
		return plan{}, err
	}
	byKind, err := indexByKind(inputs)
	if err != nil {
		return plan{}, err
	}
	p := plan{several: true}
	var invalid error
	for _, target := range src.Split() {
		switch in, given := byKind[target.Kind()]; {
		case only.Kind != "" && only.Kind != target.Kind():
		case given:
			next, err := newStep(cmd, target, in)
			if _, inRules := errors.AsType[*converter.Error](err); err != nil && !inRules {
				return plan{}, err
			}
			p.steps, invalid = append(p.steps, next), errors.Join(invalid, err)
		case only.Kind != "":
			return plan{}, fmt.Errorf("%s holds no %s rules", arg, only.Kind)
		case isDirectory(arg) || hasKindPlaceholder(arg):
			stored, err := readSource(cmd, target, "")
			if err != nil && !errors.Is(err, datasource.ErrNotFound) {
				return plan{}, err
			}
			if rules, _ := converter.Decode(stored.Data, stored.options()...); rules.Len() > 0 {
				p.withoutFile = append(p.withoutFile, stored)
			}
		}
	}
	return p, invalid
}

func indexByKind(inputs []input) (map[core.Kind]input, error) {
	byKind := map[core.Kind]input{}
	for _, in := range inputs {
		if in.kind = cmp.Or(in.kind, kindInFileName(in.name)); in.kind == "" {
			return nil, fmt.Errorf("%s: its name does not tell its kind; name it like flow.json or orders-degrade-rules.yaml", in.name)
		}
		if other, taken := byKind[in.kind]; taken {
			return nil, fmt.Errorf("%s and %s both hold %s rules, and the store has one document for each kind", other.name, in.name, in.kind)
		}
		byKind[in.kind] = in
	}
	return byKind, nil
}

// show prints the changes on standard output, and all else on standard error.
func (p plan) show(cmd *cobra.Command) {
	for _, s := range p.steps {
		about := ""
		if p.several {
			about = s.target.Name() + ": "
		}
		switch {
		case s.Stored.Revision == datasource.Absent:
			notef(cmd, "%s does not exist yet.", s.target)
		case s.StoredError != nil:
			notef(cmd, "The stored document is bad, so it counts as no rules:\n%v", s.StoredError)
		case s.Identical:
			notef(cmd, "%sNo difference from revision %s.", about, s.Stored.Revision)
		case len(s.Changes) == 0:
			notef(cmd, "%sThe rules are those of revision %s; only the text differs.", about, s.Stored.Revision)
		}
		for _, change := range s.Changes {
			fmt.Fprintln(cmd.OutOrStdout(), change)
		}
	}
	for _, stored := range p.withoutFile {
		notef(cmd, "%s has no file, so its rules stay. To clear them, push a %s.json that holds [].", stored.name, stored.kind)
	}
}

// rulesDiffer reports whether the store holds other rules than the files.
func (p plan) rulesDiffer() bool {
	for _, s := range p.steps {
		if len(s.Changes) > 0 || s.StoredError != nil {
			return true
		}
	}
	return len(p.withoutFile) > 0
}
