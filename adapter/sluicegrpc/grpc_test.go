package sluicegrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicegrpc"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	unary  = "grpc.testing.TestService/UnaryCall"
	duplex = "grpc.testing.TestService/FullDuplexCall"
)

// Orders to the service, beside the status codes that it gives on request.
const (
	hang codes.Code = iota + 100
	crash
	query
	giveUp
)

type service struct {
	pb.UnimplementedTestServiceServer
	engine *core.Engine
}

func (s service) obey(ctx context.Context, order *pb.EchoStatus) error {
	switch code := codes.Code(order.GetCode()); code {
	case hang:
		<-ctx.Done()
		return ctx.Err()
	case crash:
		panic("asked to")
	case giveUp:
		adapter.ForbidRetry(ctx)
		return status.Error(codes.Unavailable, "no retries are left")
	case query:
		entry, err := s.engine.Enter(ctx, "query")
		entry.Exit(nil)
		return err
	default:
		return status.Error(code, "as asked")
	}
}

func (s service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Username: core.PriorityOf(ctx).String()}, s.obey(ctx, r.GetResponseStatus())
}

func (s service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	r, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := stream.Send(&pb.StreamingOutputCallResponse{}); err != nil {
		return err
	}
	return s.obey(stream.Context(), r.GetResponseStatus())
}

// A pair is a client and a server, each with an engine of its own.
type pair struct {
	pb.TestServiceClient
	health         healthpb.HealthClient
	client, server *adaptertest.Engine
}

type setup struct {
	clientRules, serverRules core.Rules
	client                   *sluicegrpc.ClientOptions
	server                   *sluicegrpc.ServerOptions
}

func recovering(ctx context.Context, r any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	defer func() {
		if recover() != nil {
			err = status.Error(codes.Aborted, "recovered")
		}
	}()
	return handle(ctx, r)
}

func connect(t *testing.T, s setup) *pair {
	p := &pair{client: adaptertest.NewEngine(t, s.clientRules), server: adaptertest.NewEngine(t, s.serverRules)}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(recovering, sluicegrpc.UnaryServerInterceptor(p.server.Engine, s.server)),
		grpc.StreamInterceptor(sluicegrpc.StreamServerInterceptor(p.server.Engine, s.server)))
	pb.RegisterTestServiceServer(server, service{engine: p.server.Engine})
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener := adaptertest.Must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn := adaptertest.Must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(sluicegrpc.UnaryClientInterceptor(p.client.Engine, s.client)),
		grpc.WithStreamInterceptor(sluicegrpc.StreamClientInterceptor(p.client.Engine, s.client))))
	t.Cleanup(func() { conn.Close() })
	p.TestServiceClient, p.health = pb.NewTestServiceClient(conn), healthpb.NewHealthClient(conn)
	return p
}

func request(order codes.Code) *pb.SimpleRequest {
	return &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(order)}}
}

// call makes a whole call to either method.
func (p *pair) call(ctx context.Context, method string, order codes.Code) error {
	if method == unary {
		_, err := p.UnaryCall(ctx, request(order))
		return err
	}
	stream, err := p.FullDuplexCall(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(&pb.StreamingOutputCallRequest{ResponseStatus: request(order).ResponseStatus}) // Recv has the status
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func bothMethods(t *testing.T, test func(t *testing.T, method string)) {
	t.Run("unary", func(t *testing.T) { test(t, unary) })
	t.Run("stream", func(t *testing.T) { test(t, duplex) })
}

func TestLimits(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		p := connect(t, setup{clientRules: adaptertest.Limit(2, method), serverRules: adaptertest.Limit(1, method)})
		wantCode(t, p.call(t.Context(), method, codes.OK), codes.OK)
		for _, local := range []bool{false, true} {
			err := p.call(t.Context(), method, codes.OK)
			wantCode(t, err, codes.ResourceExhausted)
			adaptertest.Equal(t, "matches ErrBlocked", errors.Is(err, core.ErrBlocked), local)
			adaptertest.Equal(t, "message", status.Convert(err).Message(), "blocked by a rule (flow)")
			retry := status.Convert(err).Details()[0].(*errdetails.RetryInfo)
			adaptertest.Equal(t, "retry delay", retry.GetRetryDelay().AsDuration(), time.Second)
		}
		p.client.Ended(method, 2, 0)
		p.server.Ended(method, 1, 0)
	})
}

