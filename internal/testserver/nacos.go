package testserver

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
)

const (
	nacosVersion = "3.1.0-bugfix"

	// Nacos derives its other ports from the main one.
	nacosGRPCOffset = 1000
	nacosRaftOffset = -1000

	// jvmOptionsFile is read by java from the server's directory.
	jvmOptionsFile = "jvm.options"
)

var nacosProgram = &program{name: "Nacos", install: installNacos, image: image{
	name: "nacos/nacos-server:v3.1.0",
	// The image can't keep its Raft port on loopback, so it gets a network of its own.
	command: []string{
		"java", "@" + jvmOptionsFile, "-Dserver.address=0.0.0.0", "-Dnacos.remote.grpc.listen.ip=0.0.0.0",
		"-jar", "/home/nacos/target/nacos-server.jar",
	},
}}

//go:embed nacos
var nacosSources embed.FS

// Nacos starts a standalone Java Nacos with its embedded database. That takes
// some seconds, so tests should share one and each use their own data ID.
// With WithAuth its user is the administrator.
func Nacos(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	o := collect(opts)
	port := reservePorts(tb, nacosGRPCOffset, nacosRaftOffset)
	s := newServer(tb, nacosProgram, port, o.certs(tb))
	s.published = []int{port, port + nacosGRPCOffset}
	s.args = append([]string{"--spring.config.additional-location=file:conf/"}, o.args...)
	// The first path is that of Nacos 3, the second that of Nacos 2.
	started := either(s.answers("/nacos/v3/admin/core/state/readiness"), s.answers("/nacos/v1/console/health/readiness"))
	s.ready = func(ctx context.Context) error {
		if err := started(ctx); err != nil {
			return err
		}
		return s.warmUpNacos(ctx, address(port+nacosGRPCOffset))
	}
	if o.auth {
		s.User, s.Password = "nacos", password
		s.setUp = either(s.setsNacosPassword("/nacos/v3/auth/user/admin"), s.setsNacosPassword("/nacos/v1/auth/users/admin"))
	}

	s.check(os.Mkdir(filepath.Join(s.dir, "conf"), 0o700))
	s.check(writeLines(filepath.Join(s.dir, "conf", "application.properties"), nacosProperties(port, o, s.TLS)...))
	s.check(writeLines(filepath.Join(s.dir, jvmOptionsFile),
		"-Xms256m -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData",
		"--add-opens=java.base/java.lang=ALL-UNNAMED",
		"--add-opens=java.base/java.lang.reflect=ALL-UNNAMED",
		"--add-opens=java.base/java.util=ALL-UNNAMED",
		"-Dderby.system.durability=test",
		"-Dnacos.standalone=true -Dnacos.functionMode=config -Dnacos.deployment.type=server",
		"-Dnacos.server.ip="+loopback+" -Dnacos.remote.grpc.listen.ip="+loopback,
		fmt.Sprintf("-Dnacos.home=%[1]q -Duser.home=%[1]q -Djava.io.tmpdir=%[1]q", s.dir)))
	s.Start()
	return s
}

func nacosProperties(port int, o options, certs *Certs) []string {
	properties := []string{
		"server.address=" + loopback,
		"nacos.server.main.port=" + strconv.Itoa(port),
		"server.port=" + strconv.Itoa(port), // for Nacos 2
		"server.shutdown=immediate",
		"db.pool.config.connectionTimeout=120000", // creating the database is slow on a busy machine
		"server.error.include-message=ALWAYS",     // as in a release's own settings
		"management.elastic.metrics.export.enabled=false",
		"management.influx.metrics.export.enabled=false",
		"nacos.core.auth.system.type=nacos",
		"nacos.core.auth.enabled=" + strconv.FormatBool(o.auth),
		"nacos.core.auth.admin.enabled=" + strconv.FormatBool(o.auth),
		"nacos.core.auth.console.enabled=" + strconv.FormatBool(o.auth),
		"nacos.core.auth.caching.enabled=false",
		"nacos.core.auth.server.identity.key=test-identity",
		"nacos.core.auth.server.identity.value=test",
		"nacos.core.auth.plugin.nacos.token.secret.key=c2x1aWNlLXRlc3RzLW9ubHktc2x1aWNlLXRlc3RzLW9ubHk=",
	}
	if o.tokenTTL > 0 {
		properties = append(properties, fmt.Sprintf("nacos.core.auth.plugin.nacos.token.expire.seconds=%.0f", o.tokenTTL.Seconds()))
	}
	if certs != nil {
		const grpc = "nacos.remote.server.rpc.tls."
		properties = append(properties,
			"server.ssl.certificate=file:"+certs.CertFile,
			"server.ssl.certificate-private-key=file:"+certs.KeyFile,
			grpc+"enableTls=true",
			grpc+"compatibility=false",
			grpc+"certChainFile=file:"+certs.CertFile,
			grpc+"certPrivateKey=file:"+certs.KeyFile,
			grpc+"mutualAuthEnable="+strconv.FormatBool(o.mutualTLS),
			grpc+"trustAll=false",
			grpc+"trustCollectionCertFile=file:"+certs.CAFile)
	}
	return properties
}

