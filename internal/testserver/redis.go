package testserver

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

var redisProgram = chooseRedis()

// chooseRedis takes the program that SLUICE_TEST_REDIS names, so that the same tests
// can run on another version of Redis, or on Valkey.
func chooseRedis() *program {
	if path := os.Getenv("SLUICE_TEST_REDIS"); path != "" {
		return &program{name: filepath.Base(path), install: func() (installation, error) { return binaryAt(path) }}
	}
	return &program{name: "Redis", install: fromConda("redis-server", "8.8"), image: image{"redis:8.8", []string{"redis-server"}}}
}

// SentinelMaster is the name under which RedisSentinel's sentinel knows the master.
const SentinelMaster = "mymaster"

// Redis starts one Redis server, which keeps nothing on disk.
func Redis(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	o := collect(opts)
	s := newRedis(tb, reservePorts(tb), o, o.certs(tb))
	s.Start()
	return s
}

// A SentinelGroup is a master and its replica, as they were at the start, and
// the sentinel that promotes the replica about a second after the master dies.
// With WithAuth all three take the same password.
type SentinelGroup struct {
	Master, Replica, Sentinel *Server
}

// RedisSentinel starts a group and waits until it is able to fail over.
func RedisSentinel(tb testing.TB, opts ...Option) SentinelGroup {
	tb.Helper()
	o := collect(opts)
	certs := o.certs(tb)
	masterPort := reservePorts(tb)
	g := SentinelGroup{
		Master:  newRedis(tb, masterPort, o, certs),
		Replica: newRedis(tb, reservePorts(tb), o, certs, "--replicaof", loopback, strconv.Itoa(masterPort)),
	}
	StartAll(g.Master, g.Replica)
	g.Replica.await(g.Replica.redisSays("master_link_status:up", "INFO", "replication"))

	o.args = nil
	g.Sentinel = newRedis(tb, reservePorts(tb), o, certs)
	config := fmt.Sprintf("sentinel monitor %[1]s %s %d 1\n"+
		"sentinel down-after-milliseconds %[1]s 1000\n"+
		"sentinel failover-timeout %[1]s 3000\n", SentinelMaster, loopback, masterPort)
	if o.auth {
		config += fmt.Sprintf("sentinel auth-pass %s %q\n", SentinelMaster, password)
	}
	configFile := filepath.Join(g.Sentinel.dir, "sentinel.conf")
	g.Sentinel.check(os.WriteFile(configFile, []byte(config), 0o600))
	g.Sentinel.args = append([]string{configFile, "--sentinel"}, g.Sentinel.args...)
	g.Sentinel.Start()
	g.Sentinel.await(g.Sentinel.redisSays("master-link-status ok", "SENTINEL", "REPLICAS", SentinelMaster))
	return g
}

// RedisCluster starts three masters that share the slots evenly, in order.
func RedisCluster(tb testing.TB, opts ...Option) []*Server {
	tb.Helper()
	const size, slots = 3, 16384
	o := collect(opts)
	certs := o.certs(tb)
	nodes, ports := make([]*Server, size), make([]int, size)
	for i := range nodes {
		ports[i] = reservePorts(tb)
		nodes[i] = newRedis(tb, ports[i], o, certs, "--cluster-enabled", "yes",
			"--cluster-port", strconv.Itoa(ports[i]+1), "--cluster-node-timeout", "3000")
	}
	StartAll(nodes...)
	for i, node := range nodes {
		node.await(node.redisSays("OK", "CLUSTER", "ADDSLOTSRANGE", i*slots/size, (i+1)*slots/size-1))
		for _, port := range ports[:i] {
			node.await(node.redisSays("OK", "CLUSTER", "MEET", loopback, port, port+1))
		}
	}
	for _, node := range nodes {
		// Without full coverage, a node is ok before it knows who has each slot.
		node.await(node.redisSays(fmt.Sprint("cluster_slots_ok:", slots), "CLUSTER", "INFO"))
		node.await(node.redisSays("cluster_state:ok", "CLUSTER", "INFO"))
	}
	return nodes
}

func newRedis(tb testing.TB, port int, o options, certs *Certs, args ...string) *Server {
	tb.Helper()
	s := newServer(tb, redisProgram, port, certs)
	s.args = []string{"--bind", loopback, "--dir", s.dataDir(), "--save", "", "--repl-diskless-sync-delay", "0"}
	if certs == nil {
		s.args = append(s.args, "--port", strconv.Itoa(port))
	} else {
		clientCerts := "no"
		if o.mutualTLS {
			clientCerts = "yes"
		}
		s.args = append(s.args, "--port", "0", "--tls-port", strconv.Itoa(port),
			"--tls-ca-cert-file", certs.CAFile, "--tls-cert-file", certs.CertFile, "--tls-key-file", certs.KeyFile,
			"--tls-auth-clients", clientCerts, "--tls-replication", "yes", "--tls-cluster", "yes")
	}
	if o.auth {
		s.User, s.Password = "default", password
		s.args = append(s.args, "--requirepass", password, "--masterauth", password)
	}
	s.args = append(append(s.args, args...), o.args...)
	s.ready = s.redisSays("PONG", "PING")
	return s
}

// redisSays returns a probe that sends command and looks for want in the reply.
func (s *Server) redisSays(want string, command ...any) func(context.Context) error {
	return func(ctx context.Context) error {
		// Dial first: go-redis would log each refusal and retry on its own.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		if config := s.TLS.ClientConfig(); config != nil {
			config.ServerName = loopback
			conn = tls.Client(conn, config)
		}
		client := redis.NewClient(&redis.Options{
			Dialer:   func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			Password: s.Password, Protocol: 2, MaxRetries: -1,
		})
		defer client.Close()
		reply, err := client.Do(ctx, command...).Result()
		if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
			err = fmt.Errorf("%v: no %q in %q", command, want, reply)
		}
		return err
	}
}
