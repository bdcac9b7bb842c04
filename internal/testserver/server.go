// Package testserver starts real Redis, etcd, Consul and Nacos servers for
// tests and benchmarks, on free loopback ports, and breaks them on request.
//
//	redis := testserver.Redis(t, testserver.WithAuth())
//	link := testserver.NewProxy(t, redis.Addr)
//	// ... point the code under test at link.Addr ...
//	link.Freeze()
//	redis.Restart()
//
// A server ends with the test that started it. One that is not installed is
// fetched into the user's cache directory; if it can't be had, the test is
// skipped with the reason, or fails when the CI variable is set.
package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	loopback = "127.0.0.1"

	// startTimeout leaves room for a JVM on a busy two-core machine.
	startTimeout = 5 * time.Minute
	probeTimeout = 5 * time.Second
	probePause   = 50 * time.Millisecond

	// The space, slash and at sign catch code that forgets to escape a URL.
	password = "s3cret p@ss/word"
)

// An Option changes how a server is set up.
type Option func(*options)

type options struct {
	auth, tls, mutualTLS bool
	current              bool
	tokenTTL             time.Duration
	args                 []string
}

// WithAuth makes the server demand the credentials in its User and Password
// fields or, for Consul, Token.
func WithAuth() Option { return func(o *options) { o.auth = true } }

// WithTokenTTL is WithAuth with login tokens that expire after ttl, on etcd
// and Nacos.
func WithTokenTTL(ttl time.Duration) Option {
	return func(o *options) { o.auth, o.tokenTTL = true, ttl }
}

// WithTLS makes the server speak only TLS, under the authority in its TLS field.
func WithTLS() Option { return func(o *options) { o.tls = true } }

// WithMutualTLS is WithTLS, and the server demands a client certificate.
func WithMutualTLS() Option { return func(o *options) { o.tls, o.mutualTLS = true, true } }

// WithArgs adds to the server's command line.
func WithArgs(args ...string) Option {
	return func(o *options) { o.args = append(o.args, args...) }
}

func collect(opts []Option) options {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// A Server is one running server. It keeps its address and its data across
// Stop, Kill and Start. Its methods fail the test on error, and are not safe
// for concurrent use.
type Server struct {
	Addr           string // host:port for clients
	User, Password string // set by WithAuth, except on Consul
	Token          string // set by WithAuth on Consul
	TLS            *Certs // set by WithTLS

	tb        testing.TB
	program   *program
	launch    launcher
	dir       string // holds the log, configuration files and dataDir
	args      []string
	published []int                       // ports to publish from a container; with none it shares the host's network
	ready     func(context.Context) error // succeeds once clients are served
	setUp     func(context.Context) error // runs once on empty data; may be nil

	process Process // nil while stopped
	frozen  bool
	isSetUp bool
}

// A launcher runs a server in its directory, as a local process or in a container.
type launcher func(*Server) (Process, error)

func newServer(tb testing.TB, p *program, port int, certs *Certs) *Server {
	tb.Helper()
	s := &Server{Addr: address(port), TLS: certs, tb: tb, program: p, launch: require(tb, p), dir: tb.TempDir()}
	tb.Cleanup(s.Kill)
	return s
}

func (s *Server) logFile() string { return filepath.Join(s.dir, "server.log") }

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }

// Start starts a stopped server and waits until it serves clients. A member
// of an etcd cluster does so only with a quorum: see StartAll.
func (s *Server) Start() {
	s.tb.Helper()
	StartAll(s)
}

// StartAll starts those of the servers that are stopped, then waits for all.
func StartAll(servers ...*Server) {
	for _, s := range servers {
		s.tb.Helper()
		if s.process == nil {
			s.check(os.MkdirAll(s.dataDir(), 0o700))
			p, err := s.launch(s)
			s.check(err)
			s.process = p
		}
	}
	for _, s := range servers {
		s.await(s.ready)
		if s.setUp != nil && !s.isSetUp {
			s.await(s.setUp)
			s.isSetUp = true
		}
	}
}

// Stop shuts the server down in good order. It does nothing to a stopped one.
func (s *Server) Stop() {
	s.tb.Helper()
	s.Thaw()
	s.end(stopGrace)
}

// Kill ends the server as a crash would. It does nothing to a stopped one.
func (s *Server) Kill() {
	s.tb.Helper()
	s.end(0)
}

func (s *Server) end(grace time.Duration) {
	s.tb.Helper()
	if p := s.process; p != nil {
		s.process, s.frozen = nil, false
		s.check(p.Stop(grace))
	}
}

// Restart is Stop, then Start. Redis comes back empty unless it was started
// with WithArgs("--appendonly", "yes").
func (s *Server) Restart() {
	s.tb.Helper()
	s.Stop()
	s.Start()
}

// Freeze suspends the server: connections stay open, and nothing answers.
func (s *Server) Freeze() {
	s.tb.Helper()
	if s.process != nil && !s.frozen {
		s.check(s.process.Freeze())
		s.frozen = true
	}
}

// Thaw undoes Freeze.
func (s *Server) Thaw() {
	s.tb.Helper()
	if s.frozen {
		s.check(s.process.Thaw())
		s.frozen = false
	}
}

// Wipe kills the server and deletes its data, so that Start brings up an
// empty one with the same address and credentials.
func (s *Server) Wipe() {
	s.tb.Helper()
	s.Kill()
	s.check(os.RemoveAll(s.dataDir()))
	s.isSetUp = false
}

// Backup copies the server's data, restarting it to do so. The function that
// it returns kills the server and starts it on that copy, at the old revision.
func (s *Server) Backup() (restore func()) {
	s.tb.Helper()
	backup := s.tb.TempDir()
	s.Stop()
	s.check(os.CopyFS(backup, os.DirFS(s.dataDir())))
	s.Start()
	return func() {
		s.tb.Helper()
		s.Wipe()
		s.check(os.CopyFS(s.dataDir(), os.DirFS(backup)))
		s.isSetUp = true
		s.Start()
	}
}

// await repeats try until it succeeds, the server exits or time runs out.
func (s *Server) await(try func(context.Context) error) {
	s.tb.Helper()
	deadline := time.Now().Add(startTimeout)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		err := try(ctx)
		cancel()
		switch {
		case err == nil:
			return
		case s.process.Exited():
			s.check(errors.New("exited while starting"))
		case time.Now().After(deadline):
			s.check(fmt.Errorf("not ready after %v: %w", startTimeout, err))
		}
		time.Sleep(probePause)
	}
}

func (s *Server) check(err error) {
	s.tb.Helper()
	if err != nil {
		output, _ := os.ReadFile(s.logFile()) // there is none before the first start
		s.tb.Fatalf("%s at %s: %v\n%s", s.program.name, s.Addr, err, lastLines(output, 30))
	}
}

func lastLines(output []byte, n int) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Addrs returns the address of each server.
func Addrs(servers []*Server) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr
	}
	return addrs
}
