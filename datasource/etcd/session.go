package etcd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"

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
	token              atomic.Pointer[string] // nil before a login; "" if the server wants none
}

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
		if err := invoke(withToken(ctx, *token), method, req, reply, conn, opts...); !needsLogin(err) {
			return err
		}
	}
	token, err := s.login(ctx, conn)
	if err != nil {
		return err
	}
	return invoke(withToken(ctx, token), method, req, reply, conn, opts...)
}

// stream opens a watch with a new token, since it could not tell that an old one had expired.
func (s *session) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if s.username != "" {
		token, err := s.login(ctx, conn)
		if err != nil {
			return nil, err
		}
		ctx = withToken(ctx, token)
	}
	return open(ctx, desc, conn, method, opts...)
}

func (s *session) login(ctx context.Context, conn *grpc.ClientConn) (string, error) {
	reply, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: s.username, Password: s.password})
	if err != nil && !isAny(err, rpctypes.ErrAuthNotEnabled) {
		s.token.Store(nil)
		return "", err
	}
	token := reply.GetToken()
	s.token.Store(&token)
	return token, nil
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token)
}
