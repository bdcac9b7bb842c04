package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// ErrUnsupported marks a server that answers, but will never run the scripts.
var ErrUnsupported = errors.New("this server can't run Sluice's scripts, which need Redis 5 or later, or Valkey, and the commands EVAL, EVALSHA and TIME")

// passingErrors are the ways in which a good Redis says "not now". Redis 5 and 6
// put them in the middle of a script's error, so they are looked for anywhere.
var passingErrors = []string{
	"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "BUSY", "OOM", "MISCONF", "NOREPLICAS",
	"max number of clients",
}

// Diagnose wraps the error of a first contact in ErrUnsupported if its cause is
// the kind of server or its settings, and not a passing state.
func (r *Redis) Diagnose(ctx context.Context, err error) error {
	if err == nil || slices.ContainsFunc(passingErrors, func(s string) bool { return strings.Contains(err.Error(), s) }) {
		return err
	}
	if _, replied := errors.AsType[redis.Error](err); replied && scriptError(err.Error()) {
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	// A proxy hangs up on a command that it does not know, as does a load balancer
	// with no Redis behind it. Only the proxy answers PING.
	if hungUp(err) && r.answersPing(ctx) && hungUp(r.Client.Time(ctx).Err()) {
		return fmt.Errorf("%w: it answers PING but hangs up on other commands, as Twemproxy does", ErrUnsupported)
	}
	return err
}

// scriptError reports whether Redis's text is about a script or a command in one,
// and is not, say, a proxy's word that Redis is unreachable.
func scriptError(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc([]string{"script", "eval", "command"}, func(word string) bool { return strings.Contains(text, word) })
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

// answersPing uses a bare connection, because go-redis opens each with HELLO.
func (r *Redis) answersPing(ctx context.Context) bool {
	client, ok := r.Client.(*redis.Client)
	if !ok {
		return false
	}
	o := client.Options()
	conn, err := o.Dialer(ctx, o.Network, o.Addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "*1\r\n$4\r\nPING\r\n"); err != nil {
		return false
	}
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}

// Check finds out, once, whether one script may touch keys of different hash
// tags. One address can hide several shards: some such services refuse the script,
// and others run it all on the first key's shard. So it writes keys in one script,
// and reads each back by itself. Until it has succeeded, tags are kept apart.
func (r *Redis) Check(ctx context.Context) {
	if _, single := r.Client.(*redis.Client); !single || r.checked.Load() {
		return
	}
	mark, keys := rand.Text(), make([]string, 24)
	for i := range keys {
		keys[i] = ShardKey(i) + "probe:" + mark
	}
	err := r.Client.Eval(ctx, "for _, key in ipairs(KEYS) do redis.call('SET', key, 1, 'PX', 5000) end return 1", keys).Err()
	if err == nil {
		_, err = r.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, key := range keys {
				pipe.Get(ctx, key)
			}
			return nil
		})
	}
	_, replied := errors.AsType[redis.Error](err)
	r.unsharded.Store(err == nil)
	r.checked.Store(err == nil || replied)
}
