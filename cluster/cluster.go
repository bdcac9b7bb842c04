// Package cluster holds rate limits, quotas and limits on calls in flight across
// a fleet, through Redis.
//
// Open a Cluster, give it to the engine with core.WithCluster, and close it
// after the engine. Quotas and rules in cluster mode are then shared by every
// instance that uses the same Redis and namespace.
//
// Redis keeps the count and the time. A busy instance leases tokens shortly
// before it needs them, so nearly all its verdicts are local. Calls that must
// ask share round trips. While Redis is unreachable each instance enforces its
// share of what was left, and reports what it spent when Redis is back;
// [Cluster.Health] says when that is.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

const (
	defaultTimeout  = 40 * time.Millisecond
	maxNamespaceLen = 256
)

var errClosed = errors.New("the cluster is closed")

// Options are a Cluster's optional settings. The zero value works.
type Options struct {
	// Timeout is the longest that a call waits for Redis. While replies take
	// longer, calls do not wait for them. The default is 40 ms.
	Timeout time.Duration

	// FleetSize is the number of instances to assume until Redis has told the
	// real one, unless a larger number is remembered from an earlier run. With
	// neither, the instance assumes 4.
	FleetSize int

	// StateDir is where the instance keeps the fleet's size and the counts of long
	// windows, in case it restarts during an outage. The default is sluice/cluster
	// in [os.UserCacheDir]. With NoState, nothing is read or written.
	StateDir string
	NoState  bool

	// Broker says that this process only hands tokens on, as a token server
	// does. It is no member of the fleet, and stands for none until
	// [Cluster.SetMembers].
	Broker bool

	// Logger hears when an outage begins and ends. The default is slog.Default().
	Logger *slog.Logger
}

// ioTimeout bounds work that no call waits for, such as opening a connection.
func (o Options) ioTimeout() time.Duration { return max(400*time.Millisecond, 2*o.Timeout) }

// A store is where the ledgers are. Only the simulation has another than Redis.
type store interface {
	Exchange(ctx context.Context, now time.Duration, requests []ledger.Request) ([]ledger.Reply, error)
	Attend(context.Context, ledger.Presence) (ledger.Census, error)
	Node(ctx context.Context, key string) (string, error)
	Refresh(context.Context)
	Check(context.Context)
	Diagnose(context.Context, error) error
}

// A Cluster is one instance's membership of a fleet. It implements
// [core.Cluster], and is safe for concurrent use.
type Cluster struct {
	store     store
	namespace string
	timeout   time.Duration
	ioTimeout time.Duration
	logger    *slog.Logger
	epoch     time.Time      // only the monotonic time since it is ever read
	random    func() float64 // from 0 to 1
	phase     float64        // of calls that are paced in an outage, from 0 to 1

	fleet      fleet
	records    recordTable
	places     *xsync.Map[string, *places] // by key
	state      *stateFile                  // nil if none is kept
	deadline   atomic.Pointer[deadline]    // the latest
	healthy    atomic.Bool                 // as Health would say
	restored   atomic.Int64
	roundTrips atomic.Int64
	fallbacks  *xsync.Counter

	wake      chan struct{} // has the watcher look at once
	stop      context.CancelFunc
	watching  sync.WaitGroup
	closeOnce func() error
	owned     redis.UniversalClient // nil if the client is the caller's

	mu      sync.Mutex
	links   map[string]*link // by node
	routes  map[*route]struct{}
	shards  []route              // of quotas' values; nil until there is a quota
	budgets map[string][]*Budget // by key, the newest first
	outages int64
	since   time.Time // of the last change between connected and not
	err     error     // why it is not connected
}

var _ core.Cluster = (*Cluster)(nil)

// Open joins the fleet that shares a namespace on the Redis at url:
//
//	redis://user:password@host:6379/0           one server; rediss:// for TLS
//	redis://host1,host2,host3?master_name=main  Redis Sentinel
//	redis://host1,host2,host3?cluster=true      Redis Cluster
//
// The parameters ca_file, cert_file and key_file name PEM files for TLS. Others
// are those of go-redis. REDISCLI_AUTH supplies a password that the URL lacks.
//
// A Redis that can't be reached is no error: the instance starts on its share
// and keeps trying. One that turns down the credentials or can't run the scripts
// is. The context bounds only the first attempt.
func Open(ctx context.Context, url, namespace string) (*Cluster, error) {
	return OpenWith(ctx, url, namespace, Options{})
}

// OpenWith is [Open] with options.
func OpenWith(ctx context.Context, url, namespace string, opts Options) (*Cluster, error) {
	server, err := redisclient.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("cluster: Redis URL: %w", err)
	}
	client, err := server.NewClient(redisclient.Defaults{Timeout: opts.ioTimeout(), PoolSize: maxLanes + 4})
	if err != nil {
		return nil, fmt.Errorf("cluster: Redis URL: %w", err)
	}
	address := fmt.Sprint(slices.Sorted(slices.Values(server.Hosts)), server.Database, server.Params["db"], server.Params["master_name"])
	c, err := join(ctx, client, address, namespace, opts)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	c.owned = client
	return c, nil
}

