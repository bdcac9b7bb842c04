package ledger

import (
	"context"
	_ "embed"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed exchange.lua
	exchangeSource string
	exchangeHash   = redis.NewScript(exchangeSource).Hash()

	//go:embed attend.lua
	attendSource string
	attendScript = redis.NewScript(attendSource)
)

// Redis keeps ledgers on a single server, behind Sentinel or in a Redis Cluster.
type Redis struct {
	Client redis.UniversalClient
}

// once is a command that go-redis never sends again after a lost reply,
// whatever the client's options. Tokens given back twice would be spent twice.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// Exchange runs the requests in one round trip, each at most once. After an
// error any of them may have run.
func (r Redis) Exchange(ctx context.Context, requests []Request) ([]Reply, error) {
	cmds := make([]redis.Cmder, len(requests))
	for i := range requests {
		cmds[i] = requests[i].command(ctx, "evalsha", exchangeHash)
	}
	if err := r.pipeline(ctx, cmds); err != nil {
		// A server without the script has run nothing, so those can go again.
		var again []redis.Cmder
		for i, cmd := range cmds {
			switch {
			case redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT"):
				cmds[i] = requests[i].command(ctx, "eval", exchangeSource)
				again = append(again, cmds[i])
			case cmd.Err() != nil:
				return nil, cmd.Err()
			}
		}
		if len(again) > 0 {
			err = r.pipeline(ctx, again)
		}
		if err != nil {
			return nil, err
		}
	}

	replies := make([]Reply, len(requests))
	for i, cmd := range cmds {
		v, err := integers(cmd.(once).Cmd, 2+2*Span)
		if err != nil {
			return nil, err
		}
		replies[i] = Reply{
			Now:     time.Duration(v[0]) * time.Microsecond,
			Granted: v[1],
			Leased:  [Span]int64(v[2:]),
			Room:    [Span]int64(v[2+Span:]),
		}
	}
	return replies, nil
}

func (r Redis) pipeline(ctx context.Context, cmds []redis.Cmder) error {
	pipe := r.Client.Pipeline()
	if err := pipe.BatchProcess(ctx, cmds...); err != nil {
		return err
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (r *Request) command(ctx context.Context, verb, script string) once {
	width := r.Width.Milliseconds()
	ttl := (r.Buckets + Span + 1) * width // until the furthest lease has left every window
	args := make([]any, 0, 11+5*len(r.Entries))
	args = append(args, verb, script, 1, r.Key, width, r.Buckets, r.Limit, r.Need, r.Least, r.Leasing, ttl)
	for _, e := range r.Entries {
		args = append(args, e.Bucket*width, e.Unused, e.Cleared, e.Want, e.Spare)
	}
	return once{redis.NewCmd(ctx, args...)}
}

// Attend records a presence and counts the fleet. It is safe to repeat.
func (r Redis) Attend(ctx context.Context, p Presence) (Census, error) {
	cmd := attendScript.Run(ctx, r.Client, []string{p.Key}, p.Instance, p.Members, p.Previous, p.TTL.Milliseconds(), p.Memory.Milliseconds())
	v, err := integers(cmd, 3)
	if err != nil {
		return Census{}, err
	}
	return Census{Size: int(v[0]), Joined: int(v[1]), Missing: int(v[2])}, nil
}

func integers(cmd *redis.Cmd, count int) ([]int64, error) {
	v, err := cmd.Int64Slice()
	if err == nil && len(v) != count {
		err = fmt.Errorf("a script returned %d values, not %d", len(v), count)
	}
	return v, err
}

// Node returns the address of the Redis Cluster node that holds key, and ""
// on any other kind of Redis.
func (r Redis) Node(ctx context.Context, key string) (string, error) {
	client, ok := r.Client.(*redis.ClusterClient)
	if !ok {
		return "", nil
	}
	node, err := client.MasterForKey(ctx, key)
	if err != nil {
		return "", err
	}
	return node.Options().Addr, nil
}

// Refresh rids the client of what a failover may have left it with.
func (r Redis) Refresh(ctx context.Context) {
	switch client := r.Client.(type) {
	case *redis.ClusterClient:
		// By itself it would look up its nodes a minute after one went silent.
		client.ReloadState(ctx)
	case *redis.Client:
		// Connections to a host that has vanished look open until they are used.
		// One at a time, each would cost a timeout.
		var pings sync.WaitGroup
		for range min(client.PoolStats().IdleConns, maxPings) {
			pings.Go(func() { client.Ping(ctx) })
		}
		pings.Wait()
	}
}

const maxPings = 32
