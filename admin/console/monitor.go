package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/internal/pause"
)

const (
	lookupEvery = 5 * time.Second
	// idleAfter is how long instances are still read after the page's last request.
	idleAfter = 30 * time.Second
)

// A monitor finds the instances, and reads them while somebody has the page open.
type monitor struct {
	groups     []*group
	lookupHost func(context.Context, string) ([]string, error)

	wake      chan struct{}
	lastAsked atomic.Int64 // Unix nanoseconds

	mu        sync.Mutex
	instances map[string]*instance // by address
	problems  []string             // of the latest lookups
}

// A group is one address that the operator gave, and the instances behind it.
type group struct {
	status  *url.URL
	byDNS   bool
	client  *http.Client
	members []*url.URL // the status URL of each instance
}

func newMonitor(o *Options) (*monitor, error) {
	m := &monitor{lookupHost: o.LookupHost, wake: make(chan struct{}, 1), instances: make(map[string]*instance)}
	if m.lookupHost == nil {
		m.lookupHost = net.DefaultResolver.LookupHost
	}
	for i, address := range slices.Concat(o.Instances, o.InstanceDNS) {
		status, err := fleet.ParseAddress(address)
		if err != nil {
			return nil, err
		}
		g := &group{status: status, byDNS: i >= len(o.Instances), client: newClient(status.Hostname())}
		if !g.byDNS {
			g.members = []*url.URL{status}
		} else if status.Port() == "" {
			return nil, fmt.Errorf("%s needs the instances' admin port, as in orders.default.svc:9090", status.Hostname())
		}
		m.groups = append(m.groups, g)
	}
	return m, nil
}

// run sleeps until a request wakes it, reads the instances until the page is closed, and sleeps again.
func (m *monitor) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
			m.runWhileWatched(ctx)
		}
	}
}

func (m *monitor) runWhileWatched(ctx context.Context) {
	var polling sync.WaitGroup
	for ctx.Err() == nil && time.Since(time.Unix(0, m.lastAsked.Load())) < idleAfter {
		wanted, problems := m.discover(ctx)
		m.replace(wanted, problems, func(i *instance) {
			ctx, stop := context.WithCancel(ctx)
			i.stop = stop
			polling.Go(func() { i.poll(ctx) })
		})
		pause.For(ctx, lookupEvery)
	}
	m.replace(nil, nil, nil)
	polling.Wait()
	for _, g := range m.groups {
		g.client.CloseIdleConnections()
	}
}

// discover returns the instances that there should be, by address.
func (m *monitor) discover(ctx context.Context) (wanted map[string]*instance, problems []string) {
	wanted = make(map[string]*instance)
	for _, g := range m.groups {
		if err := g.lookUp(ctx, m.lookupHost); err != nil {
			problems = append(problems, err.Error())
		}
		for _, status := range g.members {
			i := &instance{address: addressOf(status), status: status, client: g.client}
			wanted[i.address] = i
		}
	}
	return wanted, problems
}

// lookUp renews the members. They stay as they are if DNS gives no answer.
func (g *group) lookUp(ctx context.Context, lookupHost func(context.Context, string) ([]string, error)) error {
	if !g.byDNS {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupEvery)
	defer cancel()
	ips, err := lookupHost(ctx, g.status.Hostname())
	if dns, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !dns.IsNotFound) {
		return err
	}
	g.members = nil
	for _, ip := range ips {
		member := *g.status
		member.Host = net.JoinHostPort(ip, g.status.Port())
		g.members = append(g.members, &member)
	}
	return err
}

// addressOf names an instance, without the credentials that its URL may hold.
func addressOf(status *url.URL) string {
	return status.Host + strings.TrimSuffix("/"+strings.TrimPrefix(status.Path, "/"), "/status")
}

// replace stops the instances that are not wanted, and starts the new ones.
func (m *monitor) replace(wanted map[string]*instance, problems []string, start func(*instance)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problems = problems
	for address, i := range m.instances {
		if wanted[address] == nil {
			i.stop()
			delete(m.instances, address)
		}
	}
	for address, i := range wanted {
		known := cmp.Or(m.instances[address], i)
		known.fleetSize.Store(int64(len(wanted)))
		if known == i {
			m.instances[address] = i
			start(i)
		}
	}
}

// observe returns the latest that is known of each instance, ordered by address,
// and has the monitor keep reading. A process that answers at two addresses, as
// a pod with IPv4 and IPv6 does, appears once.
func (m *monitor) observe() (observations []*observation, problems []string) {
	m.lastAsked.Store(time.Now().UnixNano())
	select {
	case m.wake <- struct{}{}:
	default:
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	type process struct {
		host    string
		started int64
	}
	seen := make(map[process]bool)
	for _, address := range slices.Sorted(maps.Keys(m.instances)) {
		o := cmp.Or(m.instances[address].latest.Load(), &observation{Answer: fleet.Answer{Address: address, Err: errNoAnswerYet}})
		if p := (process{o.Status.Host, o.Status.StartedAt.UnixNano()}); o.Err != nil || !seen[p] {
			seen[p] = true
			observations = append(observations, o)
		}
	}
	return observations, m.problems
}
