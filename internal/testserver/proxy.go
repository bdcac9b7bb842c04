package testserver

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Proxy forwards TCP connections to a server, and stands for the network
// between the two. Faults apply to open and new connections, and add up until
// Heal. Only Connections and Writes are safe for concurrent use.
type Proxy struct {
	Addr string // host:port for clients

	tb        testing.TB
	upstreams map[string]string // by the address that the proxy listens on
	faults    atomic.Pointer[faults]

	open    context.Context // ends at Cut, and closes the listeners and connections
	cut     context.CancelFunc
	running sync.WaitGroup

	connections, writes atomic.Int64
}

// faults is the state of the network. It is replaced, never edited.
type faults struct {
	delay            time.Duration
	frozen, dropping bool
	replaced         chan struct{}
}

// NewProxy starts a proxy to upstream, which ends with the test.
func NewProxy(tb testing.TB, upstream string) *Proxy {
	tb.Helper()
	p := newProxy(tb, FreeAddr(tb))
	p.forward(p.Addr, upstream)
	return p
}

func newProxy(tb testing.TB, addr string) *Proxy {
	p := &Proxy{Addr: addr, tb: tb, upstreams: make(map[string]string)}
	p.faults.Store(&faults{replaced: make(chan struct{})})
	p.open, p.cut = context.WithCancel(context.Background())
	tb.Cleanup(p.Cut)
	return p
}

// Delay adds d to each round trip.
func (p *Proxy) Delay(d time.Duration) { p.change(func(f *faults) { f.delay = d }) }

// Freeze holds all data in both directions, as a partition does. Connections
// stay open and new ones are accepted; Heal delivers what was held.
func (p *Proxy) Freeze() { p.change(func(f *faults) { f.frozen = true }) }

// DropReplies lets requests through and loses the replies. Heal then closes
// the open connections, since they have gaps.
func (p *Proxy) DropReplies() { p.change(func(f *faults) { f.dropping = true }) }

// Cut closes every connection and refuses new ones.
func (p *Proxy) Cut() {
	p.cut()
	p.running.Wait()
}

// Heal ends all faults.
func (p *Proxy) Heal() {
	p.tb.Helper()
	if p.faults.Load().dropping {
		p.Cut()
	}
	p.change(func(f *faults) { *f = faults{} })
	if p.open.Err() != nil {
		p.open, p.cut = context.WithCancel(context.Background())
		for listen, upstream := range p.upstreams {
			p.forward(listen, upstream)
		}
	}
}

// Connections counts the connections that have reached the server.
func (p *Proxy) Connections() int { return int(p.connections.Load()) }

// Writes counts the pieces of data that clients have sent, roughly one for
// each request. It shows a loop that spins.
func (p *Proxy) Writes() int { return int(p.writes.Load()) }

func (p *Proxy) change(edit func(*faults)) {
	next := *p.faults.Load()
	edit(&next)
	next.replaced = make(chan struct{})
	close(p.faults.Swap(&next).replaced)
}

// forward passes the connections that arrive at listen to upstream.
func (p *Proxy) forward(listen, upstream string) {
	p.tb.Helper()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		p.tb.Fatalf("proxy at %s: %v", p.Addr, err)
	}
	p.upstreams[listen] = upstream
	open := p.open
	p.running.Go(func() {
		<-open.Done()
		listener.Close()
	})
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.link(open, client, upstream) })
		}
	})
}

// link serves one connection, until either end closes it or ctx ends.
func (p *Proxy) link(ctx context.Context, client net.Conn, upstream string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	p.connections.Add(1)

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	pipe := func(from, to net.Conn) {
		chunks := make(chan chunk, 1024)
		p.running.Go(func() { p.read(ctx, from, from == client, chunks) })
		p.deliver(ctx, chunks, to, to == client)
		hangUp()
	}
	p.running.Go(func() { pipe(client, server) })
	p.running.Go(func() { pipe(server, client) })
	<-ctx.Done()
}

// A chunk is data on its way. One without data stands for the sender's close.
type chunk struct {
	data []byte
	sent time.Time
}

// read runs apart from deliver, so that the delays of chunks overlap as on a real network.
func (p *Proxy) read(ctx context.Context, from net.Conn, isRequest bool, chunks chan<- chunk) {
	buffer := make([]byte, 32<<10)
	for {
		n, _ := from.Read(buffer)
		if n > 0 && isRequest {
			p.writes.Add(1)
		}
		select {
		case chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now()}:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

func (p *Proxy) deliver(ctx context.Context, chunks <-chan chunk, to net.Conn, isReply bool) {
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-chunks:
			if !p.hold(ctx, c.sent, isReply) || c.data == nil {
				return
			}
			if isReply && p.faults.Load().dropping {
				continue
			}
			if _, err := to.Write(c.data); err != nil {
				return
			}
		}
	}
}

// hold waits until a chunk is due. It returns false if ctx ends first.
func (p *Proxy) hold(ctx context.Context, sent time.Time, isReply bool) bool {
	for {
		f := p.faults.Load()
		var due <-chan time.Time
		if !f.frozen {
			wait := f.delay - time.Since(sent)
			if !isReply || wait <= 0 {
				return true
			}
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-f.replaced:
		case <-ctx.Done():
			return false
		}
	}
}
