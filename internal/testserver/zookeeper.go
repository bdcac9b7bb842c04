package testserver

import (
	"context"
	"crypto/tls"
	"embed"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

//go:embed zookeeper
var zooKeeperSources embed.FS

var zooKeeperProgram = &program{
	name:    "ZooKeeper",
	install: fromMaven(zooKeeperSources, "zookeeper", "3.9.6", "org.apache.zookeeper.server.ZooKeeperServerMain"),
}

// ZooKeeper starts a standalone ZooKeeper, which is [Heavy]. Anyone may connect to
// it. WithAuth only sets User and Password, for the ACL of the nodes that a test makes.
func ZooKeeper(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	Heavy(tb, zooKeeperProgram.name)
	o := collect(opts)
	port := reservePorts(tb)
	s := newServer(tb, zooKeeperProgram, port, o.certs(tb))
	if o.auth {
		s.User, s.Password = "sluice", password
	}
	config := []string{
		"dataDir=" + s.dataDir(), "forceSync=no", "preAllocSize=1024", "maxClientCnxns=0",
		"admin.enableServer=false", "4lw.commands.whitelist=srvr",
	}
	if s.TLS == nil {
		config = append(config, "clientPortAddress="+loopback, "clientPort="+strconv.Itoa(port))
	} else {
		// A key store in PEM is the key and the certificate in one file.
		key, err := os.ReadFile(s.TLS.KeyFile)
		s.check(err)
		cert, err := os.ReadFile(s.TLS.CertFile)
		s.check(err)
		keyStore := filepath.Join(s.dir, "server.pem")
		s.check(os.WriteFile(keyStore, append(key, cert...), 0o600))
		clientAuth := "none"
		if o.mutualTLS {
			clientAuth = "need"
		}
		config = append(config, "secureClientPortAddress="+loopback, "secureClientPort="+strconv.Itoa(port),
			"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
			"ssl.keyStore.location="+keyStore, "ssl.trustStore.location="+s.TLS.CAFile, "ssl.clientAuth="+clientAuth)
	}
	s.check(writeLines(filepath.Join(s.dir, "zoo.cfg"), config...))
	s.args = []string{"zoo.cfg"}
	s.ready = func(ctx context.Context) error {
		reply, err := s.zooKeeperStatus(ctx)
		if err == nil && !strings.Contains(reply, "Mode: standalone") {
			err = fmt.Errorf("srvr: %q", reply)
		}
		return err
	}
	s.Start()
	return s
}

// zooKeeperStatus returns the reply to the four-letter command srvr.
func (s *Server) zooKeeperStatus(ctx context.Context) (string, error) {
	dial := new(net.Dialer).DialContext
	if s.TLS != nil {
		dial = (&tls.Dialer{Config: s.TLS.ClientConfig()}).DialContext
	}
	conn, err := dial(ctx, "tcp", s.Addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}