// New is [OpenWith] on a client that the program already has. The Cluster never
// closes it. A Redis Cluster client must have ContextTimeoutEnabled set.
func New(ctx context.Context, client redis.UniversalClient, namespace string, opts Options) (*Cluster, error) {
	return join(ctx, client, addressOf(client), namespace, opts)
}

func join(ctx context.Context, client redis.UniversalClient, address, namespace string, opts Options) (*Cluster, error) {
	c, err := newCluster(namespace, opts)
	if err != nil {
		return nil, err
	}
	// Unless told to, go-redis ignores the deadline of a context.
	switch typed := client.(type) {
	case nil:
		return nil, errors.New("cluster: the Redis client is nil")
	case *redis.Client:
		client = typed.WithTimeout(c.ioTimeout)
	case *redis.ClusterClient:
		if !typed.Options().ContextTimeoutEnabled {
			return nil, errors.New("cluster: set ContextTimeoutEnabled on the Redis Cluster client, or one silent node holds up recovery")
		}
	}
	if err := c.start(ctx, &ledger.Redis{Client: client}, address, opts); err != nil {
		return nil, err
	}
	return c, nil
}

func newCluster(namespace string, opts Options) (*Cluster, error) {
	switch {
	case strings.TrimSpace(namespace) == "":
		return nil, errors.New("cluster: a namespace is required, such as the name of the service")
	case len(namespace) > maxNamespaceLen:
		return nil, fmt.Errorf("cluster: the namespace has %d bytes; the most is %d", len(namespace), maxNamespaceLen)
	case opts.Timeout < 0 || opts.FleetSize < 0:
		return nil, errors.New("cluster: the timeout and the fleet size must not be negative")
	}
	c := &Cluster{
		namespace: namespace,
		timeout:   cmp.Or(opts.Timeout, defaultTimeout),
		ioTimeout: opts.ioTimeout(),
		logger:    cmp.Or(opts.Logger, slog.Default()).With("namespace", namespace),
		epoch:     time.Now(),
		random:    rand.Float64,
		fallbacks: xsync.NewCounter(),
		wake:      make(chan struct{}, 1),
		links:     map[string]*link{},
		routes:    map[*route]struct{}{},
		budgets:   map[string][]*Budget{},
		places:    xsync.NewMap[string, *places](),
		since:     time.Now(),
	}
	return c, nil
}

// start makes the first contact, and leaves the watcher running. The address tells
// this Redis from others, in the name of the state file.
func (c *Cluster) start(ctx context.Context, s store, address string, opts Options) error {
	var saved savedState
	if !opts.NoState {
		c.state, saved = openState(opts.StateDir, address, c.namespace, c.logger)
	}
	c.store, c.phase = s, c.random()
	c.fleet.init(c.namespace, max(int64(opts.FleetSize), saved.FleetSize), opts.Broker)
	err := cmp.Or(c.connect(ctx), context.Cause(ctx))
	if redisclient.Misconfigured(err) || errors.Is(err, ledger.ErrUnsupported) || errors.Is(ctx.Err(), context.Canceled) {
		c.state.close()
		return fmt.Errorf("cluster: Redis: %w", redisclient.Explain(err))
	}
	c.records.restore(saved.Records, err == nil)
	c.review()

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stop, c.closeOnce = stop, sync.OnceValue(c.close)
	c.watching.Go(func() { c.watch(background) })
	return nil
}

// Close gives back unused tokens, reports what was spent and leaves the fleet, as
// far as Redis answers promptly. Budgets go on answering, as in an outage.
func (c *Cluster) Close() error { return c.closeOnce() }

func (c *Cluster) close() error {
	c.stop()
	c.watching.Wait()

	c.mu.Lock()
	c.since, c.err = time.Now(), errClosed
	c.healthy.Store(false)
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), c.ioTimeout)
	defer cancel()
	c.sendRecords(ctx, c.newestBudgets(), c.records.pick(0))
	c.noteFleetSize()

	var leaving sync.WaitGroup
	if c.fleet.route.link.Load().up() {
		leaving.Go(c.leave)
	}
	for _, l := range c.allLinks() {
		leaving.Go(l.close)
	}
	leaving.Wait()
	c.save()
	c.state.close()

	if c.owned != nil {
		return c.owned.Close()
	}
	return nil
}

// Health reports how this instance sees its fleet. On Redis Cluster it is
// connected while every node that holds one of its rules answers.
func (c *Cluster) Health() core.ClusterHealth {
	c.mu.Lock()
	defer c.mu.Unlock()
	return core.ClusterHealth{
		Namespace:    c.namespace,
		Connected:    c.err == nil,
		Since:        c.since,
		Err:          c.err,
		FleetSize:    int(c.fleet.size()),
		RoundTrips:   c.roundTrips.Load(),
		Fallbacks:    c.fallbacks.Value(),
		FleetAssumed: c.fleet.assumed.Load(),
		Outages:      c.outages,
		Restored:     c.restored.Load(),
		Forgotten:    c.records.forgotten.Load(),
	}
}

func (c *Cluster) now() time.Duration { return time.Since(c.epoch) }
