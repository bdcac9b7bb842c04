package testserver

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
)

const sentinelVersion = "1.8.9"

var sentinelProgram = &program{name: "Java Sentinel", install: installSentinel}

//go:embed sentinel
var sentinelSources embed.FS

// JavaService starts an HTTP service that Java Sentinel guards, as a client of
// the token server at a loopback address. It answers 200 or 429 on two paths:
//
//   - /flow calls under the flow rule with flow ID 1. Its own limit is 0, so
//     only the token server can let a call through.
//   - /hot/COUNT/TYPE/VALUE, as in /hot/1/long/7, calls under the hot-parameter
//     rule with flow ID 1. Only the token server can refuse such a call.
func JavaService(tb testing.TB, namespace, tokenServer string) *Server {
	tb.Helper()
	_, port, err := net.SplitHostPort(tokenServer)
	if err != nil {
		tb.Fatal(err)
	}
	return startSentinel(tb, namespace, "Service.java", port)
}

// JavaTokenServer starts Java Sentinel's token server, with its cap on a
// namespace's requests lifted. Each limit is the fleet's total under a flow rule
// and a hot-parameter rule, whose flow IDs count from 1.
func JavaTokenServer(tb testing.TB, namespace string, limits ...float64) *Server {
	tb.Helper()
	var args []string
	for _, limit := range limits {
		args = append(args, fmt.Sprint(limit))
	}
	return startSentinel(tb, namespace, "TokenServer.java", args...)
}

func startSentinel(tb testing.TB, namespace, source string, args ...string) *Server {
	tb.Helper()
	port := reservePorts(tb)
	s := newServer(tb, sentinelProgram, port, nil)
	sources, _ := fs.Sub(sentinelSources, "sentinel") // fails only on a malformed name
	s.check(os.CopyFS(s.dir, sources))
	s.args = append([]string{
		"-XX:-UsePerfData", "--add-opens=java.base/java.net=ALL-UNNAMED", "-Djava.net.preferIPv4Stack=true",
		"-Dfile.encoding=UTF-8", "-Dproject.name=" + namespace, "-Dcsp.sentinel.log.dir=" + s.dir, "-Duser.home=" + s.dir,
		source, strconv.Itoa(port),
	}, args...)
	s.ready = s.accepts
	s.Start()
	return s
}

func installSentinel() (installation, error) {
	java, err := exec.LookPath("java")
	if err != nil {
		return installation{}, fmt.Errorf("it needs JDK 17 or later and Maven: %w", err)
	}
	dir, err := cached("sentinel-"+sentinelVersion, func(dir string) error {
		sources, _ := fs.Sub(sentinelSources, "sentinel")
		if err := os.CopyFS(dir, sources); err != nil {
			return err
		}
		return run(dir, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
			"-Dsentinel.version="+sentinelVersion, "-DincludeScope=runtime", "-DoutputDirectory=lib")
	})
	if err != nil {
		return installation{}, fmt.Errorf("it needs JDK 17 or later and Maven: %w", err)
	}
	return installation{launch: localLauncher([]string{java, "-cp", filepath.Join(dir, "lib", "*")}), version: sentinelVersion}, nil
}

// TokenServers builds the sluice command from the module at root, and starts
// replicas of "sluice token-server" with the given flags, each its own process.
func TokenServers(tb testing.TB, root string, replicas int, flags ...string) []*Server {
	tb.Helper()
	return sluiceServers(tb, root, "token-server", replicas, flags)
}

func sluiceServers(tb testing.TB, root, command string, replicas int, flags []string) []*Server {
	tb.Helper()
	binary := filepath.Join(tb.TempDir(), "sluice")
	if err := run(root, "go", slices.Concat([]string{"build", "-o", binary}, ownBuildFlags(), []string{"./cmd/sluice"})...); err != nil {
		tb.Fatal(err)
	}
	servers := make([]*Server, replicas)
	for i := range servers {
		s := &Server{
			Addr: FreeAddr(tb), tb: tb, dir: tb.TempDir(),
			program: &program{name: "sluice " + command}, launch: localLauncher([]string{binary}),
		}
		s.args, s.ready = append([]string{command, "--listen", s.Addr}, flags...), s.accepts
		tb.Cleanup(s.Kill)
		servers[i] = s
	}
	StartAll(servers...)
	return servers
}

// ownBuildFlags returns the flags that this test was compiled with. A build that
// repeats them finds its packages in the cache, which saves minutes.
func ownBuildFlags() (flags []string) {
	info, _ := debug.ReadBuildInfo() // there is always some in a module
	for _, setting := range info.Settings {
		if slices.Contains([]string{"-race", "-gcflags", "-tags"}, setting.Key) {
			flags = append(flags, setting.Key+"="+setting.Value)
		}
	}
	return flags
}

func (s *Server) accepts(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
