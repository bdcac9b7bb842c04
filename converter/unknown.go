package converter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// NewUnknownKeys returns a warning for each key of data that Sluice ignores and
// that stored does not have. Such a key, as in "shadow": true, is likely an error.
// stored may be nil or invalid. If data is invalid the result is nil.
func NewUnknownKeys(stored, data []byte, opts ...Option) []Problem {
	var old decoder
	d := decoder{unknown: unknownKeys{list: new(problems), stored: map[string]bool{}}}
	values := old.scanDocument(stored)
	for i := range values {
		if values[i].key != noKey {
			d.unknown.stored[strings.ToLower(old.name(values[i:]))] = true
		}
	}
	if _, err := d.decode(data, append(slices.Clip(opts), WithWarnings(nil))); err != nil {
		return nil
	}
	return d.located(*d.unknown.list)
}

// unknownKeys makes sure that a document gets one warning for each key, not for each use.
type unknownKeys struct {
	list   *problems // where the warnings go, if not with the others
	seen   map[key]bool
	stored map[string]bool // keys to keep quiet about, in lower case
}

// isNote recognises the keys under which people leave remarks.
func isNote(name string) bool {
	switch strings.ToLower(name) {
	case "description", "desc", "owner", "name", "title", "remark", "remarks", "comment", "comments", "note", "notes", "memo",
		"$schema", "$comment", "@type":
		return true
	}
	return strings.HasPrefix(name, "_") || strings.HasPrefix(name, "x-") || strings.HasPrefix(name, "//")
}

// reviewUnknown warns of a key that is no field of its object, nor a near miss of one.
func (d *decoder) reviewUnknown(m value) {
	if d.warn == nil && d.unknown.list == nil || d.unknown.seen[m[0].key] {
		return
	}
	if d.unknown.seen == nil {
		d.unknown.seen = map[key]bool{}
	}
	d.unknown.seen[m[0].key] = true
	if name := d.name(m); !isNote(name) {
		d.warnUnknown(m, quote(name)+" is not a field here, and is ignored", d.guessIntent(name))
	}
}

// guessIntent says what to write in place of an unknown key.
func (d *decoder) guessIntent(name string) string {
	if name == "limit" && d.rule.kind == core.KindAuthority {
		return `this rule is read as a list of callers; for one caller's quota, write "when": {"origin": "NAME"} in place of "limitApp"`
	}
	switch simplify(name) {
	case "enable", "enabled", "disable", "disabled", "active":
		return `the rule is in force whatever it says; "mode": "off" switches a rule off`
	case "shadow", "shadowmode", "dryrun":
		return `the rule is enforced; write "mode": "shadow" to only report its refusals`
	case "clustermode", "clusterconfig":
		return "a quota is shared whenever the service has Redis, so remove it"
	case "cluster", "shared", "global", "distributed":
		return `to share a limit, write "clusterMode": true and a "clusterConfig"`
	case "period", "per", "window", "unit", "duration":
		return `for a longer period, use "statIntervalInMs" in a flow rule, or a quota rule`
	case "flowid", "thresholdtype", "fallbacktolocalwhenfail", "samplecount", "windowintervalms":
		return `it belongs inside the "clusterConfig" of a rule that can be shared`
	}
	for _, marked := range vocabulary.markers {
		if _, near := nearMiss(simplify(name), simplify(marked.name)); near && marked.key.marks() != d.rule.kind {
			return fmt.Sprintf("did you mean a %s rule, with %s?", marked.key.marks(), quote(marked.name))
		}
	}
	return `remove it, or start its name with "_" if it is a note`
}

func (d *decoder) warnUnknown(m value, message, fix string) {
	list := d.unknown.list
	if list == nil && d.warn != nil {
		list = &d.warnings
	}
	if list == nil || list.full() || d.unknown.stored[strings.ToLower(d.name(m))] {
		return
	}
	d.report(list, d.at(m), message, fix)
	(*list)[len(*list)-1].UnknownKey = true
}
