package converter

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/prose"
)

// maxProblems is how many errors, or warnings, one document reports.
const maxProblems = 100

// A Problem is an error or a warning at one place in a document.
type Problem struct {
	Source       string // as given to WithSource
	Line, Column int    // from 1; columns count characters

	Kind     core.Kind
	Rule     int    // the rule's place in its list, from 1; 0 for the whole document
	Resource string // or the API group's name
	Field    string // as the document spells it

	Message string // what is wrong
	Mend    string // how to fix it

	// UnknownKey marks the warning that Field means nothing to Sluice, and is ignored.
	UnknownKey bool

	offset int
}

// String returns the problem on one line, with the document's own text quoted.
func (p Problem) String() string {
	s := fmt.Sprintf("line %d, column %d: ", p.Line, p.Column)
	if p.Source != "" {
		s = fmt.Sprintf("%s:%d:%d: ", p.Source, p.Line, p.Column)
	}
	if p.Rule > 0 {
		s += strings.TrimSpace(fmt.Sprintf("%s rule %d", p.Kind, p.Rule))
		if p.Resource != "" {
			s += " (" + quote(p.Resource) + ")"
		}
		s += ": "
	}
	if p.Mend == "" {
		return s + p.Message
	}
	return s + p.Message + "; " + p.Mend
}

// An Error lists the errors for which a document was refused. After 100, a last
// entry says that there are more.
type Error struct{ Faults []Problem }

// Error returns one line for each error.
func (e *Error) Error() string {
	lines := make([]string, len(e.Faults))
	for i, problem := range e.Faults {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

type problems []Problem

func (ps problems) full() bool { return len(ps) > maxProblems }

// A place is where a problem lies.
type place struct {
	offset int32
	field  string
}

// at returns the place of a member or an element.
func (d *decoder) at(v value) place {
	if v[0].key == noKey {
		return place{offset: v[0].start}
	}
	return place{v[0].keyStart, d.name(v)}
}

// report adds a problem with the rule being read.
func (d *decoder) report(list *problems, at place, message, fix string) {
	if list.full() {
		return
	}
	p := Problem{Source: d.source, offset: int(at.offset)}
	if len(*list) == maxProblems {
		p.Message = fmt.Sprintf("there are more, but only %d are listed", maxProblems)
	} else {
		p.Kind, p.Rule, p.Resource = d.rule.kind, d.rule.number, d.resourceName()
		p.Field, p.Message, p.Mend = at.field, message, fix
	}
	*list = append(*list, p)
}

func (d *decoder) errorAt(at place, message, fix string) { d.report(&d.errors, at, message, fix) }

// badValue reports a member or an element whose value is not what it must be.
func (d *decoder) badValue(v value, want string) {
	at, subject := d.at(v), "an entry"
	if v[0].key != noKey {
		subject = quote(at.field)
	}
	d.errorAt(at, subject+" can't be "+d.show(v), "it must be "+want)
}

func (d *decoder) resourceName() string {
	for _, k := range []key{resource.key, apiName.key, envoyDomain.key} {
		if v := d.rule.find(k); d.rule.name == "" && d.isText(v) {
			d.rule.name = d.string(v)
		}
	}
	return d.rule.name
}

// located fills in lines and columns, in one pass over the text.
func (d *decoder) located(list problems) []Problem {
	if d.yaml != nil {
		for i := range list {
			p := &list[i]
			p.Line, p.Column = d.yaml.position(p.offset)
			p.offset = 0
		}
		return list
	}
	byOffset := make([]*Problem, len(list))
	for i := range list {
		byOffset[i] = &list[i]
	}
	slices.SortFunc(byOffset, func(a, b *Problem) int { return cmp.Compare(a.offset, b.offset) })
	line, column, from := 1, 1, 0
	for _, p := range byOffset {
		passed := d.original[from:p.offset]
		if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
			line += bytes.Count(passed, []byte("\n"))
			column, passed = 1, passed[last+1:]
		}
		column += utf8.RuneCount(passed)
		p.Line, p.Column, from, p.offset = line, column, p.offset, 0
	}
	return list
}

// show returns a value as a message mentions it.
func (d *decoder) show(v value) string {
	switch v.kind() {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return quote(d.string(v))
	default:
		return clip(string(d.raw(v)))
	}
}

// quote makes a document's text safe and short enough for a log or a terminal.
func quote(text string) string { return strconv.Quote(clip(text)) }

func clip(text string) string {
	kept, ellipsis := prose.Clip(text, 120)
	return kept + ellipsis
}
