package core

import (
	"fmt"
	"strconv"
	"strings"
)

// String explains a rule with one limit in a plain sentence. Of a rule with more it
// gives their number; [EnvoyRule.Split] takes that apart.
func (r EnvoyRule) String() string {
	parts := r.Split()
	if len(parts) != 1 {
		return "the domain " + quote(r.Domain) + " has " + countOf(float64(len(parts)), "descriptor")
	}
	path := parts[0].Path()
	var when, each []string
	for _, d := range path {
		for _, entry := range d.Resources {
			when = append(when, quote(entry.Key)+" is "+quote(entry.Value))
		}
		if strings.Contains(d.Value, "*") {
			when = append(when, quote(d.Key)+" matches "+quote(d.Value))
		} else if d.Value != "" {
			when = append(when, quote(d.Key)+" is "+quote(d.Value))
		}
		if d.CountsApart() {
			each = append(each, quote(d.Key))
		}
	}

	last := path[len(path)-1]
	s := quote(r.Domain) + " admits " + last.describeLimit()
	if len(each) > 0 {
		s += " for each " + strings.Join(each, " and ")
	}
	if len(when) > 0 {
		s += " when " + strings.Join(when, " and ")
	}
	return s + last.describeOptions()
}

func (d EnvoyDescriptor) describeLimit() string {
	count, unit := float64(d.RateLimit.RequestsPerUnit), d.RateLimit.Unit
	if len(d.Resources) > 0 {
		count, unit = d.Count, PerSecond
	}
	switch {
	case unit == "":
		return "all requests"
	case count < 1:
		return "no requests"
	case unit == PerMonth || unit == PerYear:
		return fmt.Sprintf("%s every %d days", countOf(count, "request"), unit.usualLength()/day)
	default:
		return countOf(count, "request") + " each " + strings.Trim(quote(string(unit)), `"`)
	}
}

func (d EnvoyDescriptor) describeOptions() (s string) {
	if others := d.RateLimit.Replaces; len(others) > 0 {
		s += ", in place of " + listOf(others, "and", func(n EnvoyName) string { return quote(n.Name) })
	}
	if d.RateLimit.Name != "" {
		s += " (named " + quote(d.RateLimit.Name) + ")"
	}
	if d.QuotaMode {
		s += " (quota mode: refuses only when all such limits of a request do)"
	}
	if d.ShadowMode {
		s += Shadow.describe()
	}
	return s
}

// Match names what [EnvoyRule.Path] matches, as in `plan=free remote_address`. Different
// paths have different names. The text names counters in Redis, so it must never change.
func (r EnvoyRule) Match() string {
	var steps []string
	for _, d := range r.Path() {
		steps = append(steps, d.match())
	}
	return strings.Join(steps, " ")
}

func (d EnvoyDescriptor) match() string {
	if len(d.Resources) == 0 {
		return entryText(d.Key, d.Value)
	}
	entries := make([]string, len(d.Resources))
	for i, entry := range d.Resources {
		entries[i] = entryText(entry.Key, entry.Value)
	}
	return "[" + strings.Join(entries, " ") + "]"
}

func entryText(key, value string) string {
	plain := func(text string) string {
		if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"=[]`, r) }) {
			return strconv.QuoteToASCII(text)
		}
		return text
	}
	if value == "" {
		return plain(key)
	}
	return plain(key) + "=" + plain(value)
}
