package driver

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/endpoint"
)

// An Opener makes drivers from the URLs of one scheme.
type Opener struct {
	// DefaultPort is added to each host that names no port.
	DefaultPort string
	// Params lists the URL parameters that Open reads. Any other is an error.
	Params []string
	// AnyParams leaves it to Open to check the parameters, or to pass them on.
	AnyParams bool
	// DocumentParams lists those of Params that select the document and have no
	// bearing on the connection, such as a Nacos group. See [Sharer].
	DocumentParams []string
	// Open makes a driver without contacting the store, which may be down.
	Open func(context.Context, Address) (Driver, error)
}

// packages gives the package under datasource/ that registers each of Sluice's own schemes.
var packages = map[string]string{
	"nacos": "nacos", "etcd": "etcd", "consul": "consul", "redis": "redis", "rediss": "redis",
	"http": "http", "https": "http", "k8s": "k8s", "zookeeper": "zookeeper", "apollo": "apollo",
}

var registry = struct {
	sync.Mutex
	openers map[string]Opener
}{openers: map[string]Opener{}}

// Register makes a scheme known to datasource.Open. A driver's package calls it
// from init. It panics if the scheme is taken.
func Register(scheme string, opener Opener) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.openers[scheme]; taken {
		panic("driver: scheme " + scheme + " is registered twice")
	}
	registry.openers[scheme] = opener
}

// Open makes a driver with the opener registered for the address's scheme.
func Open(ctx context.Context, addr Address) (Driver, error) {
	return open(addr, func(opener Opener, addr Address) (Driver, error) { return opener.Open(ctx, addr) })
}

// OpenShared makes a driver that borrows the connection of lender, which was
// opened at an address for which [SameConnection] holds.
func OpenShared(lender Sharer, addr Address) (Driver, error) {
	return open(addr, func(_ Opener, addr Address) (Driver, error) { return lender.Share(addr) })
}

// SameConnection reports whether two addresses differ only in the document that they select.
func SameConnection(a, b Address) bool {
	opener, _ := lookup(a.Scheme) // an unknown scheme is for Open to report
	connection := func(addr Address) Address {
		addr.Key, addr.RawPath, addr.RawQuery = "", "", ""
		addr.Hosts = endpoint.WithPort(addr.Hosts, opener.DefaultPort)
		addr.Params = maps.Clone(addr.Params)
		for _, name := range opener.DocumentParams {
			delete(addr.Params, name)
		}
		return addr
	}
	return reflect.DeepEqual(connection(a), connection(b))
}

// open checks and completes the address, and has create make the driver.
func open(addr Address, create func(Opener, Address) (Driver, error)) (Driver, error) {
	opener, err := lookup(addr.Scheme)
	if err != nil {
		return nil, err
	}
	for name := range addr.Params {
		if !opener.AnyParams && !slices.Contains(opener.Params, name) {
			known := strings.Join(append([]string{"kind"}, opener.Params...), ", ")
			return nil, fmt.Errorf("%s URL: unknown parameter %q; it takes %s", addr.Scheme, name, known)
		}
	}
	addr.Hosts = endpoint.WithPort(addr.Hosts, opener.DefaultPort)
	d, err := create(opener, addr)
	if err != nil {
		return nil, fmt.Errorf("%s URL: %w", addr.Scheme, err)
	}
	return d, nil
}

func lookup(scheme string) (Opener, error) {
	registry.Lock()
	defer registry.Unlock()
	opener, ok := registry.openers[scheme]
	switch {
	case ok:
		return opener, nil
	case packages[scheme] != "":
		return Opener{}, fmt.Errorf(`no driver for %s://; add import _ "github.com/sluice/sluice/datasource/%s"`, scheme, packages[scheme])
	}
	known := strings.Join(slices.Sorted(maps.Keys(registry.openers)), ", ")
	return Opener{}, fmt.Errorf("no driver for %s://; this program has %s", scheme, known)
}
