package tokenserver

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxWaiting caps one connection's requests that wait for Redis. Beyond it
	// the connection is not read until one of them is answered.
	maxWaiting = 512
	// A hot value counts as this many, so that one client has at most half of
	// those that a cluster asks about at once.
	valueWeight = 4
	// shutdownGrace is how long a client has to take its last replies.
	shutdownGrace = time.Second
)

// keepAlive finds a dead peer in 20 s. A Java client sends nothing while idle,
// and a dead one must not go on counting as a member.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}

// A conn is one client. One goroutine reads its requests and answers those that
// need no round trip, with one write for all that arrived together. The others
// are answered late, and so out of order, which the protocol allows.
type conn struct {
	server  *Server
	socket  net.Conn
	serving context.Context // ends on shutdown

	// Of the reading goroutine.
	in     *bufio.Reader
	out    []byte
	idle   bool // between requests, where a client may stay for ever
	member bool

	// Made when the first request has to wait.
	owed           *semaphore.Weighted // late replies, by weight
	late           chan lateReply
	takers, writer sync.WaitGroup

	writing  sync.Mutex
	dropping sync.Once
}

type lateReply struct {
	reply
	weight int64
}

func (s *Server) serveConn(ctx context.Context, socket net.Conn) {
	defer socket.Close()
	defer s.connections.Add(-1)
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // on failure the listener's setting stays
	}
	defer context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Now())
		_ = socket.SetWriteDeadline(time.Now().Add(shutdownGrace))
	})()

	c := &conn{server: s, socket: socket, serving: ctx}
	c.in = bufio.NewReaderSize(c, maxBody)
	c.readRequests()
	if c.member {
		s.addMembers(-1)
	}
	if c.late != nil {
		c.takers.Wait()
		close(c.late)
		c.writer.Wait()
	}
}

func (c *conn) readRequests() {
	var req request
	for {
		length, err := c.in.Peek(lengthSize)
		if err != nil {
			return
		}
		size := int(binary.BigEndian.Uint16(length))
		_, _ = c.in.Discard(lengthSize) // it is in the buffer
		c.idle = false

		// Without its payload, an overlong request is one more bad request.
		kept := size
		if size > maxBody {
			kept = headerSize
		}
		body, err := c.in.Peek(kept)
		if err != nil {
			return
		}
		if err := req.decode(body); err != nil {
			c.flush()
			c.drop(err)
			return
		}
		c.handle(&req)
		if _, err := c.in.Discard(size); err != nil {
			return
		}
		c.idle = true
	}
}

// Read fills c.in. As it may wait, it first sends the replies gathered so far.
func (c *conn) Read(p []byte) (int, error) {
	c.flush()
	var deadline time.Time
	if !c.idle || c.in.Buffered() > 0 {
		deadline = time.Now().Add(c.server.stallTimeout)
	}
	_ = c.socket.SetReadDeadline(deadline) // fails only where the read will
	if err := c.serving.Err(); err != nil {
		return 0, err // the line above may have undone the shutdown's deadline
	}
	n, err := c.socket.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && c.serving.Err() == nil {
		c.drop(fmt.Errorf("no whole request arrived in %v", c.server.stallTimeout))
	}
	return n, err
}

func (c *conn) handle(req *request) {
	s := c.server
	switch {
	case !req.valid:
		s.badRequests.Add(1)
		s.warn("got a request that is malformed, empty or too long", "peer", c.socket.RemoteAddr(), "flowId", req.flowID)
		if req.typ == typePing {
			c.send(reply{req.header, statusFail, 0})
		} else {
			c.send(reply{req.header, statusBadRequest, 0})
		}
	case req.typ == typePing:
		c.send(reply{req.header, statusOK, c.join(req.namespace)})
	default:
		c.take(req)
	}
}

// join makes the client a member of the fleet if it names the server's
// namespace, and returns the size of the fleet that it is in.
func (c *conn) join(namespace string) int64 {
	s := c.server
	if namespace != s.namespace {
		s.warn("a client of another namespace does not count as a member of the fleet; set its project.name to the server's namespace",
			"peer", c.socket.RemoteAddr(), "client", namespace, "server", s.namespace)
		return 0
	}
	if !c.member {
		c.member = true
		s.addMembers(1)
	}
	return int64(s.limits.Health().FleetSize)
}

func (c *conn) take(req *request) {
	s := c.server
	l, ok := s.limits.byKey.Load(limitKey{req.typ, req.flowID})
	if !ok {
		s.unknownRule.Add(1)
		s.warn("a client asked for a rule that the server does not have", "peer", c.socket.RemoteAddr(), "flowId", req.flowID)
		c.send(reply{req.header, statusNoRule, 0})
		return
	}
	if grant, decided := l.TryTake(req.count, req.values); decided {
		c.send(l.answer(req, grant))
		return
	}

	if c.late == nil {
		c.owed, c.late = semaphore.NewWeighted(maxWaiting), make(chan lateReply, maxWaiting)
		c.writer.Go(c.writeLate)
	}
	weight := int64(min(max(valueWeight*len(req.values), 1), maxWaiting))
	if !c.owed.TryAcquire(weight) {
		c.flush()
		_ = c.owed.Acquire(context.Background(), weight) // fails only when its context ends
	}
	waiter := *req
	waiter.values = slices.Clone(req.values)
	c.takers.Go(func() {
		// The cluster's timeout bounds the wait, and a shutdown sees it out.
		c.late <- lateReply{l.answer(&waiter, l.Take(context.Background(), waiter.count, waiter.values)), weight}
	})
}

func (c *conn) writeLate() {
	var out []byte
	for r := range c.late {
		out = r.appendTo(out)
		c.owed.Release(r.weight)
		if len(c.late) == 0 || len(out) >= maxBody {
			c.write(out)
			out = out[:0]
		}
	}
}

func (c *conn) send(r reply) { c.out = r.appendTo(c.out) }

func (c *conn) flush() {
	if len(c.out) > 0 {
		c.write(c.out)
		c.out = c.out[:0]
	}
}

// write closes the socket on failure, which ends the reading too.
func (c *conn) write(frames []byte) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.stallTimeout))
	if c.serving.Err() != nil {
		_ = c.socket.SetWriteDeadline(time.Now().Add(shutdownGrace))
	}
	if _, err := c.socket.Write(frames); errors.Is(err, os.ErrDeadlineExceeded) {
		c.drop(errors.New("the client does not read its replies"))
	} else if err != nil {
		_ = c.socket.Close()
	}
}

// drop closes the connection for a fault of the client's.
func (c *conn) drop(fault error) {
	c.dropping.Do(func() {
		c.server.dropped.Add(1)
		c.server.warn("dropped a client", "peer", c.socket.RemoteAddr(), "reason", fault)
		_ = c.socket.Close()
	})
}
