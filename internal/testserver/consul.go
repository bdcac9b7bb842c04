package testserver

import (
	"fmt"
	"testing"
)

var consulProgram = &program{name: "Consul", install: fromConda("consul", "1.7.3"), image: image{"consul:1.7.3", []string{"consul"}}}

// Consul starts a Consul cluster of one server, with its data on disk. With
// WithAuth it denies all by default, and Token may do anything.
func Consul(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	o := collect(opts)
	port := reservePorts(tb)
	s := newServer(tb, consulProgram, port, o.certs(tb))

	listener := fmt.Sprintf("http = %d", port)
	config := "disable_update_check = true\nperformance { raft_multiplier = 1 }\n" +
		"limits { http_max_conns_per_client = 2000 }\n"
	if s.TLS != nil {
		listener = fmt.Sprintf("http = -1, https = %d", port)
		config += fmt.Sprintf("ca_file = %q\ncert_file = %q\nkey_file = %q\nverify_incoming_https = %t\n",
			s.TLS.CAFile, s.TLS.CertFile, s.TLS.KeyFile, o.mutualTLS)
	}
	config += fmt.Sprintf("ports { %s, server = %d, serf_lan = %d, serf_wan = -1, dns = -1 }\n", listener, port+1, port+2)
	if o.auth {
		s.Token = "5ec4e7ed-70ce-4000-8000-5ec4e7ed70ce"
		config += fmt.Sprintf(`acl { enabled = true, default_policy = "deny", tokens { master = %q } }`, s.Token)
	}
	s.args = append([]string{
		"agent", "-server", "-bootstrap", "-node", "test", "-data-dir", s.dataDir(),
		"-bind", loopback, "-client", loopback, "-hcl", config,
	}, o.args...)
	// A consistent read needs a leader that has caught up with its log.
	s.ready = s.answers("/v1/catalog/nodes?consistent")
	if o.auth {
		s.ready = s.answers("/v1/acl/token/self?consistent")
	}
	s.Start()
	return s
}
