package core

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/core/internal/pathmatch"
)

// A Target is what a request asks for.
type Target struct {
	Method string // in upper case; empty for a remote procedure call
	Path   string // decoded; for a procedure, /pkg.Service/Method

	// Route is the template that a router chose, or empty if none did. It may lack
	// a prefix that was stripped before routing. One that ends in a slash or a
	// catch-all, such as /api/*, is a mount, and counts as no route.
	Route string

	IgnoreCase bool // the router does
}

// A PathIndex finds the resources that a request meets, among those that rules
// spell as a path, a template or a procedure: /login, /orders/{id},
// GET:/orders/:id, pkg.Service/Method. Package adapter is its user.
//
// It stands for one version of the rules, and is safe for concurrent use.
type PathIndex struct {
	version   uint64
	names     map[string]*pathName
	groups    map[string]bool
	entrances map[string]bool
	hasRegex  bool

	exact, ignoringCase func() *pathmatch.Tree[pathMatch]
	templates           *xsync.Map[templateKey, *pathmatch.Template]
}

// A pathName is a resource that names requests.
type pathName struct {
	resource     string
	method, path string
	rpcOnly      bool // it is spelt pkg.Service/Method
	enforced     bool // not only by shadow rules, or as another rule's RefResource
}

type pathMatch struct {
	*pathName
	template *pathmatch.Template
}

type templateKey struct {
	path       string
	ignoreCase bool
}

// maxTemplates bounds the routes that an index keeps compiled.
const maxTemplates = 1 << 14

// A pathCache builds the index when a request first needs it, so that a program
// with no server never pays for it.
type pathCache struct {
	mu    sync.Mutex // lets one request build while the others wait
	index atomic.Pointer[PathIndex]
}

// Paths returns the index of the rules in force. It is the same until they change.
func (e *Engine) Paths() *PathIndex {
	if x := e.paths.index.Load(); x != nil && x.version == e.rules.Load().version {
		return x
	}
	e.paths.mu.Lock()
	defer e.paths.mu.Unlock()
	x, set := e.paths.index.Load(), e.rules.Load()
	if x == nil || x.version != set.version {
		x = newPathIndex(set)
		e.paths.index.Store(x)
	}
	return x
}

func newPathIndex(set *ruleset) *PathIndex {
	x := &PathIndex{
		version: set.version, names: make(map[string]*pathName),
		groups: make(map[string]bool), entrances: make(map[string]bool),
		templates: xsync.NewMap[templateKey, *pathmatch.Template](),
	}
	for _, r := range set.all {
		_, isGroup := r.spec.(APIGroup)
		switch {
		case r.mode == Off:
			continue
		case isGroup:
			x.groups[r.resource] = true
		case r.pattern != nil:
			x.hasRegex = true
		default:
			x.add(r.resource, r.mode == Enforce)
		}
		if flow, ok := r.spec.(FlowRule); ok && flow.Strategy != Direct {
			x.add(flow.RefResource, false)
			if flow.Strategy == Chain {
				x.entrances[flow.RefResource] = true
			}
		}
	}
	x.exact = sync.OnceValue(func() *pathmatch.Tree[pathMatch] { return x.newTree(false) })
	x.ignoringCase = sync.OnceValue(func() *pathmatch.Tree[pathMatch] { return x.newTree(true) })
	return x
}

func (x *PathIndex) add(resource string, enforced bool) {
	if known := x.names[resource]; known != nil {
		known.enforced = known.enforced || enforced
	} else if name, ok := parsePathName(resource); ok {
		name.enforced = enforced
		x.names[resource] = &name
	}
}

var (
	withMethod = regexp.MustCompile(`^([A-Za-z]+)(?::| +)(/(?:[^/].*)?)$`) // not http://host
	procedure  = regexp.MustCompile(`^\w+(?:\.\w+)+/\w+$`)
)

func parsePathName(resource string) (name pathName, ok bool) {
	switch slash := strings.IndexByte(resource, '/'); {
	case slash == 0:
		return pathName{resource: resource, path: resource}, true
	case slash < 0:
		return name, false
	}
	if parts := withMethod.FindStringSubmatch(resource); parts != nil {
		return pathName{resource: resource, method: strings.ToUpper(parts[1]), path: parts[2]}, true
	}
	return pathName{resource: resource, path: "/" + resource, rpcOnly: true}, procedure.MatchString(resource)
}

