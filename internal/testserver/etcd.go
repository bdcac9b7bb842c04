package testserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const currentEtcdVersion = "v3.7.4"

var (
	etcdProgram        = &program{name: "etcd", install: fromConda("etcd", "3.4.16"), image: etcdImage("v3.4.16")}
	currentEtcdProgram = &program{name: "current etcd", install: buildEtcd, image: etcdImage(currentEtcdVersion)}
)

func etcdImage(version string) image {
	return image{"quay.io/coreos/etcd:" + version, []string{"/usr/local/bin/etcd"}}
}

// WithCurrentEtcd runs a current release of etcd in place of the oldest that
// Sluice supports. It takes minutes to compile, so outside CI the test is
// skipped until SLUICE_TEST_BUILD=1 has asked for it once.
func WithCurrentEtcd() Option { return func(o *options) { o.current = true } }

// Etcd starts an etcd cluster of one member. With WithAuth its user is root.
func Etcd(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	return EtcdCluster(tb, 1, opts...)[0]
}

// EtcdCluster starts an etcd cluster and waits until it has a leader.
func EtcdCluster(tb testing.TB, size int, opts ...Option) []*Server {
	tb.Helper()
	o := collect(opts)
	certs := o.certs(tb)
	members, peers := make([]*Server, size), make([]string, size)
	for i := range members {
		members[i], peers[i] = newEtcdMember(tb, "member"+strconv.Itoa(i), o, certs)
	}
	for _, s := range members {
		s.args = append(append(s.args, "--initial-cluster", strings.Join(peers, ",")), o.args...)
	}
	if o.auth {
		members[0].setUp = members[0].enableEtcdAuth
	}
	StartAll(members...)
	return members
}

// EtcdWithLearner starts a cluster of one voting member and one learner, which
// accepts connections and refuses nearly every call.
func EtcdWithLearner(tb testing.TB, opts ...Option) (voter, learner *Server) {
	tb.Helper()
	o := collect(opts)
	certs := o.certs(tb)
	voter, voterPeer := newEtcdMember(tb, "voter", o, certs)
	learner, learnerPeer := newEtcdMember(tb, "learner", o, certs)
	voter.args = append(voter.args, "--initial-cluster", voterPeer, "--strict-reconfig-check=false")
	voter.Start()
	_, peerURL, _ := strings.Cut(learnerPeer, "=")
	voter.await(func(ctx context.Context) error {
		_, err := voter.call(ctx, http.MethodPost, "/v3/cluster/member/add", fmt.Sprintf(`{"peerURLs":[%q],"isLearner":true}`, peerURL))
		return err
	})
	learner.args = append(learner.args, "--initial-cluster", voterPeer+","+learnerPeer, "--initial-cluster-state", "existing")
	learner.ready = learner.answers("/version")
	learner.Start()
	if o.auth {
		voter.await(voter.enableEtcdAuth)
	}
	return voter, learner
}

// newEtcdMember returns a member that has not been started, and its entry for --initial-cluster.
func newEtcdMember(tb testing.TB, name string, o options, certs *Certs) (s *Server, peer string) {
	tb.Helper()
	p := etcdProgram
	if o.current {
		p = currentEtcdProgram
	}
	port := reservePorts(tb)
	s = newServer(tb, p, port, certs)
	peerURL := "http://" + address(port+1)
	s.args = []string{
		"--name", name, "--data-dir", s.dataDir(),
		"--listen-client-urls", s.URL(), "--advertise-client-urls", s.URL(),
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
		"--heartbeat-interval", "50", "--election-timeout", "500", "--bcrypt-cost", "4",
	}
	if certs != nil {
		s.args = append(s.args, "--cert-file", certs.CertFile, "--key-file", certs.KeyFile)
	}
	if o.mutualTLS {
		s.args = append(s.args, "--client-cert-auth", "--trusted-ca-file", certs.CAFile)
	}
	if o.auth {
		s.User, s.Password = "root", password
	}
	if o.tokenTTL > 0 {
		s.args = append(s.args, "--auth-token-ttl", strconv.Itoa(int(o.tokenTTL.Seconds())))
	}
	s.ready = s.answers("/health")
	return s, name + "=" + peerURL
}

func (s *Server) enableEtcdAuth(ctx context.Context) error {
	for _, step := range []struct{ path, body string }{
		{"user/add", fmt.Sprintf(`{"name":"root","password":%q}`, s.Password)},
		{"role/add", `{"name":"root"}`},
		{"user/grant", `{"user":"root","role":"root"}`},
		{"enable", `{}`},
	} {
		reply, err := s.call(ctx, http.MethodPost, "/v3/auth/"+step.path, step.body)
		if err != nil && !strings.Contains(reply, "already exists") {
			return err
		}
	}
	return nil
}

// buildEtcd compiles the server in a module of its own, since go install
// refuses a module that has replace directives.
func buildEtcd() (installation, error) {
	const server = "go.etcd.io/etcd/server/v3"
	dir, err := cached("etcd-"+currentEtcdVersion, func(dir string) error {
		if !inCI() && os.Getenv("SLUICE_TEST_BUILD") == "" {
			return errors.New("it takes minutes to compile; set SLUICE_TEST_BUILD=1 to do so")
		}
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		module := fmt.Sprintf("module etcd\nrequire %s %s\n", server, currentEtcdVersion)
		if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte(module), 0o600); err != nil {
			return err
		}
		return run(dir, "go", "build", "-mod=mod", "-o", "etcd", server)
	})
	if err != nil {
		return installation{}, err
	}
	return binaryAt(filepath.Join(dir, "etcd"))
}
