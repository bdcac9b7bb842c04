package converter

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// Authority rules.
var authorityFormat = newFormat(kindOf[core.AuthorityRule]{
	shapes: []*shape{newShape(core.AuthorityRule{}, resource, regex,
		declare(limitApp.name, "LimitApp", text{}, required, "callers' names, joined by commas"),
		declare("strategy", "Deny", numbered(choice(false, "allow only these"), choice(true, "deny these")), 0, "what the list means"),
		mode,
	).then(finishAuthority)},
	claims: (*decoder).listsCallers,
	review: (*decoder).reviewAuthority, compareJava: (*decoder).compareAuthority, javaHasID: true,
})

// limitKeys are those that show a rule to be a limit, not a list of callers.
var limitKeys = []key{count.key, threshold.key, grade.key}

func finishAuthority(d *decoder, o *object) {
	for _, k := range limitKeys {
		if v := o.find(k); v != nil {
			d.errorAt(d.at(v), quote(d.name(v))+" belongs to a limit, but the kind is authority",
				"read the document as its own kind, such as flow, or remove the key")
			return
		}
	}
}

func (d *decoder) reviewAuthority(r *core.AuthorityRule) {
	d.reviewResource(r.Resource, r.Regex)
	if strings.ContainsAny(r.LimitApp, ";，、；") {
		d.warnField("LimitApp", "is split only at plain commas", `join the names with ","`)
	}
	if strings.Trim(r.LimitApp, ", ") == "" && !r.Deny {
		d.warnField("LimitApp", "names nobody, so every call is refused", "list the callers")
	}
	for name := range strings.SplitSeq(r.LimitApp, ",") {
		if name = strings.TrimSpace(name); name == core.AllCallers || name == core.OtherCallers || name == "*" {
			d.warnField("LimitApp", "has "+quote(name)+", which is only a caller's name here", "list the callers")
			return
		}
	}
}

// listsCallers reports whether a rule names callers and sets no limit.
func (d *decoder) listsCallers(item value) (named bool) {
	for m := range ruleKeys(item) {
		switch k := m[0].key; {
		case k == behavior.key || slices.Contains(limitKeys, k):
			return false
		case k == limitApp.key:
			callers := strings.TrimSpace(d.string(m))
			named = callers != "" && callers != core.AllCallers && callers != core.OtherCallers
		case k >= knownKeys && d.misspellsLimit(m):
			return false
		}
	}
	return named
}

func (d *decoder) compareAuthority(r *core.AuthorityRule) {
	if slices.ContainsFunc(strings.Split(r.LimitApp, ","), padded) {
		d.noteJavaField("LimitApp", "Java takes the spaces as part of the callers' names", "remove them")
	}
	first := earlierRule(d, d.rules.Authority, r.Resource)
	if first != nil && (first.LimitApp != r.LimitApp || first.Deny != r.Deny || first.Regex != r.Regex) {
		d.noteJavaField("Resource", "Java ignores all but the first authority rule of a resource", "join the rules into one")
	}
	if !r.Deny {
		d.noteDifference("LimitApp", "in Java an allow list also admits calls that name no caller")
	}
}
