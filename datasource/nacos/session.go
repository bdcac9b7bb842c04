package nacos

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
)

// closeWait is how long Close waits for an SDK call that can't be cancelled.
const closeWait = time.Second

// A session stands between callers, who have contexts, and an SDK client, whose
// calls block. It connects on first use.
type session struct {
	servers []constant.ServerConfig
	where   string // the gRPC addresses, for errors
	http    *httpClient
	login   *login // nil for a borrowed client
	open    func() (*config_client.ConfigClient, error)

	life       context.Context // ends at close
	end        context.CancelFunc
	oldVersion atomic.Pointer[string] // set while the server is known to be Nacos 1

	refreshKeyPair func() // shows the SDK a renewed certificate; nil for a borrowed client

	start sync.Once
	ready chan struct{} // closed once conn or err is set
	conn  *connection
	err   error
}

func newSession(servers []constant.ServerConfig, security *tls.Config) *session {
	addrs := make([]string, len(servers))
	for i, server := range servers {
		addrs[i] = grpcAddress(server)
	}
	s := &session{
		servers: servers,
		where:   strings.TrimSpace("the gRPC port of Nacos " + strings.Join(addrs, ",")),
		http:    newHTTPClient(security),
		ready:   make(chan struct{}),
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

func grpcAddress(server constant.ServerConfig) string {
	return fmt.Sprint(server.IpAddr, ":", cmp.Or(server.GrpcPort, server.Port+constant.RpcPortOffset))
}

// borrowed holds the session of each client passed to New. Like the SDK's own
// table of clients it never shrinks, since the SDK can't forget a listener.
var borrowed sync.Map

func borrowSession(sdk *config_client.ConfigClient, servers []constant.ServerConfig, security *tls.Config) *session {
	s := newSession(servers, security)
	s.open = func() (*config_client.ConfigClient, error) { return sdk, nil }
	shared, _ := borrowed.LoadOrStore(sdk, s)
	return shared.(*session)
}

// connect returns once the SDK has made its first attempt to connect. From then
// on the SDK keeps trying by itself.
func (s *session) connect(ctx context.Context) (*connection, error) {
	s.start.Do(func() {
		go s.lookForOldServer()
		go func() {
			defer close(s.ready)
			sdk, err := s.open()
			if s.err = err; err == nil {
				s.conn = attach(sdk)
			}
		}()
	})
	select {
	case <-s.ready:
		return s.conn, s.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// lookForOldServer asks the server for its version, unless the first connection is
// made promptly. Nacos 1 has no gRPC port, and would look like a server that is down.
func (s *session) lookForOldServer() {
	select {
	case <-s.ready:
		if s.conn == nil || !s.conn.down() {
			return
		}
	case <-time.After(time.Second):
	}
	ctx, cancel := context.WithTimeout(s.life, requestTimeout)
	defer cancel()
	var state struct{ Version string }
	reply, err := s.http.do(ctx, s.servers, httpRequest{routes: []string{"/v1/console/server/state"}})
	if err == nil && reply.decode(&state) == nil && strings.HasPrefix(state.Version, "1.") {
		s.oldVersion.Store(&state.Version)
	}
}

// connected returns the connection if it is up.
func (s *session) connected(ctx context.Context) (*connection, error) {
	if s.refreshKeyPair != nil {
		s.refreshKeyPair()
	}
	c, err := s.connect(ctx)
	if err == nil {
		err = c.awaitUp(ctx)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	s.oldVersion.Store(nil)
	return c, nil
}

// call runs do until ctx ends. The SDK's own timeout then ends the goroutine.
func call[T any](ctx context.Context, do func() (T, error)) (T, error) {
	var value, none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = do()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (s *session) close() {
	s.start.Do(func() { // never used
		s.err = errors.New("the driver is closed")
		close(s.ready)
	})
	s.end()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if <-s.ready; s.conn != nil {
			s.conn.close()
		}
	}()
	select {
	case <-closed:
	case <-time.After(closeWait):
	}
}
