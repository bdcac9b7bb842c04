package testserver

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const kubernetesVersion = "1.34.3"

var kubernetesProgram = &program{name: "Kubernetes", install: func() (installation, error) {
	dir, err := condaPrefix("kubernetes-server", kubernetesVersion)
	if err != nil {
		return installation{}, err
	}
	return binaryAt(filepath.Join(dir, "bin", "kube-apiserver"))
}}

// Kubernetes starts an API server, which is [Heavy], on an etcd of its own. There
// are no nodes and no controllers. It always has TLS and RBAC, and Token may do
// anything, so it takes no options.
func Kubernetes(tb testing.TB, _ ...Option) *Server {
	tb.Helper()
	Heavy(tb, kubernetesProgram.name)
	port := reservePorts(tb)
	s := newServer(tb, kubernetesProgram, port, NewCerts(tb))
	s.Token = "5ec4e7ed-70ce-4000-8000-5ec4e7ed70ce"
	tokens := filepath.Join(s.dir, "tokens.csv")
	s.check(writeLines(tokens, s.Token+",admin,1,system:masters"))

	// etcd shares the server's directory, so that Wipe and Backup act on its data.
	etcd := newServer(tb, etcdProgram, port+1, nil)
	peerURL := "http://" + address(port+2)
	etcd.dir, etcd.args = s.dir, []string{
		"--data-dir", s.dataDir(), "--listen-client-urls", etcd.URL(), "--advertise-client-urls", etcd.URL(),
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--initial-cluster", "default=" + peerURL,
		"--heartbeat-interval", "50", "--election-timeout", "500",
	}
	etcd.ready = etcd.answers("/health")
	launchAPIServer := s.launch
	s.launch = func(s *Server) (Process, error) {
		etcd.Start()
		process, err := launchAPIServer(s)
		if err != nil {
			return nil, err
		}
		return controlPlane{Process: process, etcd: etcd}, nil
	}

	// Every address is on loopback, even the range for services, which nothing uses.
	s.args = []string{
		"--etcd-servers", etcd.URL(), "--bind-address", loopback, "--advertise-address", loopback,
		"--secure-port", strconv.Itoa(port), "--service-cluster-ip-range", "127.0.1.0/24", "--endpoint-reconciler-type", "none",
		"--tls-cert-file", s.TLS.CertFile, "--tls-private-key-file", s.TLS.KeyFile, "--cert-dir", s.dir,
		"--token-auth-file", tokens, "--authorization-mode", "RBAC",
		"--service-account-issuer", s.URL(), "--service-account-key-file", s.TLS.CertFile, "--service-account-signing-key-file", s.TLS.KeyFile,
	}
	s.ready = s.answers("/readyz")
	tb.Cleanup(s.Kill) // before etcd's own cleanup
	s.Start()
	return s
}

// CallKubernetes calls the API as its administrator, with a body in YAML or JSON.
// A PATCH is a server-side apply. It is safe for concurrent use.
func (s *Server) CallKubernetes(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, s.URL()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+s.Token)
	req.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	resp, err := (&http.Transport{TLSClientConfig: s.TLS.ClientConfig(), DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return reply, err
}

// A controlPlane is an API server that takes its etcd with it when it stops.
type controlPlane struct {
	Process
	etcd *Server
}

// Stop always kills the API server, which has no data and would wait a minute for its watches.
func (c controlPlane) Stop(grace time.Duration) error {
	err := c.Process.Stop(0)
	etcd := c.etcd.process
	c.etcd.process = nil
	return errors.Join(err, etcd.Stop(grace))
}
