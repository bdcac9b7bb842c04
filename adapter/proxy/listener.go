package proxy

import (
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/shirou/gopsutil/v4/process"
)

// spareFiles is kept for rule sources, Redis, the admin listener and DNS.
const spareFiles = 64

// defaultMaxConnections leaves each client a file for its upstream connection.
func defaultMaxConnections() int {
	limits, _ := (&process.Process{Pid: int32(os.Getpid())}).Rlimit() // none, except on Linux
	for _, limit := range limits {
		if limit.Resource == process.RLIMIT_NOFILE && limit.Soft < 2*DefaultMaxConnections+spareFiles {
			return max(1, (int(limit.Soft)-spareFiles)/2)
		}
	}
	return DefaultMaxConnections
}

// A cappedListener has at most MaxConnections open. Unlike netutil.LimitListener it
// makes room when it is full, so that idle clients can't lock new ones out.
type cappedListener struct {
	net.Listener
	proxy  *Proxy
	server *http.Server
	open   chan struct{} // holds a value for each connection

	closed    chan struct{}
	closeOnce sync.Once
}

func (p *Proxy) newListener(inner net.Listener, server *http.Server) *cappedListener {
	return &cappedListener{
		Listener: inner, proxy: p, server: server,
		open: make(chan struct{}, p.options.MaxConnections), closed: make(chan struct{}),
	}
}

func (l *cappedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if !l.takePlace() {
		conn.Close()
		return nil, net.ErrClosed
	}
	return &deadlineConn{conn, l.proxy.options.Timeout, sync.OnceFunc(func() { <-l.open })}, nil
}

func (l *cappedListener) takePlace() bool {
	select {
	case l.open <- struct{}{}:
		return true
	default:
	}
	l.proxy.complain.Do(func() { l.proxy.options.Logger.Warn("new clients must wait", "connections", cap(l.open)) })
	l.server.SetKeepAlivesEnabled(false) // closes the idle connections, and busy ones as they finish
	defer l.server.SetKeepAlivesEnabled(true)
	select {
	case l.open <- struct{}{}:
		return true
	case <-l.closed:
		return false
	}
}

func (l *cappedListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return l.Listener.Close()
}
