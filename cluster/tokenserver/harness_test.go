package tokenserver

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// waitLimit is far more than anything takes, even on a busy machine.
const waitLimit = 30 * time.Second

var silent = slog.New(slog.DiscardHandler)

// holding is a global limit of n tokens that do not come back during a test.
func holding(flowID int64, n float64) core.FlowRule {
	return core.FlowRule{
		Resource: "orders", Count: n / 128, ClusterMode: true,
		Cluster: core.ClusterConfig{FlowID: flowID, Global: true, Window: 128 * time.Second},
	}
}

// holdingEach is holding for each value, where n is at most 128.
func holdingEach(flowID int64, n float64) core.ParamFlowRule {
	r := holding(flowID, n)
	return core.ParamFlowRule{Resource: "users", Count: r.Count, ClusterMode: true, Cluster: r.Cluster}
}

func flows(rules ...core.FlowRule) core.Rules { return core.Rules{Flow: rules} }

func join(t *testing.T, redisAddr string, timeout time.Duration) *cluster.Cluster {
	t.Helper()
	return joinAs(t, redisAddr, "demo", timeout)
}

func joinAs(t *testing.T, redisAddr, namespace string, timeout time.Duration) *cluster.Cluster {
	t.Helper()
	tokens, err := cluster.OpenWith(t.Context(), "redis://"+redisAddr, namespace, cluster.Options{Timeout: timeout, NoState: true, Logger: silent})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tokens.Close() })
	await(t, "Redis", func() bool { return tokens.Health().Connected })
	return tokens
}

// A replica is a running server. What a test sets before start replaces a default.
type replica struct {
	*Server
	redis        string
	timeout      time.Duration // for Redis
	stallTimeout time.Duration
	options      Options
	wrap         func(net.Listener) net.Listener

	t    *testing.T
	addr string
	log  lockedBuffer
	stop func()
}

func (r *replica) start(t *testing.T, rules core.Rules) *replica {
	t.Helper()
	if r.redis == "" {
		r.redis = testserver.Redis(t).Addr
	}
	if r.timeout == 0 {
		r.timeout = waitLimit
	}
	r.options.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.t, r.Server = t, New(join(t, r.redis, r.timeout), r.options)
	if r.stallTimeout != 0 {
		r.Server.stallTimeout = r.stallTimeout
	}
	r.load("test", rules)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r.addr = listener.Addr().String()
	if r.wrap != nil {
		listener = r.wrap(listener)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, listener) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-served, r.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *replica) load(source string, rules core.Rules) {
	r.t.Helper()
	if err := r.Load(source, rules); err != nil {
		r.t.Fatal(err)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return bytes.Count(b.buffer.Bytes(), []byte(text))
}

type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (r *replica) dial() *client {
	r.t.Helper()
	socket, err := net.Dial("tcp", r.addr)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(2 * waitLimit))
	return &client{socket, r.t, bufio.NewReader(socket)}
}

func (c *client) send(frames ...[]byte) {
	c.t.Helper()
	if _, err := c.Write(bytes.Join(frames, nil)); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) readFrame() ([]byte, error) {
	length, err := c.in.Peek(lengthSize)
	if err != nil {
		return nil, err
	}
	whole := make([]byte, lengthSize+int(binary.BigEndian.Uint16(length)))
	_, err = io.ReadFull(c.in, whole)
	return whole, err
}

func (c *client) receive() reply {
	c.t.Helper()
	whole, err := c.readFrame()
	if err != nil {
		c.t.Fatal(err)
	}
	in := fields{rest: whole[lengthSize:]}
	return reply{header{uint32(in.uint(4)), messageType(in.uint(1))}, status(in.int(1)), in.int(4)}
}

func (c *client) ask(request []byte) reply {
	c.t.Helper()
	c.send(request)
	return c.receive()
}

func (c *client) expect(request []byte, want status) {
	c.t.Helper()
	if got := c.ask(request).status; got != want {
		c.t.Fatalf("request %.40x: status %d, want %d", request, got, want)
	}
}

func (c *client) expectClosed() {
	c.t.Helper()
	if whole, err := c.readFrame(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open: got %x, %v", whole, err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
