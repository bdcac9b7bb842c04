package httpclient

import (
	"context"
	"net"
)

// dialWhile returns a dial function whose dials and connections end when open does.
// Closing idle connections is not enough: net/http lets a dial outlive its request,
// and pools the connection afterwards.
func dialWhile(open context.Context) func(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: connectTimeout}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if open.Err() != nil {
			return nil, net.ErrClosed
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{Conn: conn, unwatch: context.AfterFunc(open, func() { _ = conn.Close() })}, nil
	}
}

// A watchedConn is a connection that something else is waiting to close.
type watchedConn struct {
	net.Conn
	unwatch func() bool
}

func (c watchedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}
