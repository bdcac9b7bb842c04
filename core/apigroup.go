package core

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/pathmatch"
)

// KindAPIGroup is the kind of an [APIGroup].
const KindAPIGroup Kind = "gw-api-group"

// An APIGroup gives one resource name to all the paths that match any of its
// patterns.
type APIGroup struct {
	Name  string
	Paths []PathPattern

	Mode  Mode
	Extra string
}

// A PathPattern matches request paths, letter case included.
type PathPattern struct {
	Pattern string
	Match   Match
	Extra   string
}

// Kind returns [KindAPIGroup].
func (APIGroup) Kind() Kind { return KindAPIGroup }

// String explains the group in a plain sentence.
func (r APIGroup) String() string {
	s, mode := "API group "+quote(r.Name), r.Mode.describe()
	if r.Mode == Shadow {
		mode = " (shadow: no request enters it)"
	}
	if len(r.Paths) == 0 {
		return s + " holds no path" + mode
	}
	return s + " holds each path that " + listOf(r.Paths, "or", func(p PathPattern) string {
		if p.Match == MatchPrefix && strings.ContainsAny(p.Pattern, "*?{") {
			return "fits " + quote(p.Pattern)
		}
		return p.Match.describe(p.Pattern)
	}) + mode
}

// Faults lists what is wrong with the group.
func (r APIGroup) Faults() []Fault { return r.check().faults }

func (r APIGroup) check() checker {
	var c checker
	c.need("Name", !blank(r.Name), "a name")
	c.known("Mode", r.Mode <= Off)
	for i, path := range r.Paths {
		from := len(c.faults)
		c.need("Paths.Pattern", !blank(path.Pattern), "a path or a pattern")
		c.known("Paths.Match", path.Match <= MatchRegex)
		switch path.Match {
		case MatchRegex:
			c.regex("Paths.Pattern", path.Pattern)
		case MatchPrefix:
			bytes, err := pathmatch.AntSize(path.Pattern)
			c.pattern("Paths.Pattern", bytes, err)
		default:
		}
		c.inItem(from, i)
	}
	return c
}

func (r APIGroup) normal() APIGroup { return r }

func (r APIGroup) clone() APIGroup {
	r.Paths = slices.Clone(r.Paths)
	return r
}

func (r APIGroup) header() header { return header{resource: r.Name, mode: r.Mode} }

func (r APIGroup) identity(seed maphash.Seed) uint64 {
	id := call.Combine(r.subject(seed), uint64(r.Mode))
	for _, path := range r.Paths {
		id = call.Combine(id, maphash.Comparable(seed, PathPattern{Pattern: path.Pattern, Match: path.Match}))
	}
	return id
}

func (r APIGroup) subject(seed maphash.Seed) uint64 { return maphash.String(seed, r.Name) }

func (r APIGroup) compile(c *compiler) (err error) {
	c.rule.group, err = newPathGroup(r)
	return err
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
		r.NoteMatch()
		// A shadow group must refuse nothing, so no request enters it.
		if r.mode == Enforce && !slices.Contains(names[start:], r.resource) {
			names = append(names, r.resource)
		}
	}
	return names
}
