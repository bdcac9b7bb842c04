package core

import (
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/core/internal/pathmatch"
)

// A Server says what a guarded server can tell the engine of its requests.
type Server struct {
	Origins bool // it names callers
	Args    bool // it gives arguments
	Proxy   bool // it is a proxy, so no code calls the engine by any other name
}

// A serverSet is what an engine's servers can tell it between them.
type serverSet struct {
	mu    sync.Mutex
	union Server
	first sync.Once
}

// AddServer lets the engine report the rules that its servers can't apply, in its
// log and in [RuleStatus]. Adapters call it.
func (e *Engine) AddServer(s Server) {
	set := &e.servers
	set.mu.Lock()
	set.union = Server{set.union.Origins || s.Origins, set.union.Args || s.Args, set.union.Proxy || s.Proxy}
	set.mu.Unlock()
	set.first.Do(func() { e.ReportIdle(e.whyServersIgnore) })
}

// whyServersIgnore returns why a rule can't do what it says, or "" if it can.
func (e *Engine) whyServersIgnore(rule Rule) string {
	e.servers.mu.Lock()
	servers := e.servers.union
	e.servers.mu.Unlock()

	needs := needsOf(rule)
	if needs.resource == "" {
		return ""
	}
	index := e.Paths()
	name := index.names[needs.resource]
	switch {
	case needs.regex:
		if !servers.Proxy {
			return "" // it may match names that code gives
		}
	case index.groups[needs.resource]:
	case name == nil && !servers.Proxy:
		return ""
	case name == nil, name.rpcOnly && servers.Proxy:
		return "the proxy knows requests only by path, and this is no path, template or API group; define an API group of this name"
	case strings.Contains(name.path, "{") && strings.Contains(name.path, ":"): // it may have a regex
		if _, err := pathmatch.ParseTemplate(name.path, false); err != nil {
			return "no path fits its template, which has an error " + err.Error()
		}
	}

	fix := "set the adapter's Origin option"
	if servers.Proxy {
		fix = "set --origin-header"
	}
	switch {
	case needs.origin && !servers.Origins && needs.allowList:
		return "no request names its caller, so this allow list refuses all; " + fix
	case needs.origin && !servers.Origins:
		return "no request names its caller; " + fix
	case needs.args && servers.Proxy:
		return "the proxy has no arguments; limit by a header or a query parameter instead, with a gw-flow or quota rule"
	case needs.args && !servers.Args && (name == nil || !name.rpcOnly): // an RPC client may give them
		return "no request has arguments; set the adapter's Args option"
	default:
		return ""
	}
}

// ruleNeeds is what a rule must be told of a call.
type ruleNeeds struct {
	resource                       string // empty if the rule is for all calls
	regex, origin, allowList, args bool
}

func needsOf(rule Rule) ruleNeeds {
	switch r := rule.(type) {
	case FlowRule:
		return ruleNeeds{resource: r.Resource, regex: r.Regex, origin: r.LimitApp != "" && r.LimitApp != AllCallers}
	case DegradeRule:
		return ruleNeeds{resource: r.Resource, regex: r.Regex}
	case ParamFlowRule:
		return ruleNeeds{resource: r.Resource, regex: r.Regex, args: true}
	case AuthorityRule:
		return ruleNeeds{resource: r.Resource, regex: r.Regex, origin: true, allowList: !r.Deny}
	case GatewayFlowRule:
		return ruleNeeds{resource: r.Resource}
	case QuotaRule:
		needs, selectors := ruleNeeds{resource: r.Resource}, slices.Clone(r.By)
		for _, condition := range r.When {
			selectors = append(selectors, condition.Selector)
		}
		for _, selector := range selectors {
			needs.origin = needs.origin || selector == "origin"
			needs.args = needs.args || strings.HasPrefix(string(selector), "arg:")
		}
		return needs
	default:
		return ruleNeeds{}
	}
}

// HasQuotas reports whether [Entry.Quotas] may yield any. Unlike that, it never
// allocates, so a server can ask it for each request.
func (e Entry) HasQuotas() bool { return e.scope.quotas.step != nil }
