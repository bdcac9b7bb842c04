package etcd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/datasource/driver"
)

// A session logs in for an owned client. The client can do so itself, but it then
// blocks in New while the server is down, and sends an expired token along with
// the login meant to replace it, which etcd 3.4 refuses for ever.
type session struct {
	username, password string
	token              atomic.Pointer[token] // nil before a login
}

type token struct {
	value  string // "" if the server wants none
	issued time.Time
}

// freshFor is how long a token is sure to be valid. etcd counts lifetimes in seconds.
const freshFor = 250 * time.Millisecond

func newSession(addr driver.Address) (*session, error) {
	s := &session{username: addr.Username, password: addr.Password}
	if s.username == "" && s.password == "" {
		s.username, s.password, _ = strings.Cut(os.Getenv("ETCDCTL_USER"), ":")
	}
	if s.username != "" {
		s.password = cmp.Or(s.password, os.Getenv("ETCDCTL_PASSWORD"))
	}
	if (s.username == "") != (s.password == "") {
		return nil, errors.New("a login needs both a user and a password, from the URL or from ETCDCTL_USER and ETCDCTL_PASSWORD")
	}
	return s, nil
}

// unary makes a call with the token, and once more with a new one if it has expired.
func (s *session) unary(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	// Waiting for a connection would turn every cause into "deadline exceeded".
	opts = append(opts[:len(opts):len(opts)], grpc.WaitForReady(false))
	if s.username == "" || method == "/etcdserverpb.Auth/Authenticate" {
		return invoke(ctx, method, req, reply, conn, opts...)
	}
	if token := s.token.Load(); token != nil {
		if err := invoke(withToken(ctx, token), method, req, reply, conn, opts...); !needsLogin(err) {
			return err
		}
	}
	token, err := s.login(ctx, conn)
	if err != nil {
		return err
	}
	return invoke(withToken(ctx, token), method, req, reply, conn, opts...)
}

// stream opens a watch with a fresh token, since it could not tell that an old one
// had expired. A login before every attempt would not do: two members take calls
// in turn, so one would get all the logins and the other, perhaps a learner, all the watches.
func (s *session) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (_ grpc.ClientStream, err error) {
	token := s.token.Load()
	if s.username != "" && (token == nil || time.Since(token.issued) > freshFor) {
		if token, err = s.login(ctx, conn); err != nil {
			return nil, err
		}
	}
	return open(withToken(ctx, token), desc, conn, method, opts...)
}

func (s *session) login(ctx context.Context, conn *grpc.ClientConn) (*token, error) {
	reply, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: s.username, Password: s.password})
	if err != nil && !isAny(err, rpctypes.ErrAuthNotEnabled) {
		s.token.Store(nil)
		return nil, err
	}
	fresh := &token{value: reply.GetToken(), issued: time.Now()}
	s.token.Store(fresh)
	return fresh, nil
}

func withToken(ctx context.Context, token *token) context.Context {
	if token == nil || token.value == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token.value)
}
