// Package redis is the driver for rules kept in one Redis string, where Java
// Sentinel's Redis data source reads them. Importing it lets datasource.Open take
//
//	redis://user:password@host:6379/KEY?channel=CHANNEL&db=N
//
// A write stores the document and publishes it on the channel, whose default is the
// key's name. Use rediss:// for TLS, with the parameters ca_file, cert_file and
// key_file. Several hosts need master_name=NAME for Redis Sentinel, or cluster=true
// for Redis Cluster. The password may also come from REDISCLI_AUTH.
//
// A key that vanishes keeps its rules in force, since an eviction or a flush looks
// the same as a deletion. A revision is the SHA-1 of the document.
package redis

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

// noRules is published when a key is deleted, or Java would keep its rules.
const noRules = "[]"

// What readScript returns in place of a document. A nil reply would be mistaken
// for that of a sentinel which does not know the master.
const (
	replyAbsent int64 = iota
	replyUnchanged
	replyTooLarge
)

// readScript takes a revision and a size limit.
var readScript = goredis.NewScript(`
if redis.call('STRLEN', KEYS[1]) > tonumber(ARGV[2]) then return 2 end
local stored = redis.call('GET', KEYS[1])
if not stored then return 0 end
if redis.sha1hex(stored) == ARGV[1] then return 1 end
return stored`)

// writeScript takes a revision, a channel, a message, and "set" or "delete". It
// returns 0 for a conflict. Redis keeps what a script wrote before it failed, so
// the script undoes a change that it may not publish: Java would never hear of it.
var writeScript = goredis.NewScript(`
local function store(value)
	if value then redis.call('SET', KEYS[1], value) else redis.call('DEL', KEYS[1]) end
end
local stored = redis.call('GET', KEYS[1])
if (stored and redis.sha1hex(stored) or '') ~= ARGV[1] then return 0 end
store(ARGV[4] == 'set' and ARGV[3])
local published = redis.pcall('PUBLISH', ARGV[2], ARGV[3])
if type(published) == 'table' then
	store(stored)
	return published
end
return 1`)

// A key is the driver for one Redis key.
type key struct {
	conn               *connection
	ownsConnection     bool
	name, key, channel string
	// cleared says that "[]" was published after the key was last found. If the key
	// is now gone, someone deleted it on purpose and Java has cleared its rules.
	cleared atomic.Bool
}

func (d *key) Name() string { return d.name }

func (d *key) Close() error {
	if !d.ownsConnection {
		return nil
	}
	return d.conn.client.Close()
}

func (d *key) Read(ctx context.Context) (driver.Document, error) {
	return d.ReadIfChanged(ctx, driver.Absent)
}

func (d *key) ReadIfChanged(ctx context.Context, revision string) (driver.Document, error) {
	cleared := d.cleared.Load()
	reply, err := d.fetch(ctx, revision)
	if err != nil {
		// An error about this key, such as its type, says nothing of the shared subscription.
		if _, answered := errors.AsType[goredis.Error](err); !answered && !errors.Is(err, context.Canceled) {
			d.conn.messages.Break(err)
		}
		return driver.Document{}, explain(err)
	}
	if reply == replyAbsent {
		if cleared {
			return driver.Document{}, fmt.Errorf("%w: key %q was deleted", driver.ErrNotFound, d.key)
		}
		return driver.Document{}, fmt.Errorf("%w: key %q", driver.ErrVanished, d.key)
	}
	if cleared {
		d.cleared.Store(false)
	}
	text, _ := reply.(string)
	switch {
	case reply == replyUnchanged:
		return driver.Document{}, driver.ErrUnchanged
	case reply == replyTooLarge, len(text) > driver.MaxSize:
		return driver.Document{}, fmt.Errorf("%w: it is over %d bytes", driver.ErrTooLarge, driver.MaxSize)
	}
	data := []byte(text)
	return driver.Document{Data: data, Revision: revisionOf(data)}, nil
}

// fetch returns the key's value as a string, or one of the reply constants. A
// reader with no right to run scripts fetches the whole value each time.
func (d *key) fetch(ctx context.Context, revision string) (any, error) {
	if !d.conn.noScripts.Load() {
		reply, err := readScript.Run(ctx, d.conn.client, []string{d.key}, revision, driver.MaxSize).Result()
		if !isForbidden(err) && !goredis.HasErrorPrefix(err, "unknown command") {
			return reply, err
		}
	}
	text, err := d.conn.client.Get(ctx, d.key).Result()
	if err != nil && !errors.Is(err, goredis.Nil) {
		return nil, err
	}
	d.conn.noScripts.Store(true)
	if err != nil {
		return replyAbsent, nil
	}
	return text, nil
}

func (d *key) Watch(ctx context.Context, changed func(driver.Change)) error {
	defer d.cleared.Store(false)
	inPlace := false
	return d.conn.messages.Listen(ctx, func(m message) {
		if inPlace && m.channel != d.channel {
			return
		}
		// The message is only a hint: anyone can publish a document without storing it.
		d.cleared.Store(inPlace && m.noRules)
		inPlace = true
		changed(driver.Change{})
	})
}

func (d *key) Write(ctx context.Context, data []byte, ifRevision string) (string, error) {
	if err := d.change(ctx, ifRevision, data, "set"); err != nil {
		return "", err
	}
	return revisionOf(data), nil
}

func (d *key) Delete(ctx context.Context, ifRevision string) error {
	return d.change(ctx, ifRevision, []byte(noRules), "delete")
}

func (d *key) change(ctx context.Context, ifRevision string, message []byte, action string) error {
	done, err := writeScript.Run(ctx, d.conn.client, []string{d.key}, ifRevision, d.channel, message, action).Bool()
	_, resends := d.conn.client.(*goredis.ClusterClient)
	_, answered := errors.AsType[goredis.Error](err)
	switch {
	case answered: // such as a full memory, or a replica
		return fmt.Errorf("%w: %w", driver.ErrNotStored, explain(err))
	case err != nil:
		return explain(err)
	case !done && resends:
		return errors.Join(driver.ErrConflict, driver.ErrUncertain)
	case !done:
		return driver.ErrConflict
	}
	return nil
}

// revisionOf uses SHA-1 because it is the only hash that a Redis script has.
func revisionOf(data []byte) string {
	sum := sha1.Sum(data)
	return hex.EncodeToString(sum[:])
}

// isForbidden reports whether the user's ACL forbids a command, or one in a script.
func isForbidden(err error) bool {
	return goredis.IsPermissionError(err) ||
		goredis.HasErrorPrefix(err, "ACL failure in script") || // Redis 7.2 and later
		goredis.HasErrorPrefix(err, "The user executing the script")
}

// explain makes an error from go-redis fit to be shown.
func explain(err error) error {
	if _, moved := goredis.IsMovedError(err); moved {
		return fmt.Errorf("this is a Redis Cluster; add ?cluster=true: %w", err)
	}
	if goredis.IsAuthError(err) || isForbidden(err) {
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	}
	return redisclient.Explain(err)
}
