package zookeeper

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/datasource/driver"
)

const (
	// The client pings at a third of the session timeout, and gives up at two thirds.
	sessionTimeout = 15 * time.Second
	// connectTimeout bounds the search for a server, for a caller with no deadline.
	connectTimeout = 4 * time.Second
)

var (
	errDisconnected = errors.New("the connection to ZooKeeper was lost")
	errClosed       = errors.New("the driver is closed")
)

// An ensemble is a list of ZooKeeper servers, and the session with one of them.
//
// The client is never left to reconnect by itself. It would hide the break from a
// watch, it resolves host names only once, and a server that was wiped or restored
// refuses it for ever, because it has seen a later transaction than the server has.
type ensemble struct {
	hosts       []string
	tls         *tls.Config // nil for none
	credentials []byte      // USER:PASSWORD, or nil
	running     sync.WaitGroup

	turn    chan struct{} // a lock on the fields below, whose wait a context can end
	current *session
	next    int // index of the host to try first
	closed  bool
}

// A session is one connection, from its handshake to its first failure.
type session struct {
	conn  *zk.Conn
	ended context.Context // its cause says why
	end   context.CancelCauseFunc
}

// session returns the live session, or makes one with the first host that answers.
func (e *ensemble) session(ctx context.Context) (s *session, err error) {
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch {
	case e.closed:
		return nil, errClosed
	case e.current != nil && e.current.ended.Err() == nil:
		return e.current, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for left := len(e.hosts); left > 0; left-- {
		host := e.hosts[e.next]
		e.next = (e.next + 1) % len(e.hosts)
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(left))
		s, err = e.connect(share, host)
		cancel()
		if err == nil {
			e.current = s
			break
		}
	}
	return s, err
}

func (e *ensemble) connect(ctx context.Context, host string) (*session, error) {
	dial := new(net.Dialer).DialContext
	if e.tls != nil {
		dial = (&tls.Dialer{Config: e.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	s := &session{}
	s.ended, s.end = context.WithCancelCause(context.Background())
	link := &singleConnection{Conn: socket, fail: s.end}
	var events <-chan zk.Event
	s.conn, events, err = zk.Connect([]string{host}, sessionTimeout,
		zk.WithHostProvider(link), zk.WithDialer(link.dial), zk.WithLogger(quiet{}), zk.WithMaxBufferSize(driver.MaxSize))
	if err != nil {
		s.end(err)
		return nil, errors.Join(err, socket.Close())
	}
	e.running.Go(func() {
		<-s.ended.Done()
		if !errors.Is(context.Cause(s.ended), errClosed) {
			_ = socket.Close() // there is nobody to say goodbye to
		}
		s.conn.Close() // waits up to a second for the server to end the session
		_ = socket.Close()
		for range events { // the client closes the channel as its last goroutine ends
		}
	})

	err = s.call(ctx, func() error {
		if e.credentials != nil {
			if err := s.conn.AddAuth("digest", e.credentials); err != nil {
				return err
			}
		}
		// This server may be behind the last one, whose reads must not be undone.
		_, err := s.conn.Sync("/")
		return err
	})
	if err != nil {
		s.end(err)
		return nil, err
	}
	return s, nil
}

func (e *ensemble) close() {
	e.turn <- struct{}{}
	e.closed = true
	if e.current != nil {
		e.current.end(errClosed)
	}
	<-e.turn
	e.running.Wait()
}

// call runs requests of the client, which takes no context. If call returns an
// error, requests may still be running, so their results must not be read.
func (s *session) call(ctx context.Context, requests func() error) error {
	done := make(chan error, 1)
	go func() { done <- requests() }() // ends with the session at the latest
	select {
	case err := <-done:
		if err != nil && s.ended.Err() != nil {
			return context.Cause(s.ended)
		}
		if errors.Is(err, zk.ErrNoAuth) || errors.Is(err, zk.ErrAuthFailed) {
			return fmt.Errorf("%w: %w", driver.ErrDenied, err)
		}
		return err
	case <-s.ended.Done():
		return context.Cause(s.ended)
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.end(ctx.Err())
		}
		return ctx.Err()
	}
}

// A singleConnection is the client's list of hosts, its dialer and its socket, all
// in one. It serves one connection that is already made, and reports its failure.
// Only the client's own goroutines call it, one after another.
type singleConnection struct {
	net.Conn
	fail             func(error)
	dialled, checked bool
}

func (c *singleConnection) Init([]string) error { return nil }
func (c *singleConnection) Len() int            { return 1 }
func (c *singleConnection) Connected()          {}

// Next makes the client pause before any later dial, and the session ends meanwhile.
func (c *singleConnection) Next() (server string, retryStart bool) {
	if c.dialled {
		c.fail(errDisconnected)
	}
	return c.RemoteAddr().String(), c.dialled
}

func (c *singleConnection) dial(string, string, time.Duration) (net.Conn, error) {
	if c.dialled {
		return nil, errDisconnected
	}
	c.dialled = true
	return c, nil
}

// Read checks the first byte, the top byte of the handshake's length. From a web
// server's "HTTP" the client would take a length of 1.2 GB, and allocate that.
func (c *singleConnection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.checked {
		if c.checked = true; p[0] != 0 {
			n, err = 0, errors.New("the reply is not from ZooKeeper's client port, which is usually 2181")
		}
	}
	if err != nil {
		c.fail(fmt.Errorf("%w: %w", errDisconnected, err))
	}
	return n, err
}

// quiet drops the client's log. Each failure also comes back as an error.
type quiet struct{}

func (quiet) Printf(string, ...any) {}
