package redisclient

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// quietDials hands go-redis a failed dial as a connection that fails on first use,
// with the same error. Of a failed dial itself go-redis prints a line, through a
// logger that is global and so not a library's to replace. After a few it also
// dials only once a second, which would delay the end of an outage.
type quietDials struct{}

func (quietDials) DialHook(dial redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return failedConn{fmt.Errorf("%w", err)}, nil // go-redis takes one wrapping off
		}
		return conn, nil
	}
}

func (quietDials) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (quietDials) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
