package consul

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/datasource/driver"
)

const (
	blockFor = 30 * time.Second
	// The server adds up to a sixteenth to the wait.
	blockDeadline = blockFor + blockFor/16 + 4*time.Second
	// A query on an absent key wakes for writes to any other.
	querySpacing = 100 * time.Millisecond
	queryBurst   = 4
	// maxOtherKeys is how many keys that no driver follows may lie under a watched
	// prefix. Each reply holds them all, and each change to one causes a reply.
	maxOtherKeys = 8
)

var errRewound = errors.New("the store went back to an earlier revision")

// Watch follows the key with blocking queries.
func (d *Driver) Watch(ctx context.Context, changed func(driver.Change)) error {
	return d.history.Watch(ctx, func(ctx context.Context) error {
		agent := d.conn.preferred.Load()
		pace := rate.NewLimiter(rate.Every(querySpacing), queryBurst)
		prefix := d.conn.sharedPrefix()
		var index uint64
		var revision string
		for {
			if err := pace.Wait(ctx); err != nil {
				return err
			}
			pair, next, err := d.awaitChange(ctx, agent, prefix, index)
			if errors.Is(err, errWatchEachKey) {
				prefix, index = "", 0
				continue
			} else if err != nil {
				return err
			}
			doc := documentOf(pair)
			if index == 0 || doc.Revision != revision {
				changed(driver.Change{Document: doc, Replaced: revision})
			}
			index, revision = next, doc.Revision
		}
	})
}

// awaitChange returns the key once the index is past after: the prefix's index,
// or without a prefix the key's own.
func (d *Driver) awaitChange(ctx context.Context, agent int64, prefix string, after uint64) (*api.KVPair, uint64, error) {
	if prefix == "" {
		ctx, cancel := context.WithTimeout(ctx, blockDeadline)
		defer cancel()
		return d.get(ctx, agent, after)
	}
	list, err := d.conn.awaitList(ctx, agent, prefix, after)
	if err != nil {
		return nil, 0, err
	}
	if list.index < after {
		return nil, 0, errRewound
	}
	for _, pair := range list.pairs {
		if pair.Key == d.key {
			return pair, list.index, nil
		}
	}
	return nil, list.index, nil
}

// sharedPrefix returns the prefix under which one query can watch all the keys
// of the connection, such as "orders/" for orders/{kind}, or else "".
// A blocking query holds a connection, and Consul allows a client's address 200.
func (c *connection) sharedPrefix() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.keys) < 2 || c.watchEachKey {
		return ""
	}
	prefix := c.keys[0]
	for _, key := range c.keys {
		if path.Dir(key) != path.Dir(c.keys[0]) {
			return ""
		}
		for !strings.HasPrefix(key, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	return strings.ToValidUTF8(prefix, "") // it may have ended within a character
}

// errWatchEachKey says that the prefix can't be watched, though its keys can.
var errWatchEachKey = errors.New("each key needs a query of its own")

type listing struct {
	pairs api.KVPairs
	index uint64
}

// awaitList returns the keys under a prefix once their index is past after.
// Watches that wait for the same index share one query.
func (c *connection) awaitList(ctx context.Context, agent int64, prefix string, after uint64) (listing, error) {
	for ctx.Err() == nil {
		shared := c.lists.DoChan(fmt.Sprint(agent, " ", after, " ", prefix), func() (any, error) { return c.list(ctx, agent, prefix, after) })
		select {
		case <-ctx.Done():
		case result := <-shared:
			// If the watch that made the query has ended, this one makes it again.
			if !errors.Is(result.Err, context.Canceled) {
				return result.Val.(listing), result.Err
			}
		}
	}
	return listing{}, ctx.Err()
}

func (c *connection) list(ctx context.Context, agent int64, prefix string, after uint64) (listing, error) {
	ctx, cancel := context.WithTimeout(ctx, blockDeadline)
	defer cancel()
	query, err := c.query(ctx, after)
	if err != nil {
		return listing{}, err
	}
	pairs, meta, err := c.agents[agent].List(prefix, query)
	index, err := indexOf(meta, err)

	c.mu.Lock()
	defer c.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(pairs), func(pair *api.KVPair) bool { return !slices.Contains(c.keys, pair.Key) })
	// With enable_key_list_policy, a token that may read the keys may not list them.
	if errors.Is(err, driver.ErrDenied) || len(pairs)-len(own) > maxOtherKeys {
		c.watchEachKey, err = true, errWatchEachKey
	}
	return listing{own, index}, err
}
