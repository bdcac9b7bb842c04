package ratelimit

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	serviceName = "envoy.service.ratelimit.v3.RateLimitService"

	// workers handle requests on stacks that have already grown. Further requests get a goroutine each.
	workers = 256
	// maxStreams is for each connection. With more requests in flight, Envoy opens another.
	maxStreams = 1024
	// flowWindow is fixed, which spares the pings with which gRPC would size it.
	flowWindow = 1 << 20

	ioTimeout = 10 * time.Second
	stopGrace = 2 * time.Second
)

// Serve answers gRPC requests and health checks on a TCP listener until ctx ends. It
// then finishes the requests that it has begun, for two seconds at most, and returns
// nil. It always closes the listener, which must pass [Options.Check].
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	options := []grpc.ServerOption{
		grpc.NumStreamWorkers(workers), grpc.MaxConcurrentStreams(maxStreams), grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.InitialWindowSize(flowWindow), grpc.InitialConnWindowSize(flowWindow), grpc.ConnectionTimeout(ioTimeout),
		// By default gRPC hangs up on a client that pings more often than every five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 100 * time.Millisecond, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	}
	if s.options.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.options.TLS)))
	}
	server, checks := grpc.NewServer(options...), health.NewServer()
	for _, name := range []string{serviceName, "ratelimit"} { // the second is envoyproxy/ratelimit's
		checks.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, checks)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName,
		Methods:     []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: s.shouldRateLimit}},
	}, nil)

	return s.run(ctx, listener, server.Serve, func(grace context.Context) {
		defer context.AfterFunc(grace, server.Stop)()
		checks.Shutdown()
		server.GracefulStop()
	})
}

// shouldRateLimit passes the messages through gRPC as the unknown fields of an empty one.
//
//nolint:revive // gRPC fixes the order of the parameters
func (s *Server) shouldRateLimit(_ any, _ context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var req request
	message := new(emptypb.Empty)
	if err := receive(message); err != nil {
		s.invalid.Add(1)
		return nil, err
	}
	err := readFields(message.ProtoReflect().GetUnknown(), req.readField)
	if err == nil {
		err = req.check()
	}
	if err != nil {
		s.invalid.Add(1)
		return nil, grpcstatus.Error(codes.InvalidArgument, err.Error())
	}
	reply := s.answer(&req)
	message.ProtoReflect().SetUnknown(reply.marshal())
	return message, nil
}

// ServeJSON is [Server.Serve] for [Server.Handler].
func (s *Server) ServeJSON(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:     s.Handler(),
		ReadTimeout: ioTimeout, WriteTimeout: ioTimeout, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelDebug), // or a peer could fill the log
	}
	serve := func(l net.Listener) error {
		if s.options.TLS != nil {
			l = tls.NewListener(l, s.options.TLS)
		}
		return server.Serve(l)
	}
	return s.run(ctx, listener, serve, func(grace context.Context) {
		_ = server.Shutdown(grace) // what it leaves open is closed next
		_ = server.Close()
	})
}

// run calls serve with the allowed peers' connections, and calls stop once ctx ends or serve fails.
func (s *Server) run(ctx context.Context, listener net.Listener, serve func(net.Listener) error, stop func(grace context.Context)) error {
	defer listener.Close()
	shutDown := func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		stop(grace)
	}
	if err := s.options.Check(listener.Addr()); err != nil {
		shutDown()
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- serve(netutil.LimitListener(peerFilter{listener, s}, s.options.MaxConnections)) }()
	select {
	case err := <-ended:
		shutDown()
		return err
	case <-ctx.Done():
		shutDown()
		<-ended
		return nil
	}
}

// A peerFilter closes the connections of peers that are not allowed.
type peerFilter struct {
	net.Listener
	server *Server
}

func (f peerFilter) Accept() (net.Conn, error) {
	for s := f.server; ; {
		conn, err := f.Listener.Accept()
		if err != nil || s.options.allows(conn.RemoteAddr()) {
			return conn, err
		}
		s.refused.Add(1)
		s.peerWarnings.Do(func() {
			s.options.Logger.Warn("refused a peer that is not on the list of allowed peers", "peer", conn.RemoteAddr())
		})
		_ = conn.Close()
	}
}
