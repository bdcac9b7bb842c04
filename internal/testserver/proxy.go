package testserver

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// A Proxy forwards TCP connections to a server, and stands for the network
// between the two. Faults apply to open and new connections, and add up until
// Heal. Only Connections and Writes are safe for concurrent use.
type Proxy struct {
	Addr string // host:port for clients

	tb     testing.TB
	links  []*toxiproxy.Proxy
	faults []string
	count  traffic
}

// NewProxy starts a proxy to upstream, which ends with the test.
func NewProxy(tb testing.TB, upstream string) *Proxy {
	tb.Helper()
	p := &Proxy{Addr: FreeAddr(tb), tb: tb}
	p.forward(p.Addr, upstream)
	return p
}

func (p *Proxy) forward(listen, upstream string) {
	p.tb.Helper()
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	link := toxiproxy.NewProxy(api, upstream, listen, upstream)
	added, err := link.Toxics.AddToxicJson(strings.NewReader(`{"type":"count","stream":"upstream"}`))
	p.check(err)
	added.Toxic = &counter{traffic: &p.count}
	p.check(link.Start())
	p.links = append(p.links, link)
	p.tb.Cleanup(func() {
		p.Cut()
		p.removeFaults()
	})
}

// Delay adds d, in whole milliseconds, to each round trip.
func (p *Proxy) Delay(d time.Duration) {
	p.tb.Helper()
	p.addFault("latency", "downstream", d)
}

// Freeze holds all data in both directions, as a partition does. Connections
// stay open and new ones are accepted; Heal delivers what was held.
func (p *Proxy) Freeze() {
	p.tb.Helper()
	p.addFault("latency", "upstream", time.Hour)
	p.addFault("latency", "downstream", time.Hour)
}

// DropReplies lets requests through and loses the replies. Heal then closes
// the open connections, since they have gaps.
func (p *Proxy) DropReplies() {
	p.tb.Helper()
	p.addFault("timeout", "downstream", 0)
}

// Cut closes every connection and refuses new ones.
func (p *Proxy) Cut() {
	for _, link := range p.links {
		link.Stop()
	}
}

// Heal ends all faults.
func (p *Proxy) Heal() {
	p.tb.Helper()
	p.removeFaults()
	for _, link := range p.links {
		if !link.Enabled {
			p.check(link.Start())
		}
	}
}

// Connections counts the connections that have reached the server.
func (p *Proxy) Connections() int { return int(p.count.connections.Load()) }

// Writes counts the pieces of data that clients have sent, roughly one for
// each request. It shows a loop that spins.
func (p *Proxy) Writes() int { return int(p.count.writes.Load()) }

func (p *Proxy) addFault(kind, stream string, latency time.Duration) {
	p.tb.Helper()
	name := kind + "-" + stream
	for _, link := range p.links {
		toxic := strings.NewReader(fmt.Sprintf(`{"name":%q,"type":%q,"stream":%q,"attributes":{"latency":%d}}`,
			name, kind, stream, latency.Milliseconds()))
		if link.Toxics.GetToxic(name) != nil {
			p.check(link.Toxics.RemoveToxic(context.Background(), name))
		}
		_, err := link.Toxics.AddToxicJson(toxic)
		p.check(err)
	}
	p.faults = append(p.faults, name)
}

func (p *Proxy) removeFaults() {
	p.tb.Helper()
	for _, name := range p.faults {
		for _, link := range p.links {
			if link.Toxics.GetToxic(name) != nil {
				p.check(link.Toxics.RemoveToxic(context.Background(), name))
			}
		}
	}
	p.faults = nil
}

func (p *Proxy) check(err error) {
	p.tb.Helper()
	if err != nil {
		p.tb.Fatalf("proxy at %s: %v", p.Addr, err)
	}
}

type traffic struct{ connections, writes atomic.Int64 }

// counter is a toxic that only counts.
type counter struct{ traffic *traffic }

func init() { toxics.Register("count", new(counter)) }

// NewState is called once for each connection.
func (c *counter) NewState() any { return c.traffic.connections.Add(1) }

func (c *counter) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk == nil {
				stub.Close()
				return
			}
			c.traffic.writes.Add(1)
			stub.Output <- chunk
		}
	}
}
