package proxy_test

import (
	"io"
	"syscall"
	"testing"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/proxy"
)

// It lowers the whole process's limit, so it can't run in parallel.
func TestRunningOutOfFilesIsNoFailureOfTheUpstream(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(0, "/closed"))
	f := start(t, engine, proxy.Options{}, repeatTarget)
	conn := f.send(t, "HEAD /closed HTTP/1.1\r\nHost: h\r\n\r\n") // so that the proxy has accepted it
	adaptertest.Equal(t, "first reply", statusLine(conn), "HTTP/1.1 429 Too Many Requests")

	var usual syscall.Rlimit
	adaptertest.Equal(t, "getrlimit", syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual), nil)
	adaptertest.Equal(t, "setrlimit", syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}), nil)
	_, _ = io.WriteString(conn, "GET /a HTTP/1.1\r\nHost: h\r\n\r\n")
	reply := statusLine(conn)
	adaptertest.Equal(t, "setrlimit", syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual), nil)

	adaptertest.Equal(t, "reply", reply, "HTTP/1.1 503 Service Unavailable")
	engine.Ended("/a", 1, 0)
}
