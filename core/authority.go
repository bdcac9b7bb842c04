package core

import (
	"hash/maphash"
	"strings"

	"github.com/sluice/sluice/core/internal/call"
)

// KindAuthority is the kind of an [AuthorityRule].
const KindAuthority Kind = "authority"

// An AuthorityRule admits or refuses calls by their origin.
type AuthorityRule struct {
	Resource string
	Regex    bool   // Resource is a pattern for whole names
	LimitApp string // callers' names joined by commas; spaces around a name are ignored
	Deny     bool   // refuse those listed, instead of all others

	Mode  Mode
	Extra string
}

// Kind returns [KindAuthority].
func (AuthorityRule) Kind() Kind { return KindAuthority }

// String explains the rule in a plain sentence.
func (r AuthorityRule) String() string {
	verb := " admits only calls from "
	if r.Deny {
		verb = " refuses calls from "
	}
	return describeResource(r.Resource, r.Regex) + verb + listOf(r.callers(), "or", quote) + r.Mode.describe()
}

// Faults lists what is wrong with the rule.
func (r AuthorityRule) Faults() []Fault { return r.check().faults }

func (r AuthorityRule) check() checker {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.need("LimitApp", !blank(r.LimitApp), "callers' names, joined by commas")
	return c
}

func (r AuthorityRule) callers() (names []string) {
	for name := range strings.SplitSeq(r.LimitApp, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (r AuthorityRule) normal() AuthorityRule { return r }

func (r AuthorityRule) clone() AuthorityRule { return r }

func (r AuthorityRule) header() header {
	return header{resource: r.Resource, regex: r.Regex, mode: r.Mode}
}

func (r AuthorityRule) identity(seed maphash.Seed) uint64 {
	r.Extra = ""
	return maphash.Comparable(seed, r)
}

func (r AuthorityRule) subject(seed maphash.Seed) uint64 {
	return maphash.Comparable(seed, AuthorityRule{Resource: r.Resource, Regex: r.Regex, Deny: r.Deny})
}

func (r AuthorityRule) compile(c *compiler) error {
	list := &callerList{names: make(map[string]bool), deny: r.Deny}
	for _, name := range r.callers() {
		list.names[call.Clip(name)] = true
	}
	c.add(call.Step{Checker: list})
	return nil
}

// A callerList is the step of an authority rule.
type callerList struct {
	names map[string]bool
	deny  bool
}

func (l *callerList) Check(c *call.Call, _ *call.Target, _ *call.Step) call.Answer {
	if l.names[c.Origin] == l.deny {
		return call.Refusal(0)
	}
	return call.Answer{}
}
