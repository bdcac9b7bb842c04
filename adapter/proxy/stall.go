package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// The server's own timeouts bound a whole body, which would cut off large files
// and streams. These types bound each step instead.

// A deadlineConn fails a write that its peer does not take in time.
type deadlineConn struct {
	net.Conn
	timeout time.Duration
	closed  func() // called at each Close; may be nil
}

func (p *Proxy) withDeadlines(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return &deadlineConn{Conn: conn, timeout: p.options.Timeout}, nil
}

func (c *deadlineConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

func (c *deadlineConn) Close() error {
	if c.closed != nil {
		defer c.closed()
	}
	return c.Conn.Close()
}

// CloseWrite keeps the half-close that net/http looks for.
func (c *deadlineConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// An upload is a request's body. It fails when the client stalls.
type upload struct {
	io.ReadCloser
	timeout time.Duration
	rule    *ruleTimeout
	began   time.Time
	broken  atomic.Bool // by the client
	ended   atomic.Bool

	mu      sync.Mutex
	waited  time.Duration            // in the reads that have returned
	reading time.Time                // when the read under way began, or zero
	client  *http.ResponseController // nil once the deadline is no longer ours to set
}

func (u *upload) Read(data []byte) (int, error) {
	// The transport reads once more after the last byte. If the response has begun
	// the server has closed the body, and its error would cut that response off.
	if u.ended.Load() {
		return 0, io.EOF
	}
	u.rule.pause()
	defer u.rule.resume()
	u.extend()
	u.setReading(true)
	n, err := u.ReadCloser.Read(data)
	u.setReading(false)
	if err != nil {
		u.ended.Store(errors.Is(err, io.EOF))
		u.broken.Store(!u.ended.Load())
		u.finish()
	}
	return n, err
}

func (u *upload) setReading(reading bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if reading {
		u.reading = time.Now()
	} else {
		u.waited, u.reading = u.waited+time.Since(u.reading), time.Time{}
	}
}

// clientTime returns how long the proxy has waited for the client's body so far.
func (u *upload) clientTime() time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.reading.IsZero() {
		return u.waited
	}
	return u.waited + time.Since(u.reading)
}

// minStall tells a client that stalls from an upstream that fails at once, while a
// sound upload is still on its way.
const minStall = 100 * time.Millisecond

// isClientsFault reports whether the body explains a failed exchange: it is garbled,
// or it is unfinished and most of the time went on waiting for it. An upstream with
// a shorter timeout than the proxy's gives up on such a body first.
func (u *upload) isClientsFault() bool {
	return u.broken.Load() || !u.ended.Load() && u.clientTime() > max(minStall, time.Since(u.began)/2)
}

func (u *upload) extend() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.client != nil {
		_ = u.client.SetReadDeadline(time.Now().Add(u.timeout)) // a closed connection fails the read too
	}
}

// finish leaves the connection to the server, which clears the deadline at the
// body's end. The transport may still read after the handler has returned.
func (u *upload) finish() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.client = nil
}
