// Package consul is the driver for rules kept under one key of Consul's KV store.
// Importing it lets datasource.Open take
//
//	consul://host:8500,host:8500/KEY?token=T&datacenter=D&namespace=N&partition=P
//
// The token may also come from a file, as token-file=PATH, which is read for each
// request. A user and password before the host are for HTTP basic authentication.
// TLS is set by the parameters tls, tls-ca, tls-cert, tls-key and tls-server-name.
// What the URL leaves out comes from the variables of the consul command, such as
// CONSUL_HTTP_ADDR, CONSUL_HTTP_TOKEN and CONSUL_CACERT.
package consul

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/history"
)

// maxReads is how many reads one connection's drivers make at a time. Each takes
// a TCP connection, and Consul limits those of one client address.
const maxReads = 2

// A Driver reads, watches and writes one key. A revision is the key's ModifyIndex.
type Driver struct {
	name    string
	key     string
	conn    *connection
	release func() // nil if the connection belongs to the program, or to another driver
	history history.Tracker
}

// A connection is the way to Consul, which the drivers of several keys may share.
type connection struct {
	addr      driver.Address // its hosts and scope, without a key
	agents    []*api.KV
	preferred atomic.Int64           // the agent that last answered
	token     func() (string, error) // "" leaves it to the client
	reads     *semaphore.Weighted
	lists     singleflight.Group

	mu           sync.Mutex
	keys         []string
	watchEachKey bool // see errWatchEachKey
}

func newConnection(hosts []string, config *api.Config) *connection {
	return &connection{
		addr: driver.Address{Scheme: "consul", Hosts: hosts, Params: map[string]string{
			"datacenter": config.Datacenter, "namespace": config.Namespace, "partition": config.Partition,
		}},
		token: func() (string, error) { return "", nil },
		reads: semaphore.NewWeighted(maxReads),
	}
}

// New returns a driver that uses the program's client. The client does not tell
// its address, datacenter, namespace or partition, which name the source and its
// last good copy, so give the config that it was made from too.
// Any timeout on its HTTP client should be above 40 seconds.
func New(client *api.Client, config *api.Config, key string) (*Driver, error) {
	conn := newConnection([]string{hostOf(config.Address)}, config)
	conn.agents = []*api.KV{client.KV()}
	return conn.newDriver(key)
}

// Share returns a driver for another key, over this driver's connections.
func (d *Driver) Share(addr driver.Address) (driver.Driver, error) {
	other, err := d.conn.newDriver(addr.Key)
	if err != nil {
		return nil, err
	}
	return other, nil
}

func (c *connection) newDriver(key string) (*Driver, error) {
	// Consul reads a key with a leading slash as one without, and redirects other
	// unclean paths, which would turn a write into a read.
	key = strings.TrimLeft(key, "/")
	if key == "" || path.Clean("/"+key) != "/"+key {
		return nil, fmt.Errorf(`key %q must not be empty, end in "/" or hold "//", "/./" or "/../"`, key)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keys = append(c.keys, key)
	addr := c.addr
	addr.Key = key
	return &Driver{name: addr.Name("datacenter", "namespace", "partition"), key: key, conn: c}, nil
}

// Name returns the key's URL.
func (d *Driver) Name() string { return d.name }

// Close closes the driver's connections, unless the program supplied the client.
func (d *Driver) Close() error {
	if d.release != nil {
		d.release()
	}
	return nil
}

// Read returns the key's value.
func (d *Driver) Read(ctx context.Context) (driver.Document, error) {
	pair, err := d.find(ctx)
	if err != nil {
		return driver.Document{}, err
	}
	if pair == nil {
		return driver.Document{}, fmt.Errorf("%w: key %q", driver.ErrNotFound, d.key)
	}
	return documentOf(pair), nil
}

func documentOf(pair *api.KVPair) driver.Document {
	if pair == nil {
		return driver.Document{Revision: driver.Absent}
	}
	return driver.Document{Data: pair.Value, Revision: strconv.FormatUint(pair.ModifyIndex, 10)}
}

// find asks one agent after another for the key, until one answers.
func (d *Driver) find(ctx context.Context) (pair *api.KVPair, err error) {
	if err := d.conn.reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.conn.reads.Release(1)
	for left := len(d.conn.agents); left > 0; left-- {
		agent := d.conn.preferred.Load()
		pair, err = d.readWithinShare(ctx, agent, left)
		if err == nil || errors.Is(err, driver.ErrDenied) || errors.Is(err, context.Canceled) {
			break
		}
		d.conn.preferred.CompareAndSwap(agent, (agent+1)%int64(len(d.conn.agents)))
		d.history.Break(err) // the watch may be waiting on the same dead agent
	}
	return pair, err
}

// readWithinShare reads from one agent. It uses only a share of the time that ctx has left, so
// that a silent agent leaves time to try the others.
func (d *Driver) readWithinShare(ctx context.Context, agent int64, shares int) (*api.KVPair, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(shares))
		defer cancel()
	}
	pair, _, err := d.get(ctx, agent, 0)
	return pair, err
}

