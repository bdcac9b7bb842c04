package etcd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/history"
)

func init() {
	driver.Register("etcd", driver.Opener{
		DefaultPort:    "2379",
		Params:         driver.WithTLSParams("namespace"),
		DocumentParams: []string{"namespace"},
		Open:           open,
	})
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	var https bool
	if len(addr.Hosts) == 0 {
		addr.Hosts, https = splitEndpoints(strings.Split(cmp.Or(os.Getenv("ETCDCTL_ENDPOINTS"), "127.0.0.1:2379"), ","))
	}
	secure, err := addr.TLS(driver.TLS{
		Enabled:  https,
		CAFile:   os.Getenv("ETCDCTL_CACERT"),
		CertFile: os.Getenv("ETCDCTL_CERT"),
		KeyFile:  os.Getenv("ETCDCTL_KEY"),
	})
	if err != nil {
		return nil, err
	}
	tlsConfig, err := secure.Config()
	if err != nil {
		return nil, err
	}
	session, err := newSession(addr)
	if err != nil {
		return nil, err
	}
	return newDriver(addr, new(history.Tracker), &owned{config: clientv3.Config{
		Endpoints:            addr.Hosts,
		TLS:                  tlsConfig,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 4 * time.Second,
		MaxCallSendMsgSize:   driver.MaxSize + 1<<20, // the server's limit decides
		MaxUnaryRetries:      uint(len(addr.Hosts)),  // a read tries each member once
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(session.unary),
			grpc.WithChainStreamInterceptor(session.stream),
		},
	}}), nil
}

func newDriver(addr driver.Address, tracker *history.Tracker, link link) *Driver {
	addr.Key = addr.Params["namespace"] + addr.Key
	return &Driver{name: addr.Name(), hosts: addr.Hosts, key: addr.Key, link: link, history: tracker}
}

// Share returns a driver for another key, over this driver's connection.
func (d *Driver) Share(addr driver.Address) (driver.Driver, error) {
	addr.Hosts = d.hosts // they may have come from the environment
	return newDriver(addr, d.history, lent{d.link}), nil
}

// splitEndpoints returns the hosts of endpoints that may be URLs, and whether any is https.
func splitEndpoints(endpoints []string) (hosts []string, https bool) {
	for _, endpoint := range endpoints {
		host, secure := strings.CutPrefix(strings.TrimSpace(endpoint), "https://")
		host = strings.TrimSuffix(strings.TrimPrefix(host, "http://"), "/")
		hosts, https = append(hosts, host[strings.LastIndex(host, "@")+1:]), https || secure
	}
	return hosts, https
}

// owned is a client of the driver's own. One that got no answer is replaced,
// which drops dead connections and resets gRPC's backoff of up to two minutes.
type owned struct {
	config clientv3.Config

	mu      sync.Mutex
	current *clientv3.Client // nil until it is next needed
	closed  bool
}

func (o *owned) client() (client *clientv3.Client, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, errors.New("the driver is closed")
	}
	if o.current == nil {
		o.current, err = clientv3.New(o.config) // it has no credentials, so it does not block
	}
	return o.current, err
}

func (o *owned) failed(client *clientv3.Client) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current == client {
		o.dropLocked()
	}
}

func (o *owned) close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.dropLocked()
	return nil
}

func (o *owned) dropLocked() {
	if o.current != nil {
		_ = o.current.Close() // it fails only if closed already
		o.current = nil
	}
}
