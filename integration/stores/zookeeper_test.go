package stores

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
	_ "github.com/sluice/sluice/datasource/zookeeper"
	"github.com/sluice/sluice/internal/testserver"
)

var zooKeeperStore = store{
	scheme: "zookeeper",
	start:  testserver.ZooKeeper,
	proxy:  testserver.NewProxy,
	put: func(server *testserver.Server, _, key string, data []byte) error {
		conn, err := zooKeeperClient(server)
		if err != nil {
			return err
		}
		defer conn.Close()
		node := "/" + key
		if data == nil {
			return conn.Delete(node, -1)
		}
		if _, err = conn.Set(node, data, -1); !errors.Is(err, zk.ErrNoNode) {
			return err
		}
		acl := zk.WorldACL(zk.PermAll)
		_, _ = conn.Create(path.Dir(node), nil, zk.FlagPersistent, acl) // it may exist
		if server.User != "" {
			acl = zk.AuthACL(zk.PermAll)
		}
		_, err = conn.Create(node, data, zk.FlagPersistent, acl)
		return err
	},
	ownTests: map[string]func(*site){
		"EmptyValue":        emptyValueIsRefused,
		"PollsAreCheap":     pollsAreCheap(500_000),
		"EveryKind":         everyKind(1),
		"CreatedAgain":      zooKeeperCreatedAgain,
		"LargestValue":      zooKeeperLargestValue,
		"NewNodes":          zooKeeperNewNodes,
		"WrongKindOfServer": wrongKindOfServer("client port"),
		"ClosesWhileFrozen": closesWhileFrozen,
	},
	heavy:          true,
	tooLarge:       1 << 20,
	namespaceInKey: true,
}

func TestZooKeeper(t *testing.T) { zooKeeperStore.test(t) }

func zooKeeperClient(server *testserver.Server) (*zk.Conn, error) {
	dial := net.DialTimeout
	if config := server.TLS.ClientConfig(); config != nil {
		dial = func(network, address string, _ time.Duration) (net.Conn, error) {
			return tls.Dial(network, address, config)
		}
	}
	conn, _, err := zk.Connect([]string{server.Addr}, time.Minute, zk.WithDialer(dial), zk.WithLogger(log.New(io.Discard, "", 0)))
	if err == nil && server.User != "" {
		if err = conn.AddAuth("digest", []byte(server.User+":"+server.Password)); err != nil {
			conn.Close()
		}
	}
	return conn, err
}

// Both nodes are at version 0, which is all that the server compares.
func zooKeeperCreatedAgain(t *site) {
	t.publish(1)
	src := t.open()
	first, err := src.Read(t.Context())
	t.must(err)
	t.must(t.key().Delete())
	t.publish(2)

	_, err = src.Write(t.Context(), datasourcetest.Limit(3), first.Revision)
	t.wantError(err, datasource.ErrConflict)
	t.wantError(src.Delete(t.Context(), first.Revision), datasource.ErrConflict)
}

func zooKeeperLargestValue(t *site) {
	_, err := t.open().Write(t.Context(), padded(7, 1_048_000), datasource.Absent)
	t.must(err)
	f, err := t.bind()
	t.must(err)
	f.WantLimits(7)
}

func zooKeeperNewNodes(t *site) {
	anonymous := func(at *site) *site { return at.with(func(s *site) { s.user = "" }) }
	under := func(suffix string) *site { return t.with(func(s *site) { s.name += suffix }) }

	// Under the open root, Java services can read a new node without logging in, and not change it.
	public := under("-public/group/rules")
	public.write(1, datasource.Absent)
	doc, err := anonymous(public).open().Read(t.Context())
	t.must(err)
	_, err = anonymous(public).open().Write(t.Context(), datasourcetest.Limit(9), doc.Revision)
	t.wantError(err, datasource.ErrDenied)
	anonymous(under("-public/group/neighbour")).write(1, datasource.Absent)

	// Under a private node it is private.
	t.publish(1)
	private := under("/child")
	private.write(2, datasource.Absent)
	t.wantError(anonymous(private).readError(), datasource.ErrDenied)

	src := t.open()
	parent, err := src.Read(t.Context())
	t.must(err)
	t.wantError(src.Delete(t.Context(), parent.Revision), driver.ErrNotStored, "children")
	if name := under("/child").with(func(s *site) { s.name = "/" + s.name }).open().Name(); strings.Count(name, "//") != 1 {
		t.Errorf("a path with a leading slash is named %s", name)
	}
}
