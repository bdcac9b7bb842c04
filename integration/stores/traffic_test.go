package stores

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
)

// A meter forwards connections to a server, and counts what the server sends.
type meter struct {
	received atomic.Int64 // bytes
	open     atomic.Int64 // connections
}

func (t *site) behindMeter() (*site, *meter) {
	m := &meter{}
	return t.through(t.serve(func(client net.Conn) { m.forward(client, t.server.Addr) })), m
}

// serve listens on loopback until the test ends, and returns the address.
func (t *site) serve(handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer client.Close()
				handle(client)
			})
		}
	})
	return listener.Addr().String()
}

func (m *meter) forward(client net.Conn, upstream string) {
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	m.open.Add(1)
	defer m.open.Add(-1)
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(io.MultiWriter(m, client), server)
}

func (m *meter) Write(p []byte) (int, error) {
	m.received.Add(int64(len(p)))
	return len(p), nil
}

// padded returns the document Limit(n), made size bytes long with spaces.
func padded(n, size int) []byte {
	doc := datasourcetest.Limit(n)
	return append(bytes.Repeat([]byte(" "), size-len(doc)), doc...)
}

// pollsAreCheap returns a scenario in which a document of the given size is polled
// several times for less than it would cost to fetch once.
func pollsAreCheap(size int) func(*site) {
	return func(t *site) {
		t, m := t.behindMeter()
		t.must(t.key().Put(append(datasourcetest.Limit(1), "\n// "+noise(size)...)))
		f, err := t.bind(datasource.WithPollInterval(quickPoll))
		t.must(err)
		awaitReads(f, 8) // past the first reads, and the age at which an ETag is trusted
		before := m.received.Load()
		awaitReads(f, 4)
		cost := (m.received.Load() - before) / 4
		t.Logf("a poll of a document of %d bytes costs %d", size, cost)
		if cost > 3000 {
			t.Errorf("a poll costs %d bytes", cost)
		}
		f.WantLimits(1)
	}
}

// everyKind returns a scenario that follows a source with {kind}, over no more than
// the given number of connections once it is idle.
func everyKind(connections int64) func(*site) {
	return func(t *site) {
		t, m := t.behindMeter()
		of := func(kind string) *site { return t.with(func(s *site) { s.name += "." + kind }) }
		of("flow").publish(1)
		followers := map[core.Kind]*datasourcetest.Follower{}
		for _, part := range of("{kind}").open().Split() {
			f, err := t.bindSource(part)
			t.must(err)
			followers[part.Kind()] = f
		}
		flow, degrade := followers[core.KindFlow], followers[core.KindDegrade]
		flow.AwaitLimit(1)
		degrade.AwaitHealth(datasource.Missing)

		t.must(of("degrade").key().Put([]byte(`[{"resource":"/sayHi","grade":2,"count":5,"timeWindow":10}]`)))
		degrade.Await("the breaker", func(s datasource.Status) bool { return s.Rules == 1 })
		of("flow").publish(2)
		flow.AwaitLimit(2)
		flow.WantLimits(1, 2)
		flow.Await("few connections", func(datasource.Status) bool { return m.open.Load() <= connections })
	}
}

// Nothing that another kind of server says may pass for a missing document.
func wrongKindOfServer(hint string) func(*site) {
	return func(t *site) {
		addr := t.serve(func(client net.Conn) {
			_, _ = client.Read(make([]byte, 4096))
			_, _ = io.WriteString(client, "HTTP/1.0 200 OK\r\n\r\n<html>Welcome</html>")
		})
		err := t.through(addr).with(func(s *site) { clear(s.params) }).readError()
		if t.wantError(err, nil, hint); errors.Is(err, datasource.ErrNotFound) {
			t.Errorf("Read: %v, want no ErrNotFound", err)
		}
	}
}

const quickPoll = 500 * time.Millisecond

// noise returns text that compression does not hide.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}
