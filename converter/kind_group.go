package converter

import (
	"strings"

	"github.com/sluice/sluice/core"
)

// API groups.
var (
	apiName    = declare("apiName", "Name", text{}, required|marker, "the group's name, which rules use as their resource")
	predicates = declare("predicateItems", "Paths", list{shape: pathPattern, skip: isNestedGroup}, required|marker, "the group's paths")

	pathPattern = relate(newShape(core.PathPattern{}, pattern.with(required),
		declare(matchStrategy.name, "Match", matches[:3], 0, matchStrategy.about)))

	apiGroupFormat = newFormat(kindOf[core.APIGroup]{
		shapes: []*shape{newShape(core.APIGroup{}, apiName, predicates, mode)},
		review: (*decoder).reviewGroup, compareJava: (*decoder).compareGroup,
	})
)

// isNestedGroup recognises {"items": [...]}, which Java never matches.
func isNestedGroup(item value) bool {
	return item.member(groupKey).is('[') && item.member(pattern.key) == nil
}

func (d *decoder) reviewGroup(r *core.APIGroup) {
	d.reviewName("Name", r.Name)
	if len(r.Paths) == 0 {
		d.warnField("Paths", "has no pattern, so the group matches nothing", "add one")
	}
	for i, path := range r.Paths {
		if path.Match == core.MatchRegex {
			d.reviewRegex("Paths.Pattern", i, path.Pattern)
		} else if path.Match == core.MatchEqual && hasWildcard(path.Pattern) {
			d.warnItem("Paths.Pattern", i, "is compared as plain text, wildcards included", `set "matchStrategy" to 1`)
		}
	}
	for item := range d.rule.find(predicates.key).children() {
		if isNestedGroup(item) {
			d.warnAt(d.at(item.member(groupKey)), `nested "items" are left out, since Java never matches them`,
				`move the patterns up into "predicateItems"`)
		}
	}
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?{") }

func (d *decoder) compareGroup(r *core.APIGroup) {
	for i, path := range r.Paths {
		switch {
		case d.java.misreads.full():
		case path.Match == core.MatchRegex:
			d.compareRegex("Paths.Pattern", i, path.Pattern)
		case path.Match == core.MatchPrefix && !hasWildcard(path.Pattern):
			d.noteJava(d.locate("Paths.Pattern", i).place, "in Java a prefix without a wildcard matches nothing", `end it with "/**"`)
		}
	}
}
