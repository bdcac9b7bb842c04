package tokenserver

import (
	"bytes"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

func TestBadRequestsLeaveTheConnectionUsable(t *testing.T) {
	t.Parallel()
	r := new(replica).start(t, flows(holding(1, 128)))
	c := r.dial()
	hot := pack(int32(1), typeParam, int64(1), int32(1))
	for _, request := range [][]byte{
		flow(1, 0, 1), flow(1, -1, 1), flow(1, 1, -1),
		frame(int32(1), typeFlow),
		frame(int32(1), typeFlow, int64(1), int32(1), int16(0)),
		frame(hot, int32(-1)),
		frame(hot, int32(math.MaxInt32), uint8(tagByte), int8(1)),
		frame(hot, int32(1), uint8(8), int32(1)),
		frame(hot, int32(1), uint8(tagString), int32(math.MaxInt32)),
		frame(hot, int32(1), uint8(tagString), int32(-1)),
		param(1, 1, 1, strings.Repeat("x", maxBody-25)),
		param(1, 1, 1, strings.Repeat("x", math.MaxUint16-26)),
	} {
		c.expect(request, statusBadRequest)
		c.expect(flow(2, 1, 1), statusOK)
	}
	c.expect(param(1, 1, 1, strings.Repeat("x", maxBody-26)), statusNoRule) // just fits
	c.expect(flow(1, 1, math.MaxInt32), statusBlocked)
	c.expect(ping(" "), statusFail)
	if n := r.log.count("malformed"); n < 1 || n > 8 {
		t.Errorf("%d lines in the log about 13 bad requests, want a few", n)
	}
}

func TestRequestsArriveInPieces(t *testing.T) {
	t.Parallel()
	c := new(replica).start(t, core.Rules{}).dial()
	second := param(2, 1, 1, "value")
	for cut := range second {
		c.send(flow(1, 1, 1), second[:cut])
		if first, second := c.receive(), c.ask(second[cut:]); first.xid != 1 || second.xid != 2 || second.status != statusNoRule {
			t.Fatalf("cut at %d: got %+v and %+v", cut, first, second)
		}
	}
}

func TestABrokenClientCostsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	r := (&replica{stallTimeout: time.Second}).start(t, flows(holding(1, 128)))
	idle := r.dial()
	idle.expect(ping("demo"), statusOK)

	var broken []*client
	for _, data := range [][]byte{
		nil, {0}, flow(1, 1, 1)[:9], {0xff, 0xff, 0, 0, 0, 1, 1}, // stalled
		{0, 0}, frame(int32(1), uint8(3)), []byte("POST / HTTP/1.1\r\n\r\n"),
	} {
		c := r.dial()
		c.send(data)
		broken = append(broken, c)
	}
	deaf, flood := r.dial(), bytes.Repeat(flow(1, 2, 1), 1000)
	for {
		if _, err := deaf.Write(flood); err != nil {
			break
		}
	}
	for _, c := range broken[:3] {
		c.expectClosed()
	}
	broken[3].receive() // its header is enough for a refusal
	for _, c := range broken[3:] {
		c.expectClosed()
	}

	await(t, "only the idle client to remain", func() bool { return r.connections.Load() == 1 })
	idle.expect(flow(1, 1, 1), statusOK)
	if n := r.dropped.Load(); n != int64(len(broken))+1 {
		t.Errorf("dropped %d clients, want %d", n, len(broken)+1)
	}
}

// stalledOnRedis returns a server whose Redis answers nothing until the link
// heals, and a client with request 1 waiting there.
func stalledOnRedis(t *testing.T) (*replica, *client, *testserver.Proxy) {
	t.Helper()
	link := testserver.NewProxy(t, testserver.Redis(t).Addr)
	r := (&replica{redis: link.Addr}).start(t, flows(holding(1, 128)))
	c := r.dial()
	link.Freeze()
	c.send(flow(1, 1, 1), flow(2, 9, 1))
	if got := c.receive(); got.xid != 2 {
		t.Fatalf("got %+v, want request 2 not to wait for request 1", got)
	}
	return r, c, link
}

