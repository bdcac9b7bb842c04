package core

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/sluice/sluice/core/internal/pathmatch"
)

// A Request shows gateway rules the parts of an HTTP request. Package adapter
// passes one with [WithRequest].
type Request interface {
	// Field returns a part's first value; name is that of a header, a query
	// parameter or a cookie. It is called while the call is being decided, so it
	// must return at once and must not use the engine.
	Field(part RequestPart, name string) (value string, ok bool)
}

// A requestField is a compiled [GatewayParam].
type requestField struct {
	GatewayParam
	regex *pathmatch.Pattern
	slot  uint64
}

// newGatewayRule compiles a gateway rule to a hot-parameter rule, as Java does.
func newGatewayRule(r GatewayFlowRule, seed maphash.Seed) (h *hotRule, err error) {
	h = newParamRule(ParamFlowRule{
		Count: r.Count, Duration: r.Interval, Burst: r.Burst,
		Behavior: r.Behavior, MaxQueueingTime: r.MaxQueueingTime,
	}, seed)
	h.request = &requestField{GatewayParam: r.Param, slot: maphash.Comparable(seed, r.Param)}
	// A request shows its host in lower case.
	host := r.Param.Part == HostHeader || r.Param.Part == Header && strings.EqualFold(r.Param.Field, "Host")
	switch {
	case r.Param.Match == MatchRegex && host:
		h.request.regex, err = pathmatch.Regex("(?i)" + r.Param.Pattern)
	case r.Param.Match == MatchRegex:
		h.request.regex, err = pathmatch.Regex(r.Param.Pattern)
	case host:
		h.request.Pattern = strings.ToLower(r.Param.Pattern)
	}
	return h, err
}

// valueIn returns the value that the rule limits, if the call has one.
func (f *requestField) valueIn(options []CallOption) (text string, ok bool) {
	if f.Part == WholeRequest {
		return "", true
	}
	if request := requestOf(options); request != nil {
		text, ok = request.Field(f.Part, f.Field)
	}
	return text, ok && f.matches(text)
}

func (f *requestField) matches(text string) bool {
	switch {
	case f.Pattern == "":
		return true
	case f.Match == MatchPrefix:
		return strings.HasPrefix(text, f.Pattern)
	case f.Match == MatchRegex:
		return f.regex.Match(text)
	case f.Match == MatchContains:
		return strings.Contains(text, f.Pattern)
	default:
		return text == f.Pattern
	}
}

// A pathGroup is a compiled [APIGroup].
type pathGroup struct {
	exact    []string
	patterns []*pathmatch.Pattern
}

func newPathGroup(g APIGroup) (*pathGroup, error) {
	group := new(pathGroup)
	for _, path := range g.Paths {
		compile := pathmatch.Regex
		switch path.Match {
		case MatchEqual:
			group.exact = append(group.exact, path.Pattern)
			continue
		case MatchPrefix:
			compile = pathmatch.Ant
		default:
		}
		pattern, err := compile(path.Pattern)
		if err != nil {
			return nil, err
		}
		group.patterns = append(group.patterns, pattern)
	}
	return group, nil
}

// A groupIndex finds the API groups of a path.
type groupIndex struct {
	exact    map[string][]*rule
	patterns pathmatch.Index[*rule]
}

func (x *groupIndex) add(r *rule) {
	for _, path := range r.group.exact {
		if x.exact == nil {
			x.exact = make(map[string][]*rule)
		}
		x.exact[path] = append(x.exact[path], r)
	}
	for _, pattern := range r.group.patterns {
		x.patterns.Add(pattern, r)
	}
}

// AppendGroups appends the name of each [APIGroup] that matches a request's
// path, once. A gateway enters each of them beside the request's route.
func (e *Engine) AppendGroups(names []string, path string) []string {
	index := &e.rules.Load().groups
	if len(index.exact) == 0 && index.patterns.Len() == 0 {
		return names
	}
	var room [8]*rule
	start := len(names)
	for _, r := range index.patterns.AppendMatches(append(room[:0], index.exact[path]...), path) {
		r.noteMatch()
		// A shadow group must refuse nothing, so no request enters it.
		if r.mode == Enforce && !slices.Contains(names[start:], r.resource) {
			names = append(names, r.resource)
		}
	}
	return names
}