func TestOnlyServerErrorsOpenBreakers(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		for _, s := range []setup{{clientRules: adaptertest.Breaker(method)}, {serverRules: adaptertest.Breaker(method)}} {
			p := connect(t, s)
			for _, code := range []codes.Code{
				codes.NotFound, codes.InvalidArgument, codes.AlreadyExists, codes.PermissionDenied,
				codes.Unauthenticated, codes.FailedPrecondition, codes.Internal, codes.Unknown,
			} {
				wantCode(t, p.call(t.Context(), method, code), code)
			}
			p.client.Ended(method, 8, 2)
			p.server.Ended(method, 8, 2)
			wantCode(t, p.call(t.Context(), method, codes.OK), codes.Unavailable)
			p.client.Advance(10 * time.Second)
			p.server.Advance(10 * time.Second)
			wantCode(t, p.call(t.Context(), method, codes.OK), codes.OK)
		}
	})
}

func TestCancellationIsNoFailure(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		p := connect(t, setup{clientRules: core.Rules{Flow: []core.FlowRule{{Resource: method, Grade: core.InFlight, Count: 1}}}})
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- p.call(ctx, method, hang) }()
		adaptertest.Eventually(t, "the call to arrive", func() bool { return p.server.Stats(method).InFlight == 1 })
		wantCode(t, p.call(t.Context(), method, codes.OK), codes.ResourceExhausted)
		cancel()
		wantCode(t, <-ended, codes.Canceled)
		wantCode(t, p.call(ctx, method, codes.OK), codes.Canceled)
		p.client.Ended(method, 1, 0)
		p.server.Ended(method, 1, 0)
	})
}

func TestTimeoutFailsTheClientsCallOnly(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		rules := adaptertest.Breaker(method)
		rules.Degrade[0].Timeout = 100 * time.Millisecond
		p := connect(t, setup{clientRules: rules})
		wantCode(t, p.call(t.Context(), method, hang), codes.DeadlineExceeded)
		p.client.Ended(method, 1, 1)
		adaptertest.Eventually(t, "the handler to end", func() bool { return p.server.Stats(method).InFlight == 0 })
		adaptertest.Equal(t, "failures on the server", p.server.Stats(method).Failed, 0)
	})
}

func TestOriginAndEntranceReachNestedCalls(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		for entrance, option := range map[string]string{method: "", "grpc": "grpc"} {
			p := connect(t, setup{
				serverRules: core.Rules{
					Authority: []core.AuthorityRule{{Resource: method, LimitApp: "crawler", Deny: true}},
					Flow:      []core.FlowRule{{Resource: "query", LimitApp: "batch", Strategy: core.Chain, RefResource: entrance}},
				},
				server: &sluicegrpc.ServerOptions{Origin: sluicegrpc.Metadata("S-user"), Entrance: option},
			})
			for user, want := range map[string]codes.Code{"crawler": codes.PermissionDenied, "batch": codes.ResourceExhausted, "shop": codes.OK} {
				wantCode(t, p.call(metadata.AppendToOutgoingContext(t.Context(), "s-user", user), method, query), want)
			}
			p.server.Ended(method, 2, 0)
		}
	})
}

func TestNames(t *testing.T) {
	exempt := func(context.Context, string) string { return "" }
	bothMethods(t, func(t *testing.T, method string) {
		p := connect(t, setup{client: &sluicegrpc.ClientOptions{LeadingSlash: true}, server: &sluicegrpc.ServerOptions{LeadingSlash: true}})
		wantCode(t, p.call(t.Context(), method, codes.OK), codes.OK)
		p.client.Ended("/"+method, 1, 0)
		p.server.Ended("/"+method, 1, 0)

		closed := adaptertest.Limit(0, method)
		p = connect(t, setup{closed, closed, &sluicegrpc.ClientOptions{Resource: exempt}, &sluicegrpc.ServerOptions{Resource: exempt}})
		wantCode(t, p.call(t.Context(), method, codes.OK), codes.OK)
	})
}

func TestPanicCounts(t *testing.T) {
	p := connect(t, setup{})
	wantCode(t, p.call(t.Context(), unary, crash), codes.Aborted)
	p.server.Ended(unary, 1, 1)
}