func (s *Server) setsNacosPassword(path string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := s.call(ctx, http.MethodPost, path, url.Values{"password": {s.Password}}.Encode())
		return err
	}
}

// NacosSDKGoroutines names the functions in which the Nacos SDK can leave a
// goroutine blocked after its client is closed.
var NacosSDKGoroutines = []string{
	"gopkg.in/natefinch/lumberjack%2ev2.(*Logger).millRun",
	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client.(*ConfigClient).asyncNotifyListenConfig.func1",
	"github.com/nacos-group/nacos-sdk-go/v2/common/remote/rpc.(*RpcClient).notifyConnectionChange",
}

// SkipIfNacosSDKRaces skips a test of the Nacos SDK if the race detector would
// fail it for the SDK's own races, which show whenever it connects.
func SkipIfNacosSDKRaces(tb testing.TB) {
	tb.Helper()
	info, _ := debug.ReadBuildInfo()
	if build := fmt.Sprint(info); strings.Contains(build, "-race=true") && !strings.Contains(build, "-race=false") {
		Unavailable(tb, "Nacos", errors.New("its SDK races with itself; use make test, or go test without -race"))
	}
}

// NewNacosProxy is NewProxy for both of the ports that a Nacos client uses.
func NewNacosProxy(tb testing.TB, upstream string) *Proxy {
	tb.Helper()
	to, err := net.ResolveTCPAddr("tcp", upstream)
	if err != nil {
		tb.Fatal(err)
	}
	port := reservePorts(tb, nacosGRPCOffset)
	p := newProxy(tb, address(port))
	p.forward(p.Addr, upstream)
	p.forward(address(port+nacosGRPCOffset), address(to.Port+nacosGRPCOffset))
	return p
}

// installNacos gets the jars through Maven and compiles their launcher, unless
// SLUICE_TEST_NACOS_JAR names the nacos-server.jar of a release.
func installNacos() (installation, error) {
	java, err := exec.LookPath("java")
	if err != nil {
		return installation{}, fmt.Errorf("it needs JDK 17 or later and Maven: %w", err)
	}
	if jar := os.Getenv("SLUICE_TEST_NACOS_JAR"); jar != "" {
		return installation{launch: localLauncher([]string{java, "@" + jvmOptionsFile, "-jar", jar}), version: "from " + jar}, nil
	}
	jars := filepath.Join("lib", "*")
	dir, err := cached("nacos-"+nacosVersion, func(dir string) error {
		sources, _ := fs.Sub(nacosSources, "nacos") // fails only on a malformed name
		if err := os.CopyFS(dir, sources); err != nil {
			return err
		}
		if err := run(dir, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
			"-Dnacos.version="+nacosVersion, "-DincludeScope=runtime", "-DoutputDirectory=lib"); err != nil {
			return err
		}
		return run(dir, "javac", "-proc:none", "--release", "17", "-cp", jars, "Launcher.java")
	})
	if err != nil {
		return installation{}, fmt.Errorf("it needs JDK 17 or later and Maven: %w", err)
	}
	// Nacos needs two builds of Hessian, and the newer must come first.
	hessian := filepath.Join(dir, "lib", "hessian-4.0.63.jar")
	classPath := strings.Join([]string{dir, hessian, filepath.Join(dir, jars)}, string(os.PathListSeparator))
	return installation{
		launch:  localLauncher([]string{java, "@" + jvmOptionsFile, "-cp", classPath, "Launcher"}),
		version: nacosVersion + " (Java)",
	}, nil
}

func either(first, second func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		errFirst := first(ctx)
		if errFirst == nil {
			return nil
		}
		if err := second(ctx); err != nil {
			return errors.Join(errFirst, err)
		}
		return nil
	}
}

func writeLines(path string, lines ...string) error {
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}
