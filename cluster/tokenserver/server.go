// Package tokenserver serves cluster limits to Java services, in the protocol
// of Java Sentinel's token server.
//
// A [Server] spends from the same Redis counters as a Go engine with
// core.WithCluster, so Java clients and Go instances under one flow ID share
// one limit. It keeps no state of its own: any number of replicas can stand
// behind one address. While Redis is unreachable it answers FAIL, on which a Java
// client uses its own fallback.
//
// Make a server with [New], give it rules with Load or by binding a
// data source to it, and call [Server.Serve]. [Server.AddNamespace] adds
// further fleets.
package tokenserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/internal/peer"
)

// DefaultMaxConnections is the default of [Options.MaxConnections].
const DefaultMaxConnections = 10_000

// Options configure a [Server]. The zero value serves this machine only.
type Options struct {
	// Allow lists the peers that may connect, besides those on loopback. The
	// protocol has no authentication: whoever connects can spend any limit.
	Allow []netip.Prefix
	// MaxConnections caps the open connections; a Java process needs one.
	// The default is DefaultMaxConnections.
	MaxConnections int
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Check returns the reason, if any, for which [Server.Serve] would refuse a
// listener at addr: one that other machines can reach needs Allow.
func (o Options) Check(addr net.Addr) error {
	if len(o.Allow) == 0 && !ipOf(addr).IsLoopback() {
		return fmt.Errorf("%s is not a loopback address, so it needs a list of allowed peers", addr)
	}
	return nil
}

// A Server answers Java clients' requests for tokens. It is safe for concurrent use.
type Server struct {
	*Namespace // the first, which New was given

	options      Options
	stallTimeout time.Duration

	connections, refused, dropped, badRequests, unknownRule atomic.Int64

	warnings *xsync.Map[string, *rate.Sometimes] // by message

	mu  sync.Mutex // for changes to all
	all atomic.Pointer[[]*Namespace]
}

// New returns a server without rules. From now on tokens stands in the fleet
// for the server's clients instead of for this process, so an engine in the
// same program needs a cluster of its own. Open tokens with
// [cluster.Options.Broker], or the process counts as a member until this call.
func New(tokens *cluster.Cluster, options Options) *Server {
	options.Allow = slices.Clone(options.Allow)
	options.MaxConnections = cmp.Or(options.MaxConnections, DefaultMaxConnections)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	s := &Server{options: options, warnings: xsync.NewMap[string, *rate.Sometimes](), stallTimeout: 10 * time.Second}
	s.all.Store(new([]*Namespace))
	s.Namespace = s.AddNamespace(tokens)
	return s
}

func (s *Server) namespaces() []*Namespace { return *s.all.Load() }

// Close gives up the rules of every namespace, and is called once Serve has
// returned. It does not close the clusters.
func (s *Server) Close() (err error) {
	for _, n := range s.namespaces() {
		err = errors.Join(err, n.Close())
	}
	return err
}

// Serve answers the clients of a TCP listener until ctx ends. It then answers
// the requests that it has read, closes every connection and returns nil; a
// client that does not take its replies holds that up for a second at most.
//
// Serve always closes the listener, which must pass [Options.Check].
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	if err := s.options.Check(listener.Addr()); err != nil {
		return err
	}

	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			if s.admit(socket) {
				clients.Go(func() { s.serveConn(ctx, socket) })
			}
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as running out of file descriptors, which passes
			s.warn("cannot accept a connection", "error", err)
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// admit counts a new connection in, or closes it.
func (s *Server) admit(socket net.Conn) bool {
	var reason string
	switch ip := ipOf(socket.RemoteAddr()); {
	case !ip.IsLoopback() && !peer.Listed(ip, s.options.Allow):
		reason = "the peer is not on the list of allowed peers"
	case s.connections.Add(1) > int64(s.options.MaxConnections):
		s.connections.Add(-1)
		reason = fmt.Sprintf("%d connections are open, which is the cap", s.options.MaxConnections)
	default:
		return true
	}
	s.refused.Add(1)
	s.warn("refused a connection", "peer", socket.RemoteAddr(), "reason", reason)
	_ = socket.Close()
	return false
}

// ipOf returns the zero address, which no list allows, for anything but TCP.
func ipOf(addr net.Addr) netip.Addr {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}

// warn logs a message the first few times, and then once in ten seconds, so that
// a client can neither fill the log nor hide other warnings.
func (s *Server) warn(message string, args ...any) {
	throttle, _ := s.warnings.LoadOrCompute(message, func() (*rate.Sometimes, bool) {
		return &rate.Sometimes{First: 5, Interval: 10 * time.Second}, false
	})
	throttle.Do(func() { s.options.Logger.Warn(message, args...) })
}
