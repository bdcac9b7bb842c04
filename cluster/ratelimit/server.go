// Package ratelimit is Envoy's global rate-limit service: version 3 of its gRPC
// protocol, and the same as JSON over HTTP.
//
// A [Server] applies [core.EnvoyRule] values, which are the files of
// envoyproxy/ratelimit, and [core.QuotaRule] values, whose counts it shares with Go
// services in the same namespace. The counts are in Redis, so any number of replicas
// can stand behind one address. While Redis is unreachable each enforces its share.
//
// Make a server with [New], give it rules with [Server.Load] or by binding a data
// source to it, and call [Server.Serve].
package ratelimit

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/cluster/inmemory"
	"github.com/sluice/sluice/cluster/internal/broker"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/peer"
)

// DefaultMaxConnections is the default of [Options.MaxConnections].
const DefaultMaxConnections = 10_000

// Options configure a [Server]. The zero value serves this machine only.
type Options struct {
	// Allow lists the peers that may connect, besides those on loopback. Whoever
	// connects can spend any limit. If it is empty and TLS verifies clients'
	// certificates, those alone decide.
	Allow []netip.Prefix
	// TLS, if set, is used on every listener.
	TLS *tls.Config
	// MaxConnections caps the open connections of each listener; more wait.
	// The default is DefaultMaxConnections.
	MaxConnections int

	// Shadow admits every request, but counts and reports as if the limits applied.
	Shadow bool
	// Headers has Envoy add RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset
	// to its response, for the limit with the least left.
	Headers bool

	// Now is the clock of a server without Redis. The default is time.Now.
	Now func() time.Time
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Check returns the reason, if any, for which a server would refuse a listener at
// addr: one that other machines can reach needs Allow or clients' certificates.
func (o Options) Check(addr net.Addr) error {
	if len(o.Allow) == 0 && !o.allows(addr) {
		return fmt.Errorf("%s is not a loopback address, so it needs a list of allowed peers or client certificates", addr)
	}
	return nil
}

func (o Options) allows(addr net.Addr) bool {
	if len(o.Allow) == 0 && o.TLS != nil && o.TLS.ClientAuth == tls.RequireAndVerifyClientCert {
		return true
	}
	ip := peer.IP(addr.String())
	return ip.IsLoopback() || peer.Listed(ip, o.Allow)
}

// A Server answers Envoy's requests. It is safe for concurrent use.
type Server struct {
	options Options
	cluster core.Cluster
	engine  *core.Engine
	broker  *broker.Broker[core.Budget]

	rules     atomic.Pointer[ruleset]
	overrides overrideTable

	invalid, unknownDomain, refused atomic.Int64
	domainWarnings, peerWarnings    rate.Sometimes

	mu      sync.Mutex // held through a load
	sources map[string][]broker.Rule
}

// New returns a server without rules. It counts in fleet, as one instance of it, or
// if that is nil in its own memory. Options may be nil.
func New(fleet *cluster.Cluster, options *Options) *Server {
	o := *cmp.Or(options, &Options{})
	o.Allow, o.MaxConnections, o.Logger = slices.Clone(o.Allow), cmp.Or(o.MaxConnections, DefaultMaxConnections), cmp.Or(o.Logger, slog.Default())
	if o.Now == nil {
		o.Now = time.Now
	}
	s := &Server{
		options: o, sources: map[string][]broker.Rule{}, overrides: overrideTable{limits: map[overrideKey]*limit{}},
		domainWarnings: rate.Sometimes{First: 5, Interval: time.Minute}, peerWarnings: rate.Sometimes{First: 5, Interval: time.Minute},
	}
	if fleet == nil {
		s.cluster = inmemory.New(o.Now)
	} else {
		fleet.SetMembers(1) // so that it has a share in an outage
		s.cluster = fleet
	}
	s.engine, s.broker = core.New(core.WithCluster(s.cluster), core.WithLogger(o.Logger)), broker.New(s.share, o.Logger)
	s.rules.Store(&ruleset{})
	return s
}

// Rules returns each limit, with the server's counts of requests.
func (s *Server) Rules() []core.RuleStatus { return s.broker.Rules() }

// Engine returns an engine from which an admin handler can read each domain's traffic
// and the health of the cluster. It has no rules; [Server.Rules] has those.
func (s *Server) Engine() *core.Engine { return s.engine }

// Close gives up the rules, and is called once Serve has returned. It does not
// close the cluster.
func (s *Server) Close() error {
	s.broker.Close()
	s.overrides.release()
	return s.engine.Close()
}