// get reads the key once the index is past after; with 0, at once.
func (d *Driver) get(ctx context.Context, agent int64, after uint64) (pair *api.KVPair, index uint64, err error) {
	query, err := d.conn.query(ctx, after)
	if err != nil {
		return nil, 0, err
	}
	observe := d.history.Begin()
	pair, meta, err := d.conn.agents[agent].Get(d.key, query)
	if index, err = indexOf(meta, err); err != nil {
		return nil, 0, err
	}
	observe(index)
	return pair, index, nil
}

// query returns the options of a read that waits until the index is past after.
func (c *connection) query(ctx context.Context, after uint64) (query *api.QueryOptions, err error) {
	query = &api.QueryOptions{WaitIndex: after}
	if after > 0 {
		query.WaitTime = blockFor
	}
	query.Token, err = c.token()
	return query.WithContext(ctx), err
}

// indexOf returns the index of a read's reply, or its error in the driver's terms.
func indexOf(meta *api.QueryMeta, err error) (uint64, error) {
	if err != nil {
		return 0, classify(err)
	}
	if meta.LastIndex == 0 {
		// A 404 from a proxy or some other server must not pass for a deletion.
		return 0, errors.New("the reply has no X-Consul-Index header, so it is not from Consul")
	}
	return meta.LastIndex, nil
}

// Write is a check-and-set. Consul does not tell the new revision.
func (d *Driver) Write(ctx context.Context, data []byte, ifRevision string) (string, error) {
	return "", d.checkAndSet(ctx, (*api.KV).CAS, data, ifRevision)
}

// Delete is a check-and-delete.
func (d *Driver) Delete(ctx context.Context, ifRevision string) error {
	return d.checkAndSet(ctx, (*api.KV).DeleteCAS, nil, ifRevision)
}

type operation func(*api.KV, *api.KVPair, *api.WriteOptions) (bool, *api.WriteMeta, error)

func (d *Driver) checkAndSet(ctx context.Context, op operation, data []byte, ifRevision string) error {
	// A write cannot be tried on a second agent, so a read finds one that answers.
	// It also gets the key's flags, which a write would otherwise reset.
	current, err := d.find(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	if documentOf(current).Revision != ifRevision {
		return driver.ErrConflict
	}
	pair := &api.KVPair{Key: d.key, Value: data} // index 0 creates
	if current != nil {
		pair.ModifyIndex, pair.Flags = current.ModifyIndex, current.Flags
	}
	options := &api.WriteOptions{}
	if options.Token, err = d.conn.token(); err != nil {
		return err
	}
	done, _, err := op(d.conn.agents[d.conn.preferred.Load()], pair, options.WithContext(ctx))
	if err == nil && !done {
		return driver.ErrConflict
	}
	return classify(err)
}

func classify(err error) error {
	reply, ok := errors.AsType[api.StatusError](err)
	if ok { // the body may be a proxy's whole error page
		err = fmt.Errorf("the server says %d %.300q", reply.Code, reply.Body)
	}
	switch reply.Code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	case http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %w", driver.ErrTooLarge, err)
	}
	// Past its limit, Consul answers 429 or, in older versions, closes each new connection.
	if reply.Code == http.StatusTooManyRequests || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE) || err != nil && strings.HasSuffix(err.Error(), "server closed idle connection") {
		return fmt.Errorf("%w; if Consul is up, this address may be at its limits.http_max_conns_per_client", err)
	}
	return err
}
