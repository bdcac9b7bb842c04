package converter

import (
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/core"
)

func (d *decoder) warnAt(at place, message, fix string) {
	if d.warn != nil {
		d.report(&d.warnings, at, message, fix)
	}
}

// warnField warns of a typed field. The message follows the field's name.
func (d *decoder) warnField(path, message, fix string) { d.warnItem(path, 0, message, fix) }

func (d *decoder) warnItem(path string, item int, message, fix string) {
	if !d.warnings.full() {
		at := d.locate(path, item).place
		d.warnAt(at, quote(at.field)+" "+message, fix)
	}
}

// warnKey warns of a key, if the rule has it.
func (d *decoder) warnKey(k key, message, fix string) {
	if m := d.rule.find(k); m != nil {
		d.warnAt(d.at(m), quote(d.name(m))+" "+message, fix)
	}
}

func (d *decoder) reviewResource(name string, isRegex bool) {
	switch {
	case d.reviewName("Resource", name):
	case isRegex:
		d.reviewRegex("Resource", 0, name)
	case strings.IndexByte(name, '*') >= 0:
		d.warnField("Resource", `is an exact name, in which "*" is no wildcard`, `for a pattern, use "regex": true and ".*"`)
	}
}

// reviewName warns of a name that looks like another, and reports whether it did.
func (d *decoder) reviewName(path, name string) (warned bool) {
	if warned = padded(name) || strings.ContainsFunc(name, invisible); warned {
		d.warnField(path, "has spaces around it or an invisible character, which calls must have too", "retype it")
	}
	return warned
}

func (d *decoder) reviewRegex(path string, item int, pattern string) {
	if strings.Contains(pattern, "/*") {
		d.warnItem(path, item, `is a regex, in which "/*" means any number of slashes`, `write "/.*" for anything after a slash`)
	}
	if strings.Contains(pattern, "&&") && strings.Contains(pattern, "[") {
		d.warnItem(path, item, `has "&&", which intersects classes in Java but is plain text in Go`, "list the characters instead")
	}
}

// reviewLimit warns of settings that do not suit a limit on calls in flight. Flow,
// hot-parameter and gateway rules can all have one.
func (d *decoder) reviewLimit(count float64, grade core.Measure, behavior core.Behavior) {
	if grade != core.InFlight {
		return
	}
	if behavior != core.Reject {
		d.warnField("Behavior", "has no effect on a limit of calls in flight", "set it to 0, or limit the rate")
	}
	if count > 0 && count < 1 {
		d.warnField("Count", "is below one call in flight, so every call is refused", "use a whole number")
	}

}

func (d *decoder) reviewShared(path string, set bool) {
	if set {
		d.warnField(path, "has no effect on a shared limit, which refuses at once what exceeds it",
			"put it in a second rule, not in cluster mode")
	}
}

func (d *decoder) reviewUnusedCallers() {
	if m := d.rule.find(limitApp.key); m.is('"') && len(d.content(m)) > 0 && string(d.content(m)) != core.AllCallers {
		d.warnKey(limitApp.key, "is ignored: the rule applies to every caller", "remove it")
	}
}

// reviewBucket warns of settings that have no effect on the token bucket of a hot-parameter or
// gateway rule.
func (d *decoder) reviewBucket(count float64, behavior core.Behavior, burst int64, wait time.Duration) {
	if count > 1 && count != math.Floor(count) {
		d.warnField("Count", "loses its fraction", "use a whole number, over a longer period if need be")
	}
	switch {
	case behavior.WarmsUp():
		d.warnField("Behavior", "acts as 0, since this kind has no warm-up", "use 0 to reject or 2 to queue")
	case behavior == core.Queue && burst > 0:
		d.warnField("Burst", "has no effect in a queueing rule", "remove it, or reject instead")
	case count > 0 && count < 1 && burst > 0:
		d.warnField("Burst", "has no effect with a count below 1", "use a whole count, over a longer period")
	case behavior == core.Queue && wait == 0 && !d.rule.golang:
		d.warnField("MaxQueueingTime", "is 0, so no call can queue", "set it")
	}
}

func padded(name string) bool { return len(strings.TrimSpace(name)) != len(name) }

func invisible(r rune) bool { return r < ' ' || r > '~' && !unicode.IsPrint(r) }
