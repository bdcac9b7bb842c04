package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"unicode"

	"github.com/sluice/sluice/datasource/driver"
)

func init() {
	driver.Register("zookeeper", driver.Opener{DefaultPort: "2181", Params: driver.WithTLSParams(), Open: open})
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	if len(addr.Hosts) == 0 {
		return nil, errors.New("it names no host; write zookeeper://HOST:2181/PATH")
	}
	if (addr.Username == "") != (addr.Password == "") {
		return nil, errors.New("digest authentication needs USER:PASSWORD before the host")
	}
	secure, err := addr.TLS(driver.TLS{})
	if err != nil {
		return nil, err
	}
	// A random first host spreads a fleet over the servers.
	e := &ensemble{hosts: addr.Hosts, next: rand.N(len(addr.Hosts)), turn: make(chan struct{}, 1)}
	if e.tls, err = secure.Config(); err != nil {
		return nil, err
	}
	if addr.Username != "" {
		e.credentials = []byte(addr.Username + ":" + addr.Password)
	}
	d, err := newNode(e, addr)
	if err != nil {
		return nil, err
	}
	d.ownsEnsemble = true
	return d, nil
}

// Share returns a driver for another node, which uses the same session.
func (d *node) Share(addr driver.Address) (driver.Driver, error) { return newNode(d.ensemble, addr) }

func newNode(e *ensemble, addr driver.Address) (*node, error) {
	addr.Key = strings.TrimLeft(addr.Key, "/")
	nodePath := "/" + addr.Key
	if addr.Key == "" || path.Clean(nodePath) != nodePath || strings.ContainsFunc(nodePath, unicode.IsControl) {
		return nil, fmt.Errorf(`path %q must not end in "/", or hold "//", "/./", "/../" or a control character`, nodePath)
	}
	return &node{ensemble: e, name: addr.Name(), path: nodePath}, nil
}
