package tokenserver

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/cluster"
)

const (
	// maxWaiting caps one connection's requests that wait for Redis, each hot value
	// counting as one. Beyond it the connection is not read until one is answered.
	maxWaiting = 512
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
	in        *bufio.Reader
	out       []byte
	idle      bool       // between requests, where a client may stay for ever
	namespace *Namespace // of which the client is a member

	// Made when the first request has to wait.
	owed   *semaphore.Weighted // late replies, by weight
	late   chan lateReply
	writer sync.WaitGroup

	writing  sync.Mutex
	dropping sync.Once
}

// A lateReply is a request that waits for Redis.
type lateReply struct {
	header
	limit   *limit
	values  int
	pending cluster.Pending
}

func (r *lateReply) weight() int64 { return int64(min(max(r.values, 1), maxWaiting)) }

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
	if c.namespace != nil {
		c.namespace.addMembers(-1)
	}
	if c.late != nil {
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

// join makes the client a member of the fleet that it names, if the server answers
// for that one, and returns the fleet's size.
func (c *conn) join(name string) int64 {
	s := c.server
	var names []string
	for _, n := range s.namespaces() {
		if names = append(names, n.name); n.name != name {
			continue
		}
		if c.namespace != n {
			if c.namespace != nil {
				c.namespace.addMembers(-1)
			}
			c.namespace = n
			n.addMembers(1)
		}
		return int64(n.tokens.Health().FleetSize)
	}
	s.warn("a client of another namespace does not count as a member of the fleet; set its project.name to the server's namespace",
		"peer", c.socket.RemoteAddr(), "client", name, "server", strings.Join(names, ", "))
	return 0
}

func (c *conn) take(req *request) {
	s := c.server
	l := s.find(c.namespace, req)
	if l == nil {
		s.unknownRule.Add(1)
		s.warn("a client asked for a rule that the server does not have", "peer", c.socket.RemoteAddr(), "flowId", req.flowID)
		c.send(reply{req.header, statusNoRule, 0})
		return
	}
	r := lateReply{req.header, l, len(req.values), l.Budget.Begin(req.count, req.values)}
	if r.pending.Ready() {
		c.send(r.wait())
		return
	}

	if c.late == nil {
		c.owed, c.late = semaphore.NewWeighted(maxWaiting), make(chan lateReply, maxWaiting)
		c.writer.Go(c.writeLate)
	}
	if !c.owed.TryAcquire(r.weight()) {
		c.flush()
		_ = c.owed.Acquire(context.Background(), r.weight()) // fails only when its context ends
	}
	c.late <- r
}

// wait ends within the cluster's timeout, so a shutdown sees it out.
func (r *lateReply) wait() reply {
	return answer(r.limit, r.header, r.values, r.pending.Wait(context.Background()))
}

// writeLate answers the waiting requests in their order, which is the order in which
// Redis answers too, with one write for all that are ready together.
func (c *conn) writeLate() {
	var out []byte
	flush := func() {
		if len(out) > 0 {
			c.write(out)
			out = out[:0]
		}
	}
	for r := range c.late {
		if !r.pending.Ready() {
			flush()
		}
		out = r.wait().appendTo(out)
		c.owed.Release(r.weight())
		if len(c.late) == 0 || len(out) >= maxBody {
			flush()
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

// drop closes the connection for an error of the client's.
func (c *conn) drop(cause error) {
	c.dropping.Do(func() {
		c.server.dropped.Add(1)
		c.server.warn("dropped a client", "peer", c.socket.RemoteAddr(), "reason", cause)
		_ = c.socket.Close()
	})
}