func TestShutdownAnswersWhatWasRead(t *testing.T) {
	t.Parallel()
	r, c, link := stalledOnRedis(t)
	idle := r.dial()
	idle.expect(ping("demo"), statusOK)

	var stopping sync.WaitGroup
	stopping.Go(r.stop)
	idle.expectClosed()
	link.Heal()
	if got := c.receive(); got.xid != 1 || got.status != statusOK {
		t.Errorf("got %+v, want request 1 granted", got)
	}
	c.expectClosed()
	stopping.Wait()
	if n := r.dropped.Load(); n != 0 {
		t.Errorf("%d clients were blamed for the shutdown", n)
	}
}

func TestShutdownDoesNotWaitForADeafClient(t *testing.T) {
	t.Parallel()
	r := (&replica{stallTimeout: time.Hour}).start(t, core.Rules{})
	deaf, flood := r.dial(), bytes.Repeat(flow(1, 2, 1), 1000)
	for full := false; !full; {
		_ = deaf.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
		_, err := deaf.Write(flood)
		full = err != nil
	}
	go r.stop()
	await(t, "the connection to close", func() bool { return r.connections.Load() == 0 })
}

func TestHalfClosedClientGetsItsReplies(t *testing.T) {
	t.Parallel()
	_, c, link := stalledOnRedis(t)
	if err := c.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	link.Heal()
	if got := c.receive(); got.status != statusOK {
		t.Errorf("got %+v, want OK", got)
	}
	c.expectClosed()
}

func TestConnectionCap(t *testing.T) {
	t.Parallel()
	r := (&replica{options: Options{MaxConnections: 2}}).start(t, core.Rules{})
	first, second := r.dial(), r.dial()
	r.dial().expectClosed()
	second.expect(ping("demo"), statusOK)
	_ = first.Close()
	await(t, "a free place", func() bool { return r.connections.Load() == 1 })
	r.dial().expect(ping("demo"), statusOK)
}

// A disguise is a listener on loopback that reports other addresses, and whose
// first Accept fails as when the process is out of file descriptors.
type disguise struct {
	net.Listener
	local  string
	peers  []string // in the order in which they connect
	failed bool
}

func tcpAddr(ip string) net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(ip), 18730))
}

func (d *disguise) Addr() net.Addr { return tcpAddr(d.local) }

func (d *disguise) Accept() (net.Conn, error) {
	if !d.failed {
		d.failed = true
		return nil, syscall.EMFILE
	}
	socket, err := d.Listener.Accept()
	if err == nil {
		socket, d.peers = disguisedConn{socket, d.peers[0]}, d.peers[1:]
	}
	return socket, err
}

type disguisedConn struct {
	net.Conn
	peer string
}

func (c disguisedConn) RemoteAddr() net.Addr { return tcpAddr(c.peer) }

func TestAllowedPeers(t *testing.T) {
	t.Parallel()
	allowed := []string{"192.0.2.7", "::ffff:192.0.2.7", "fe80::1%eth0", "127.0.0.1", "::1"}
	refused := []string{"192.0.2.200", "2001:db8::1"}
	r := (&replica{
		options: Options{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/25"), netip.MustParsePrefix("fe80::/64")}},
		wrap: func(l net.Listener) net.Listener {
			return &disguise{Listener: l, local: "::", peers: append(allowed, refused...)}
		},
	}).start(t, core.Rules{})
	for range allowed {
		r.dial().expect(ping("demo"), statusOK)
	}
	for _, peer := range refused {
		r.dial().expectClosed()
		if r.log.count(peer) != 1 {
			t.Errorf("the log does not name %s", peer)
		}
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	unlisted := New(join(t, r.redis, waitLimit), Options{})
	defer unlisted.Close()
	if err := unlisted.Serve(t.Context(), &disguise{Listener: listener, local: "0.0.0.0"}); err == nil || !strings.Contains(err.Error(), "allowed peers") {
		t.Errorf("serving every interface without a list: %v", err)
	}
}
