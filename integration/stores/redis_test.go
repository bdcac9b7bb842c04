package stores

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
	_ "github.com/sluice/sluice/datasource/redis"
	"github.com/sluice/sluice/internal/testserver"
)

const severalRedisHosts = "several hosts are sentinels or a cluster, which TestRedisPeculiarities has"

var redisStore = store{
	scheme: "redis",
	start: func(tb testing.TB, opts ...testserver.Option) *testserver.Server {
		return testserver.Redis(tb, append(opts, testserver.WithArgs("--appendonly", "yes"))...)
	},
	proxy: testserver.NewProxy,
	// As Sentinel's samples do, it stores the document and then publishes it.
	put: func(server *testserver.Server, _, key string, data []byte) error {
		client, ctx := redisClient(server), context.Background()
		defer client.Close()
		if data == nil {
			return client.Del(ctx, key).Err()
		}
		return errors.Join(client.Set(ctx, key, data, 0).Err(), client.Publish(ctx, key, data).Err())
	},
	spell: func(u *url.URL, params url.Values) {
		if params.Has("tls-ca") {
			u.Scheme = "rediss"
		}
		rename(params, "tls-ca", "ca_file")
		rename(params, "tls-cert", "cert_file")
		rename(params, "tls-key", "key_file")
	},
	ownTests: map[string]func(*site){
		"EmptyValue":        emptyValueIsRefused,
		"PollsAreCheap":     pollsAreCheap(500_000),
		"EveryKind":         everyKind(3), // a subscription and a pool of two
		"JavaHearsWrites":   redisJavaHearsWrites,
		"MessagesAreHints":  redisMessagesAreHints,
		"LostMessage":       redisLostMessage,
		"LostWriteReply":    redisLostWriteReply,
		"LeastRights":       redisLeastRights,
		"Databases":         redisDatabases,
		"WrongType":         redisWrongType,
		"OversizedValue":    redisOversizedValue,
		"ClosesWhileFrozen": closesWhileFrozen,
	},
	skip: map[string]string{
		"FirstEndpointDown": severalRedisHosts, "EndpointsFreezeInTurn": severalRedisHosts, "LostReply": "see LostWriteReply",
	},
	tooLarge:       driver.MaxSize + 1,
	namespaceInKey: true,
}

func redisClient(server *testserver.Server) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: server.Addr, Password: server.Password, TLSConfig: server.TLS.ClientConfig()})
}

func (t *site) redis() *redis.Client {
	client := redisClient(t.server)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func (t *site) withParam(name, value string) *site {
	return t.with(func(s *site) { s.params.Set(name, value) })
}

func TestRedis(t *testing.T) { redisStore.test(t) }

func TestRedisPeculiarities(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"FlushAndEviction": func(t *testing.T) { redisFlushAndEviction(redisStore.site(t, testserver.Redis(t))) },
		"Sentinel":         redisSentinel,
		"Cluster":          redisCluster,
	})
}

// Java takes each message for the whole document, and never reads the key again.
func redisJavaHearsWrites(t *site) {
	t = t.withParam("channel", t.name+"-channel")
	java := t.redis().Subscribe(t.Context(), t.name+"-channel")
	defer java.Close()
	_, err := java.Receive(t.Context())
	t.must(err)
	hears := func(want string) {
		t.Helper()
		message, err := java.ReceiveMessage(t.Context())
		if t.must(err); message.Payload != want {
			t.Errorf("Java heard %q, want %q", message.Payload, want)
		}
	}
	f, err := t.bind(datasource.WithPollInterval(time.Hour))
	t.must(err)

	src := t.open()
	revision, err := src.Write(t.Context(), datasourcetest.Limit(1), datasource.Absent)
	t.must(err)
	hears(string(datasourcetest.Limit(1)))
	f.AwaitLimit(1)

	_, err = src.Write(t.Context(), datasourcetest.Limit(2), "stale")
	t.wantError(err, datasource.ErrConflict) // and nothing is published
	t.must(src.Delete(t.Context(), revision))
	hears("[]")
	f.Await("no rules, as in Java", func(s datasource.Status) bool { return s.Rules == 0 })
}

func redisMessagesAreHints(t *site) {
	f := t.follow(1, datasource.WithPollInterval(quickPoll))
	for _, unstored := range []string{string(datasourcetest.Limit(9)), "[]"} {
		t.must(t.redis().Publish(t.Context(), t.name, unstored).Err())
		awaitReads(f, 3)
	}
	t.must(t.key().Delete()) // that "[]" does not make this a deletion
	t.keepsRulesWhileMissing(f)

	t.must(t.redis().Set(t.Context(), t.name, datasourcetest.Limit(2), 0).Err()) // never published
	f.AwaitLimit(2)
	f.WantLimits(1, 2)
}

func redisLostMessage(t *site) {
	t, link := t.behindProxy()
	f := t.follow(1, datasource.WithPollInterval(time.Hour))
	link.Cut()
	t.publish(2)
	link.Heal()
	t.recovers(f, 2)
	t.watchBrings(f, 3)
}

func redisLostWriteReply(t *site) {
	direct := t.follow(1)
	t.write(2, direct.Status().Revision) // loads the script
	t, link := t.behindProxy()
	src := t.open()
	doc, err := src.Read(t.Context())
	t.must(err)
	_, err = src.Read(t.Context())
	t.must(err)

	link.DropReplies()
	done := make(chan error)
	go func() {
		_, err := src.Write(t.Context(), datasourcetest.Limit(3), doc.Revision)
		done <- err
	}()
	direct.AwaitLimit(3)
	link.Heal()
	t.must(<-done)
}

