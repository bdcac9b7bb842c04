package tokenserver

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/cluster/internal/broker"
	"github.com/sluice/sluice/core"
)

type limit = broker.Limit[*cluster.Budget]

// A Namespace is one fleet that a [Server] answers for, with its own rules. It is a
// target for a data source, and is safe for concurrent use.
type Namespace struct {
	server *Server
	name   string
	tokens *cluster.Cluster
	limits *broker.Broker[*cluster.Budget]
	engine *core.Engine

	mu      sync.Mutex
	members int
}

// AddNamespace makes the server answer for one more fleet, whose cluster it takes
// as [New] does. A client's requests go to the namespace that it has named, or else
// to the first that has the flow ID.
func (s *Server) AddNamespace(tokens *cluster.Cluster) *Namespace {
	tokens.SetMembers(0)
	n := &Namespace{
		server: s, name: tokens.Health().Namespace, tokens: tokens,
		limits: broker.New(tokens.Budget, s.options.Logger),
		engine: core.New(core.WithCluster(tokens), core.WithLogger(s.options.Logger)),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.namespaces()
	s.all.Store(new(append(all[:len(all):len(all)], n)))
	return n
}

// Load replaces the rules of one source, as [core.Engine.Load] does. The server
// keeps the flow and hot-parameter rules in cluster mode, and ignores the rest.
func (n *Namespace) Load(source string, rules core.Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	var kept []broker.Rule
	keep := func(rule core.Rule, mode core.Mode, idle string) {
		if shared, ok := core.SharedLimitOf(rule); ok {
			if shared.Grade == core.InFlight {
				idle = "Java clients do not say when a call ends, so each enforces a limit on calls in flight by itself"
			}
			kept = append(kept, broker.Rule{Rule: rule, Shared: shared, Mode: mode, Idle: idle})
		}
	}
	for _, r := range rules.Flow {
		var idle string
		// A client asks about every call to the resource. To count them all would limit everyone.
		if r = r.WithDefaults(); r.LimitApp != core.AllCallers || r.Strategy != core.Direct {
			idle = "Java clients do not name the caller, the entrance or a related resource, so each enforces this rule by itself"
		}
		keep(r, r.Mode, idle)
	}
	for _, r := range rules.ParamFlow {
		keep(r.WithDefaults(), r.Mode, "")
	}
	return n.limits.Load(source, kept)
}

// Rules returns the namespace's rules, with the server's counts of requests.
func (n *Namespace) Rules() []core.RuleStatus { return n.limits.Rules() }

// Engine returns an engine from which an admin handler can read the health of the
// cluster. It has no rules and sees no calls; [Namespace.Rules] has those.
func (n *Namespace) Engine() *core.Engine { return n.engine }

// Collector returns the Prometheus metrics of the whole server.
func (n *Namespace) Collector() prometheus.Collector { return collector{n.server} }

// Close gives up the namespace's rules. It does not close the cluster.
func (n *Namespace) Close() error {
	n.limits.Close()
	return n.engine.Close()
}

func (n *Namespace) addMembers(more int) (members int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.members += more
	n.tokens.SetMembers(n.members)
	return n.members
}

// find returns the limit that a request names, or nil. Each type of request has its
// own flow IDs. Own is the client's namespace, if it has named one of the server's.
func (s *Server) find(own *Namespace, req *request) *limit {
	key := broker.Key{Kind: core.KindFlow, FlowID: req.flowID}
	if req.typ == typeParam {
		key.Kind = core.KindParamFlow
	}
	if own != nil {
		if l := own.limits.Limits()[key]; l != nil {
			return l
		}
	}
	for _, n := range s.namespaces() {
		if l := n.limits.Limits()[key]; l != nil {
			return l
		}
	}
	return nil
}

// answer counts a grant and puts it in the protocol's terms.
func answer(l *limit, h header, values int, grant core.Grant) reply {
	l.Count(grant)
	switch enforced := l.Mode != core.Shadow; {
	case enforced && grant.Fallback:
		return reply{h, statusFail, 0}
	case enforced && !grant.OK:
		return reply{h, statusBlocked, 0}
	case values > 1:
		return reply{h, statusOK, -1} // no one figure fits several values
	default:
		return reply{h, statusOK, max(grant.Remaining, 0)}
	}
}
