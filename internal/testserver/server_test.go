package testserver

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestDataSurvivesRestartAndRestoreButNotWipe(t *testing.T) {
	t.Parallel()
	s := Consul(t, WithAuth(), WithMutualTLS())
	put := func(value string) {
		t.Helper()
		if _, err := s.call(t.Context(), http.MethodPut, "/v1/kv/key", value); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		if got, err := s.call(t.Context(), http.MethodGet, "/v1/kv/key?raw", ""); got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	put("old")
	restore := s.Backup()
	put("new")
	s.Kill()
	s.Start()
	expect("new")
	restore()
	expect("old")
	s.Wipe()
	s.Start()
	expect("")
}

func TestFrozenServerAnswersAfterThaw(t *testing.T) {
	t.Parallel()
	s := Etcd(t)
	s.Freeze()
	for s.ready(briefly(t)) == nil { // the signal takes a moment to arrive
		continue
	}
	s.Thaw()
	if err := s.answers("/version")(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestEtcdClusterDemandsCredentials(t *testing.T) {
	t.Parallel()
	members := EtcdCluster(t, 3, WithTokenTTL(time.Minute), WithMutualTLS())
	members[1].Kill()
	members[2].Kill()
	StartAll(members...)
	reply, err := members[2].call(t.Context(), http.MethodPost, "/v3/kv/range", `{"key":"YQ=="}`)
	if err == nil || !strings.Contains(reply, "permission denied") {
		t.Fatalf("a read without credentials gave %q, %v", reply, err)
	}
}

func TestSentinelPromotesReplica(t *testing.T) {
	t.Parallel()
	g := RedisSentinel(t, WithAuth(), WithTLS())
	g.Master.Kill()
	g.Replica.await(g.Replica.redisSays("role:master", "INFO", "replication"))
}

func TestRedisClusterSharesSlots(t *testing.T) {
	t.Parallel()
	nodes := RedisCluster(t, WithAuth(), WithMutualTLS())
	err := nodes[0].redisSays("OK", "SET", "a", 1)(t.Context())
	if err == nil || !strings.Contains(err.Error(), "MOVED 15495 "+nodes[2].Addr) {
		t.Fatalf("got %v, want a redirect to the last node", err)
	}
}