func redisLeastRights(t *site) {
	as := func(role string, rights ...any) *site {
		user := t.name + role
		t.must(t.redis().Do(t.Context(), append([]any{"ACL", "SETUSER", user, "on", ">pw", "~" + t.name, "&" + t.name}, rights...)...).Err())
		return t.with(func(s *site) { s.user, s.password = user, "pw" })
	}
	readers := []*datasourcetest.Follower{
		as("reader", "+get", "+subscribe", "+ping").follow(1, datasource.WithPollInterval(time.Hour)),
		as("no-strlen", "+get", "+subscribe", "+ping", "+eval", "+evalsha").follow(1, datasource.WithPollInterval(time.Hour)),
	}
	revision := readers[0].Status().Revision

	// A write that Java would not hear of is not made.
	write := []any{"+eval", "+evalsha", "+get", "+strlen", "+set", "+del"}
	_, err := as("silent", write...).open().Write(t.Context(), datasourcetest.Limit(9), revision)
	t.wantError(err, datasource.ErrDenied)

	as("writer", append(write, "+publish")...).write(2, revision)
	for _, f := range readers {
		f.AwaitLimit(2)
		f.WantLimits(1, 2)
	}
}

func redisDatabases(t *site) {
	first := t.withParam("db", "0").follow(1)
	other := t.withParam("db", "3")
	other.write(2, datasource.Absent)
	if name := other.open().Name(); name != first.Status().Source+"?db=3" {
		t.Errorf("the sources are named %s and %s", first.Status().Source, name)
	}
	awaitReads(first, 1)
	first.WantLimits(1)
}

func redisWrongType(t *site) {
	t.must(t.redis().HSet(t.Context(), t.name, "flow", "[]").Err())
	t.wantError(t.readError(), nil, "WRONGTYPE")
	_, err := t.open().Write(t.Context(), datasourcetest.Limit(1), datasource.Absent)
	t.wantError(err, driver.ErrNotStored, "WRONGTYPE")
}

func redisOversizedValue(t *site) {
	f := t.follow(1, datasource.WithPollInterval(quickPoll))
	t.must(t.redis().SetRange(t.Context(), t.name, driver.MaxSize, " ").Err())
	if s := f.Await("a refusal", func(s datasource.Status) bool { return s.LastRefusal.Current }); !strings.Contains(s.LastRefusal.Reason, "too large") {
		t.Errorf("status %+v", s)
	}
	f.WantLimits(1)
}

func redisFlushAndEviction(t *site) {
	admin := t.redis()
	f := t.follow(1, datasource.WithPollInterval(quickPoll))
	t.publish(2) // the watch has announced a change
	f.AwaitLimit(2)
	t.must(admin.FlushAll(t.Context()).Err())
	t.must(admin.ScriptFlush(t.Context()).Err())
	t.keepsRulesWhileMissing(f)
	t.write(3, datasource.Absent)
	f.AwaitLimit(3)

	t.must(admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, err := t.open().Write(t.Context(), datasourcetest.Limit(9), f.Status().Revision)
	t.wantError(err, driver.ErrNotStored, "OOM")
	t.must(admin.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	t.keepsRulesWhileMissing(f)
	f.WantLimits(1, 2, 3)
}

func redisSentinel(tt *testing.T) {
	group := testserver.RedisSentinel(tt, testserver.WithAuth())
	t := redisStore.site(tt, group.Master)
	t = t.through(t.deadHost(), group.Sentinel.Addr).withParam("master_name", testserver.SentinelMaster)
	f := t.follow(1)
	t.wantError(t.withParam("master_name", "mistyped").through(group.Sentinel.Addr).readError(), nil, "no master of that name")

	replica := redisStore.site(tt, group.Replica).with(func(s *site) { s.name = t.name })
	onReplica, err := replica.bind()
	t.must(err)
	_, err = replica.open().Write(t.Context(), datasourcetest.Limit(9), onReplica.AwaitLimit(1).Revision)
	t.wantError(err, driver.ErrNotStored, "READONLY")

	group.Master.Kill()
	f.AwaitHealth(datasource.Unreachable)
	t.write(2, f.AwaitLimit(1).Revision)
	f.AwaitLimit(2)
	f.WantLimits(1, 2)
}

func redisCluster(tt *testing.T) {
	nodes := testserver.RedisCluster(tt)
	t := redisStore.site(tt, nodes[0]).through(testserver.Addrs(nodes)...).withParam("cluster", "true")
	for _, key := range []string{"a", "b", "c"} { // one on each node
		t := t.with(func(s *site) { s.name = key }).withParam("channel", "elsewhere")
		t.write(1, datasource.Absent)
		f, err := t.bind(datasource.WithPollInterval(time.Hour))
		t.must(err)
		f.Await("quiet", func(s datasource.Status) bool { return time.Since(s.CheckedAt) > 1500*time.Millisecond })
		t.write(2, f.Status().Revision)
		f.AwaitLimit(2)
		_, err = t.open().Write(t.Context(), datasourcetest.Limit(3), "stale")
		t.wantError(err, datasource.ErrConflict)
	}
	t.wantError(redisStore.site(tt, nodes[0]).with(func(s *site) { s.name = "a" }).readError(), nil, "cluster=true")
}
