package stores

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/etcd"
	"github.com/sluice/sluice/internal/testserver"
)

var etcdStore = store{
	scheme: "etcd",
	start:  testserver.Etcd,
	proxy:  testserver.NewProxy,
	put: func(server *testserver.Server, namespace, key string, data []byte) error {
		return withEtcd(server, func(ctx context.Context, client *clientv3.Client) error {
			op := clientv3.OpPut(namespace+key, string(data))
			if data == nil {
				op = clientv3.OpDelete(namespace + key)
			}
			_, err := client.Do(ctx, op)
			return err
		})
	},
	tooLarge:     1600 << 10,
	loginExpires: true,
}

func etcdClient(server *testserver.Server) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: []string{server.Addr}, Username: server.User, Password: server.Password,
		TLS: server.TLS.ClientConfig(), DialTimeout: 30 * time.Second, Logger: zap.NewNop(),
	})
}

func withEtcd(server *testserver.Server, do func(context.Context, *clientv3.Client) error) error {
	client, err := etcdClient(server)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return do(ctx, client)
}

func TestEtcd(t *testing.T) { etcdStore.test(t) }

func TestCurrentEtcd(t *testing.T) {
	current := etcdStore
	current.start = func(tb testing.TB, opts ...testserver.Option) *testserver.Server {
		opts = append(opts, testserver.WithCurrentEtcd())
		return testserver.Etcd(tb, opts...)
	}
	t.Run("History", func(t *testing.T) { etcdHistory(current.site(t, current.start(t))) })
	t.Run("Learner", func(t *testing.T) { etcdLearner(t, testserver.WithCurrentEtcd()) })
	current.test(t)
}

func TestEtcdPeculiarities(t *testing.T) {
	t.Parallel()
	server := testserver.Etcd(t)
	together(t, map[string]func(*testing.T){
		"Compaction":      func(t *testing.T) { etcdCompaction(etcdStore.site(t, server)) },
		"EmptyValue":      func(t *testing.T) { emptyValueIsRefused(etcdStore.site(t, server)) },
		"LeadingSlash":    func(t *testing.T) { etcdLeadingSlash(etcdStore.site(t, server)) },
		"SuppliedClient":  func(t *testing.T) { etcdSuppliedClient(etcdStore.site(t, server)) },
		"Lease":           func(t *testing.T) { etcdWriteKeepsLease(etcdStore.site(t, server)) },
		"History":         func(t *testing.T) { etcdHistory(etcdStore.site(t, testserver.Etcd(t))) },
		"Learner":         func(t *testing.T) { etcdLearner(t) },
		"LearnerAndLogin": func(t *testing.T) { etcdLearner(t, testserver.WithAuth()) },
		"LostLeader":      etcdLostLeader,
		"RevokedAccess":   func(t *testing.T) { etcdRevokedAccess(etcdStore.site(t, testserver.Etcd(t, testserver.WithAuth()))) },
	})
}

// compactEtcd drops all history before the present.
func (t *site) compactEtcd() {
	t.must(withEtcd(t.server, func(ctx context.Context, client *clientv3.Client) error {
		reply, err := client.Get(ctx, t.name)
		if err == nil {
			_, err = client.Compact(ctx, reply.Header.Revision, clientv3.WithCompactPhysical())
		}
		return err
	}))
}

func etcdWriteKeepsLease(t *site) {
	t.must(withEtcd(t.server, func(ctx context.Context, client *clientv3.Client) error {
		lease, err := client.Grant(ctx, 3600)
		t.must(err)
		put, err := client.Put(ctx, t.name, "[]", clientv3.WithLease(lease.ID))
		t.must(err)
		_, err = t.open().Write(ctx, datasourcetest.Limit(1), strconv.FormatInt(put.Header.Revision, 10))
		t.must(err)
		reply, err := client.Get(ctx, t.name)
		if err == nil && reply.Kvs[0].Lease != int64(lease.ID) {
			t.Errorf("the key's lease is %d, want %d", reply.Kvs[0].Lease, lease.ID)
		}
		return err
	}))
}

func etcdHistory(t *site) {
	src, neighbour := t.open(), t.with(func(s *site) { s.name += "-neighbour" })
	const deleted = -1
	change := func(limits ...int) {
		for _, n := range limits {
			if neighbour.publish(n); n == deleted {
				t.must(t.key().Delete())
			} else {
				t.publish(n)
			}
		}
	}
	want := func(limits ...int) {
		t.Helper()
		versions, err := src.History(t.Context(), 100)
		t.must(err)
		if !slices.EqualFunc(versions, limits, func(v datasource.Version, n int) bool {
			return n == deleted && v.Revision == datasource.Absent || bytes.Equal(v.Data, datasourcetest.Limit(n))
		}) {
			t.Errorf("the history is %s, want the limits %v", versions, limits)
		}
	}
	want()
	change(1, 2, deleted, 3, deleted)
	want(deleted, 3, deleted, 2, 1)
	change(4, 5)
	want(5, 4, deleted, 3, deleted, 2, 1)
	t.compactEtcd()
	want(5)
	change(deleted, 6)
	want(6, deleted, 5)
}

