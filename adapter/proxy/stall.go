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

// An impatientConn fails a write that its peer does not take in time.
type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (p *Proxy) impatient(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return &impatientConn{conn, p.options.Timeout}, nil
}

func (c *impatientConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

// CloseWrite keeps the half-close that net/http looks for.
func (c *impatientConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

type impatientListener struct {
	net.Listener
	proxy *Proxy
}

func (l impatientListener) Accept() (net.Conn, error) { return l.proxy.impatient(l.Listener.Accept()) }

// An upload is a request's body. It fails when the client stalls.
type upload struct {
	io.ReadCloser
	patience  time.Duration
	allowance *allowance
	broken    atomic.Bool // by the client
	ended     bool

	mu     sync.Mutex
	client *http.ResponseController // nil once the deadline is no longer ours to set
}

func (u *upload) Read(data []byte) (int, error) {
	// The transport reads once more after the last byte. If the response has begun
	// the server has closed the body, and its error would cut that response off.
	if u.ended {
		return 0, io.EOF
	}
	u.allowance.pause()
	defer u.allowance.resume()
	u.extend()
	n, err := u.ReadCloser.Read(data)
	if err != nil {
		u.ended = errors.Is(err, io.EOF)
		u.broken.Store(!u.ended)
		u.finish()
	}
	return n, err
}

func (u *upload) extend() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.client != nil {
		_ = u.client.SetReadDeadline(time.Now().Add(u.patience)) // a closed connection fails the read too
	}
}

// finish leaves the connection to the server, which clears the deadline at the
// body's end. The transport may still read after the handler has returned.
func (u *upload) finish() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.client = nil
}