func (x *PathIndex) newTree(ignoreCase bool) *pathmatch.Tree[pathMatch] {
	tree := &pathmatch.Tree[pathMatch]{IgnoreCase: ignoreCase}
	for resource, name := range x.names {
		// A name with a broken regex is reported as idle.
		if template, err := pathmatch.ParseTemplate(name.path, ignoreCase); err == nil && !x.groups[resource] {
			tree.Add(template, pathMatch{name, template})
		}
	}
	return tree
}

func (x *PathIndex) tree(ignoreCase bool) *pathmatch.Tree[pathMatch] {
	if ignoreCase {
		return x.ignoringCase()
	}
	return x.exact()
}

// AppendResources appends the resources that apply to a request. Of those that its
// method and path fit, the most specific template wins, in all of its spellings.
// Under a route, only spellings of that route apply.
//
// A rule for GET also applies to HEAD, which runs the same handler. A shadow rule
// never wins over an enforced one, since adding it would then change verdicts.
func (x *PathIndex) AppendResources(resources []string, t *Target) []string {
	if len(x.names) == 0 {
		return resources
	}
	var room [8]pathMatch
	matches := x.tree(t.IgnoreCase).AppendMatches(room[:0], t.Path)
	matches = slices.DeleteFunc(matches, func(m pathMatch) bool { return !m.takes(t.Method) || !x.agreesWithRoute(m, t) })
	slices.SortFunc(matches, func(a, b pathMatch) int {
		return cmp.Or(a.template.Compare(b.template), strings.Compare(a.resource, b.resource))
	})
	var winner *pathmatch.Template
	for _, m := range matches {
		if winner != nil && winner.Compare(m.template) != 0 {
			break
		}
		if resources = append(resources, m.resource); m.enforced {
			winner = m.template
		}
	}
	return resources
}

// OnlyMeets reports whether the requests of a route can meet no resource but the
// one given, as long as no prefix was stripped from their paths. A caller that
// remembers this has no need of AppendResources.
func (x *PathIndex) OnlyMeets(route, resource string, ignoreCase bool) bool {
	template := x.template(route, ignoreCase)
	if template == nil || template.IsOpen() || strings.HasSuffix(route, "/") {
		return len(x.names) == 0
	}
	return !slices.ContainsFunc(x.tree(ignoreCase).Alike(template), func(m pathMatch) bool { return m.resource != resource })
}

func (n *pathName) takes(method string) bool {
	if n.method == "" {
		return method == "" || !n.rpcOnly
	}
	return n.method == method || n.method == "GET" && method == "HEAD"
}

func (x *PathIndex) agreesWithRoute(m pathMatch, t *Target) bool {
	switch {
	case t.Route == "", t.Route == m.path, strings.HasPrefix(t.Route, "/") && strings.HasSuffix(t.Route, "/"):
		return true
	case t.Route[0] != '/':
		return false
	}
	route := x.template(t.Route, t.IgnoreCase)
	return route != nil && (route.IsOpen() || m.template.EndsWith(route))
}

// template returns nil for a path with a broken regex.
func (x *PathIndex) template(path string, ignoreCase bool) *pathmatch.Template {
	template, ok := x.templates.Load(templateKey{path, ignoreCase})
	if !ok {
		path = strings.Clone(path)
		if template, _ = pathmatch.ParseTemplate(path, ignoreCase); x.templates.Size() < maxTemplates {
			x.templates.Store(templateKey{path, ignoreCase}, template)
		}
	}
	return template
}

// Variable returns the value that a variable of a template, or of a resource that
// is one, has in a request's path.
func (x *PathIndex) Variable(template, variable string, t *Target) (value string, ok bool) {
	if name := x.names[template]; name != nil {
		template = name.path
	} else if template != t.Route {
		return "", false // a raw path may look like a template, but the client wrote it
	}
	if compiled := x.template(template, t.IgnoreCase); compiled != nil {
		return compiled.Variable(t.Path, variable)
	}
	return "", false
}

// HasRegex reports whether any rule is for a regex, which may match any name.
func (x *PathIndex) HasRegex() bool { return x.hasRegex }

// IsEntrance reports whether a chain rule has a resource as its entrance.
func (x *PathIndex) IsEntrance(resource string) bool { return x.entrances[resource] }
