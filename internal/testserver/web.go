package testserver

import (
	"crypto/rand"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

const nginxVersion = "1.31.1"

//go:embed springconfig
var springConfigSources embed.FS

var (
	nginxProgram = &program{name: "nginx", install: func() (installation, error) {
		dir, err := condaPrefix("nginx", nginxVersion)
		return installation{launch: localLauncher([]string{filepath.Join(dir, "sbin", "nginx")}), version: nginxVersion}, err
	}}
	springConfigProgram = &program{
		name:    "Spring Cloud Config",
		install: fromMaven(springConfigSources, "springconfig", "4.3.0", "sluice.ConfigServer"),
	}
)

// Nginx starts a web server for the files of [Server.PutFile]. WithAuth asks for
// basic authentication, and WithArgs adds directives to the server block.
func Nginx(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	o := collect(opts)
	s := newServer(tb, nginxProgram, reservePorts(tb), o.certs(tb))
	config := []string{
		"daemon off; master_process off; pid nginx.pid; events {}", "http { server {", "access_log off;",
		"client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;",
		fmt.Sprintf("root %q;", s.dataDir()), "location = /ready { return 200; }",
	}
	if s.TLS == nil {
		config = append(config, "listen "+s.Addr+";")
	} else {
		config = append(config, "listen "+s.Addr+" ssl;", fmt.Sprintf("ssl_certificate %q; ssl_certificate_key %q;", s.TLS.CertFile, s.TLS.KeyFile))
	}
	if o.mutualTLS {
		config = append(config, fmt.Sprintf("ssl_verify_client on; ssl_client_certificate %q;", s.TLS.CAFile))
	}
	if o.auth {
		s.User, s.Password = "sluice", password
		s.check(writeLines(filepath.Join(s.dir, "users"), s.User+":{PLAIN}"+s.Password))
		config = append(config, "auth_basic rules; auth_basic_user_file users;")
	}
	configFile := filepath.Join(s.dir, "nginx.conf")
	s.check(writeLines(configFile, append(append(config, o.args...), "} }")...))
	s.args = []string{"-p", s.dir, "-c", configFile, "-e", "stderr"}
	if os.Geteuid() == 0 {
		s.args = append(s.args, "-g", "user root;") // the default is a group that Debian lacks
	}
	s.ready = s.answers("/ready")
	s.Start()
	return s
}

// SpringConfig starts a Spring Cloud Config server, which is [Heavy], on the files
// of [Server.PutFile]. It takes no options.
func SpringConfig(tb testing.TB, _ ...Option) *Server {
	tb.Helper()
	Heavy(tb, springConfigProgram.name)
	port := reservePorts(tb)
	s := newServer(tb, springConfigProgram, port, nil)
	s.args = []string{
		"--server.address=" + loopback, "--server.port=" + strconv.Itoa(port), "--server.shutdown=immediate",
		"--logging.level.root=WARN", "--spring.profiles.active=native",
		"--spring.cloud.config.server.native.search-locations=file:" + s.dataDir(),
	}
	s.ready = s.answers("/ready/default")
	s.Start()
	return s
}

// PutFile replaces a file that the server serves, in one step. nil deletes it.
// Unlike the server's other methods, it is safe for concurrent use.
func (s *Server) PutFile(name string, content []byte) error {
	path := s.FilePath(name)
	if content == nil {
		return os.Remove(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary := filepath.Join(s.dir, rand.Text())
	if err := os.WriteFile(temporary, content, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// FilePath returns where [Server.PutFile] keeps the named file.
func (s *Server) FilePath(name string) string { return filepath.Join(s.dataDir(), name) }
