package redis

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/internal/endpoint"
	"github.com/sluice/sluice/internal/endpoint/redisclient"
)

// ioTimeout bounds each read and write on a connection. It is half of what a call
// to a store may take, which leaves time to ask another sentinel or cluster node.
const ioTimeout = 2 * time.Second

func init() {
	// go-redis checks the parameters that are not Sluice's.
	opener := driver.Opener{AnyParams: true, DocumentParams: []string{"channel"}, Open: open}
	driver.Register("redis", opener)
	driver.Register("rediss", opener)
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	if err := checkKey(addr.Key); err != nil {
		return nil, err
	}
	server := redisclient.Server{Hosts: addr.Hosts, Username: addr.Username, Password: addr.Password, Params: url.Values{}}
	for name, value := range addr.Params {
		if strings.HasPrefix(name, "tls") {
			return nil, errors.New("for TLS write rediss://, with ca_file, cert_file and key_file if they are needed")
		}
		server.Params.Set(name, value)
	}
	server.Params.Del("channel")
	var err error
	if server.TLS, err = redisclient.TakeTLS(server.Params, addr.Scheme == "rediss"); err != nil {
		return nil, err
	}
	client, err := server.NewClient(redisclient.Defaults{Timeout: ioTimeout, PoolSize: 2})
	if err != nil {
		return nil, err
	}
	d := newKey(newConnection(client), addr)
	d.ownsConnection = true
	return d, nil
}

// Share returns a driver for another key, which uses the same connections.
func (d *key) Share(addr driver.Address) (driver.Driver, error) {
	if err := checkKey(addr.Key); err != nil {
		return nil, err
	}
	return newKey(d.conn, addr), nil
}

// checkKey catches the usual kind of Redis URL, whose path is a database.
func checkKey(key string) error {
	if strings.Trim(key, "0123456789/") == "" {
		return errors.New("its path must be the key that holds the rules; give a database as ?db=N")
	}
	return nil
}

func newKey(conn *connection, addr driver.Address) *key {
	d := &key{conn: conn, name: nameOf(addr), key: addr.Key, channel: cmp.Or(addr.Params["channel"], addr.Key)}
	conn.addChannel(d.channel)
	return d
}

// nameOf leaves out TLS and the channel, which do not select the document.
func nameOf(addr driver.Address) string {
	port := "6379"
	if addr.Params["master_name"] != "" {
		port = "26379"
	}
	addr.Scheme, addr.Hosts = "redis", endpoint.WithPort(addr.Hosts, port)
	if addr.Params["db"] == "0" {
		return addr.Name("master_name")
	}
	return addr.Name("master_name", "db")
}