func TestServerHooks(t *testing.T) {
	p := connect(t, setup{
		serverRules: core.Rules{ParamFlow: []core.ParamFlowRule{{Resource: unary, Count: 1}}},
		server: &sluicegrpc.ServerOptions{
			Args: func(_ context.Context, r any) []core.CallOption {
				return []core.CallOption{core.WithArg(r.(*pb.SimpleRequest).GetResponseStatus().GetCode())}
			},
			IsFailure: func(err error) bool { return status.Code(err) == codes.NotFound },
			Blocked:   func(context.Context, *core.BlockError) error { return status.Error(codes.Unavailable, "as Java") },
		},
	})
	wantCode(t, p.call(t.Context(), unary, codes.OK), codes.OK)
	wantCode(t, p.call(t.Context(), unary, codes.NotFound), codes.NotFound)
	wantCode(t, p.call(t.Context(), unary, codes.OK), codes.Unavailable)
	p.server.Ended(unary, 2, 1)
}

func TestFallback(t *testing.T) {
	p := connect(t, setup{clientRules: adaptertest.Breaker(unary), client: &sluicegrpc.ClientOptions{
		Fallback: func(_ context.Context, method string, _, reply any, err error) error {
			adaptertest.Equal(t, "method", method, pb.TestService_UnaryCall_FullMethodName)
			reply.(*pb.SimpleResponse).Username = status.Code(err).String()
			return nil
		},
	}})
	wantCode(t, p.call(t.Context(), unary, codes.NotFound), codes.NotFound)
	for _, want := range []string{"Internal", "Internal", "Unavailable"} {
		adaptertest.Equal(t, "reply", adaptertest.Must(p.UnaryCall(t.Context(), request(codes.Internal))).GetUsername(), want)
	}
}

func TestRuleInTheOtherSpellingAppliesToAServer(t *testing.T) {
	bothMethods(t, func(t *testing.T, method string) {
		for rule, options := range map[string]*sluicegrpc.ServerOptions{"/" + method: nil, method: {LeadingSlash: true}} {
			p := connect(t, setup{serverRules: adaptertest.Limit(0, rule), server: options})
			wantCode(t, p.call(t.Context(), method, codes.OK), codes.ResourceExhausted)
		}
	})
}

func TestRulesForHTTPLeaveGRPCAlone(t *testing.T) {
	rules := adaptertest.Limit(0, "/{a}/{b}", "/**", "all")
	rules.APIGroups = []core.APIGroup{{Name: "all", Paths: []core.PathPattern{{Pattern: "/**", Match: core.MatchPrefix}}}}
	rules.Flow = append(rules.Flow, core.FlowRule{Resource: "query", Strategy: core.Chain, RefResource: "sentinel_spring_web_context"})
	wantCode(t, connect(t, setup{serverRules: rules}).call(t.Context(), unary, query), codes.OK)
}

func TestHealthChecksAreNotShed(t *testing.T) {
	p := connect(t, setup{serverRules: core.Rules{System: []core.SystemRule{{QPS: new(0.0)}}}})
	wantCode(t, p.call(t.Context(), unary, codes.OK), codes.Unavailable)
	_, err := p.health.Check(t.Context(), &healthpb.HealthCheckRequest{})
	wantCode(t, err, codes.OK)
}

func TestStreamIsTimedToItsFirstReply(t *testing.T) {
	p := connect(t, setup{})
	ctx, cancel := context.WithCancel(t.Context())
	stream := adaptertest.Must(p.FullDuplexCall(ctx))
	wantCode(t, stream.Send(&pb.StreamingOutputCallRequest{ResponseStatus: request(hang).ResponseStatus}), codes.OK)
	adaptertest.Must(stream.Recv())
	p.client.Advance(time.Hour)
	p.server.Advance(time.Hour)
	cancel()
	for _, engine := range []*adaptertest.Engine{p.client, p.server} {
		engine.Ended(duplex, 1, 0)
		adaptertest.Equal(t, "response time", engine.Stats(duplex).ResponseTime, 0)
	}
}

func TestQuotaByMetadataAndAddress(t *testing.T) {
	p := connect(t, setup{serverRules: core.Rules{Quota: []core.QuotaRule{
		{Resource: unary, Limit: 1, Per: core.PerDay, By: []core.Selector{"header:X-Api-Key"}, When: []core.Condition{{Selector: "ip", Value: "127.0.0.1"}}},
	}}})
	for i, want := range []codes.Code{codes.OK, codes.OK, codes.ResourceExhausted} {
		var trailer metadata.MD
		_, err := p.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "x-api-key", fmt.Sprint(i%2)), request(codes.OK), grpc.Trailer(&trailer))
		wantCode(t, err, want)
		adaptertest.Equal(t, "trailer", fmt.Sprint(trailer["ratelimit"]), `["day";r=0;t=6360]`)
	}
}
