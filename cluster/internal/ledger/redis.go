package ledger

import (
	"bytes"
	"context"
	_ "embed"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed exchange.lua
	exchangeSource string
	exchangeScript = newScript(exchangeSource)

	//go:embed places.lua
	placesSource string
	placesScript = newScript(placesSource)

	//go:embed attend.lua
	attendSource string
	attendScript = redis.NewScript(attendSource)
)

type script struct{ source, hash string }

func newScript(source string) *script { return &script{source, redis.NewScript(source).Hash()} }

// Redis keeps ledgers on a single server, behind Sentinel or in a Redis Cluster.
type Redis struct {
	Client redis.UniversalClient

	checked   atomic.Bool // Check has had its answers
	unsharded atomic.Bool // one script may touch keys of different hash tags
}

// A run is one run of a script, for some of a round trip's requests.
type run struct {
	script  *script
	indexes []int
	cmd     *redis.StringCmd
}

// once is a command that go-redis never sends again after a lost reply,
// whatever the client's options. Tokens given back twice would be spent twice.
type once struct{ *redis.StringCmd }

func (once) NoRetry() bool { return true }

// Exchange runs the requests in one round trip and as few scripts as it can, each
// at most once. After an error any of them may have run. Calendars need now, which
// is Redis's time to within a day.
func (r *Redis) Exchange(ctx context.Context, now time.Duration, requests []Request) ([]Reply, error) {
	runs := r.group(requests)
	for _, run := range runs {
		run.cmd = redis.NewStringCmd(ctx, run.arguments(now, requests)...)
	}
	if err := r.send(ctx, runs); err != nil {
		// A server without the script has run nothing, so those can go again.
		var again []*run
		for _, run := range runs {
			switch err := run.cmd.Err(); {
			case redis.HasErrorPrefix(err, "NOSCRIPT"):
				run.cmd = redis.NewStringCmd(ctx, append([]any{"eval", run.script.source}, run.cmd.Args()[2:]...)...)
				again = append(again, run)
			case err != nil:
				return nil, err
			}
		}
		if len(again) > 0 {
			err = r.send(ctx, again)
		}
		if err != nil {
			return nil, err
		}
	}

	replies := make([]Reply, len(requests))
	for _, run := range runs {
		packed, _ := run.cmd.Bytes() // the errors were seen above
		if err := decodeReplies(packed, run.indexes, requests, replies); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// group puts requests for counters in one run, or on a sharded Redis in one for
// each hash tag. Each request for places has its own.
func (r *Redis) group(requests []Request) []*run {
	var runs []*run
	byTag, unsharded := map[string]*run{}, r.unsharded.Load()
	for i := range requests {
		if requests[i].Places != nil {
			runs = append(runs, &run{script: placesScript, indexes: []int{i}})
			continue
		}
		var tag string
		if !unsharded {
			tag = Tagged(requests[i].Key)
		}
		shared := byTag[tag]
		if shared == nil {
			shared = &run{script: exchangeScript}
			byTag[tag], runs = shared, append(runs, shared)
		}
		shared.indexes = append(shared.indexes, i)
	}
	return runs
}

func (r *run) arguments(now time.Duration, requests []Request) []any {
	args := make([]any, 0, len(r.indexes)+10)
	args = append(args, "evalsha", r.script.hash, len(r.indexes))
	for _, i := range r.indexes {
		args = append(args, requests[i].Key)
	}
	if q := &requests[r.indexes[0]]; q.Places != nil {
		return append(args, q.Places.Holder, q.Limit, q.Need, q.Least, q.Places.Keep, q.Places.Spare, q.Places.TTL.Milliseconds())
	}

	// Requests that differ only in their keys are sent once, with a count.
	var packed, previous []byte
	count := 0
	for _, i := range r.indexes {
		if packed = requests[i].appendTo(packed[:0], now); !bytes.Equal(packed, previous) {
			if count > 0 {
				args = append(args, count, previous)
			}
			count, previous = 0, bytes.Clone(packed)
		}
		count++
	}
	return append(args, count, previous)
}

func (r *Redis) send(ctx context.Context, runs []*run) error {
	pipe := r.Client.Pipeline()
	for _, run := range runs {
		if err := pipe.Process(ctx, once{run.cmd}); err != nil {
			return err
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

// Attend records a presence and counts the fleet. It is safe to repeat.
func (r *Redis) Attend(ctx context.Context, p Presence) (Census, error) {
	cmd := attendScript.Run(ctx, r.Client, []string{p.Key}, p.Instance, p.Members, p.Previous, p.TTL.Milliseconds(), p.Memory.Milliseconds())
	v, err := cmd.Int64Slice()
	if err == nil && len(v) != 3 {
		err = errBadReply
	}
	if err != nil {
		return Census{}, err
	}
	return Census{Size: int(v[0]), Joined: int(v[1]), Missing: int(v[2])}, nil
}

// Node returns the address of the Redis Cluster node that holds key, and ""
// on any other kind of Redis.
func (r *Redis) Node(ctx context.Context, key string) (string, error) {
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
func (r *Redis) Refresh(ctx context.Context) {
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
