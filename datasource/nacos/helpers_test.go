package nacos_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients"
	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/internal/testserver"
)

var limit = datasourcetest.Limit

// A config is a data ID of one test's own, on a shared server.
type config struct {
	testserver.NacosConfig
	*testing.T
}

func newConfig(t *testing.T, server *testserver.Server) config {
	return config{testserver.NacosConfig{Server: server, DataID: "rules-" + rand.Text()}, t}
}

// run runs tests in parallel, each with a config of its own.
func run(t *testing.T, server *testserver.Server, tests map[string]func(config)) {
	var all sync.WaitGroup // they mostly wait, so t.Parallel's limit would waste time
	for name, test := range tests {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(newConfig(t, server)) }) })
	}
	all.Wait()
}

func (c config) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// url has the server's credentials and certificates, if any.
func (c config) url(hosts string) string {
	if c.Server.User != "" {
		hosts = url.UserPassword(c.Server.User, c.Server.Password).String() + "@" + hosts
	}
	query := url.Values{"group": {c.Group}, "namespace": {c.Namespace}}
	if certs := c.Server.TLS; certs != nil {
		query["tls-ca"], query["tls-cert"], query["tls-key"] = []string{certs.CAFile}, []string{certs.CertFile}, []string{certs.KeyFile}
	}
	return "nacos://" + hosts + "/" + c.DataID + "?" + query.Encode()
}

func (c config) open(url string) *datasource.Source {
	c.Helper()
	src, err := datasource.Open(c.Context(), url)
	c.must(err)
	c.Cleanup(func() { _ = src.Close() })
	return src
}

func (c config) direct() *datasource.Source { return c.open(c.url(c.Server.Addr)) }

// seed stores a document and waits until reads show it.
func (c config) seed(data []byte) datasource.Document {
	c.Helper()
	c.must(c.Put(data))
	return c.awaitStored(c.direct(), data)
}

func (c config) awaitStored(src *datasource.Source, data []byte) (doc datasource.Document) {
	c.Helper()
	c.eventually("the document to be read", func() (err error) {
		if doc, err = src.Read(c.Context()); err == nil && string(doc.Data) != string(data) {
			return errors.New("the content differs")
		}
		return err
	})
	return doc
}

func (c config) follow(src *datasource.Source, opts ...datasource.Option) *datasourcetest.Follower {
	c.Helper()
	f, err := datasourcetest.Follow(c.T, src, opts...)
	c.must(err)
	return f
}

func (c config) eventually(what string, try func() error) {
	c.Helper()
	for until := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(until) {
			c.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// readError returns the first error of src that is not a timeout of a busy machine.
func (c config) readError(src *datasource.Source) (err error) {
	c.Helper()
	c.eventually("an answer", func() error {
		if _, err = src.Read(c.Context()); errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return nil
	})
	return err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one that mentions %q", err, part)
		}
	}
}

// programsClient makes a client with the SDK's defaults, snapshots included.
func programsClient(t *testing.T, addr, namespace string) config_client.IConfigClient {
	t.Helper()
	host, portText, _ := net.SplitHostPort(addr)
	port, _ := strconv.ParseUint(portText, 10, 16)
	client, err := clients.NewConfigClient(vo.NacosClientParam{
		ClientConfig:  &constant.ClientConfig{NamespaceId: namespace, CacheDir: scratchDir(t), LogDir: scratchDir(t), LogLevel: "error"},
		ServerConfigs: []constant.ServerConfig{{IpAddr: host, Port: port}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.CloseClient)
	return client
}