// The client takes the members in turn, as they connect, and a learner refuses reads, writes and watches.
func etcdLearner(tt *testing.T, opts ...testserver.Option) {
	voter, learner := testserver.EtcdWithLearner(tt, opts...)
	direct := etcdStore.site(tt, voter)
	direct.publish(0)
	t := direct.through(voter.Addr, learner.Addr)
	for n := range 20 {
		src := t.open()
		doc, err := src.Read(t.Context())
		t.must(err)
		_, err = src.Write(t.Context(), datasourcetest.Limit(n+1), doc.Revision)
		t.must(errors.Join(err, src.Close()))
	}
	f := t.follow(30, datasource.WithPollInterval(time.Hour))
	t.watchBrings(f, 31)
}

func etcdCompaction(t *site) {
	t, link := t.behindProxy()
	f := t.follow(1, datasource.WithPollInterval(time.Hour))
	link.Cut()
	t.publish(2)
	t.publish(3)
	t.compactEtcd()
	link.Heal()
	t.recovers(f, 3)
	t.watchBrings(f, 4)

	// A deletion at the very revision of a compaction is one that a resumed watch misses.
	link.Cut()
	t.must(t.key().Delete())
	t.compactEtcd()
	link.Heal()
	f.AwaitHealth(datasource.Missing)
}

func emptyValueIsRefused(t *site) {
	f := t.follow(1)
	t.must(t.key().Put([]byte{}))
	if s := f.Await("a refusal", func(s datasource.Status) bool { return s.Refused == 1 }); s.Health != datasource.OK {
		t.Errorf("status %+v, want ok", s)
	}
	f.WantLimits(1)
}

func etcdLeadingSlash(t *site) {
	t.follow(1)
	rooted := t.with(func(s *site) { s.name = "/" + s.name }).follow(2)
	if name := rooted.Status().Source; name != "etcd://"+t.hosts+"//"+t.name {
		t.Errorf("the source is named %s", name)
	}
}

func etcdSuppliedClient(t *site) {
	client, err := etcdClient(t.server)
	t.must(err)
	defer client.Close()
	t.followsAndLeavesOpen(datasource.New(etcd.New(client, t.name)), func() error {
		_, err := client.Get(t.Context(), t.name)
		return err
	})
}

// followsAndLeavesOpen checks a source made from a client of the program's.
func (t *site) followsAndLeavesOpen(src *datasource.Source, useClient func() error) {
	if want := t.open().Name(); src.Name() != want {
		t.Errorf("the source is named %s, want %s", src.Name(), want)
	}
	t.publish(1)
	f, err := datasourcetest.Follow(t.T, src, datasource.WithPollInterval(time.Hour))
	t.must(err)
	awaitReads(f, 1)
	_, err = src.Write(t.Context(), datasourcetest.Limit(2), f.Status().Revision)
	t.must(err)
	f.AwaitLimit(2)
	t.must(f.Close())
	t.must(useClient())
}

func etcdLostLeader(tt *testing.T) {
	members := testserver.EtcdCluster(tt, 3)
	t := etcdStore.site(tt, members[0]).through(testserver.Addrs(members)...)
	f := t.follow(1)

	members[1].Kill()
	members[2].Kill()
	f.AwaitHealth(datasource.Unreachable)
	if _, err := t.open().Write(t.Context(), datasourcetest.Limit(9), datasource.Absent); err == nil {
		t.Error("a write succeeded without a quorum")
	}
	members[1].Start()
	t.publish(2)
	t.recovers(f, 2)
	f.WantLimits(1, 2)
}

func etcdRevokedAccess(t *site) {
	asRoot := func(do func(context.Context, *clientv3.Client) error) { t.must(withEtcd(t.server, do)) }
	second := func(_ any, err error) error { return err }
	asRoot(func(ctx context.Context, c *clientv3.Client) error {
		return errors.Join(
			second(c.UserAdd(ctx, "app", "first")),
			second(c.RoleAdd(ctx, "reader")),
			second(c.RoleGrantPermission(ctx, "reader", t.name, "", clientv3.PermissionType(clientv3.PermRead))),
			second(c.UserGrantRole(ctx, "app", "reader")))
	})
	app := t.with(func(s *site) { s.user, s.password = "app", "first" })
	f := app.follow(1)
	if _, err := app.open().Write(t.Context(), datasourcetest.Limit(9), f.Status().Revision); !errors.Is(err, datasource.ErrDenied) {
		t.Errorf("Write as a reader: %v, want ErrDenied", err)
	}

	asRoot(func(ctx context.Context, c *clientv3.Client) error {
		return second(c.UserChangePassword(ctx, "app", "second"))
	})
	f.AwaitHealth(datasource.Denied)
	t.publish(2)
	asRoot(func(ctx context.Context, c *clientv3.Client) error {
		return second(c.UserChangePassword(ctx, "app", "first"))
	})
	t.recovers(f, 2)
	f.WantLimits(1, 2)
}

func TestEtcdEnvironment(tt *testing.T) {
	server := testserver.Etcd(tt, testserver.WithAuth(), testserver.WithTLS())
	t := etcdStore.site(tt, server)
	t.publish(1)
	t.Setenv("ETCDCTL_ENDPOINTS", server.URL())
	t.Setenv("ETCDCTL_CACERT", server.TLS.CAFile)
	t.Setenv("ETCDCTL_USER", server.User+":"+server.Password)
	t.readsWithABareURL()
}

func (t *site) readsWithABareURL() {
	src, err := datasource.Open(t.Context(), t.store.scheme+":///"+t.name)
	t.must(err)
	defer src.Close()
	_, err = src.Read(t.Context())
	t.must(err)
	if !strings.Contains(src.Name(), t.server.Addr) {
		t.Errorf("the name %s does not give the host", src.Name())
	}
	t.wantNoSecret(src.Name())
}
