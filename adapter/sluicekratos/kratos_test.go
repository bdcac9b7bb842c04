package sluicekratos_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	kerrors "github.com/go-kratos/kratos/v2/errors"
	"github.com/go-kratos/kratos/v2/log"
	"github.com/go-kratos/kratos/v2/middleware"
	"github.com/go-kratos/kratos/v2/transport"
	kgrpc "github.com/go-kratos/kratos/v2/transport/grpc"
	khttp "github.com/go-kratos/kratos/v2/transport/http"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicekratos"
	"github.com/sluice/sluice/core"
)

func init() { log.SetLogger(log.NewStdLogger(io.Discard)) }

const (
	operation = pb.TestService_UnaryCall_FullMethodName
	hang      = 1 // an order beside the status codes
)

type service struct {
	pb.UnimplementedTestServiceServer
}

// UnaryCall answers with the status that the request's size asks for.
func (service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	switch r.GetResponseSize() {
	case http.StatusOK:
		return &pb.SimpleResponse{}, nil
	case hang:
		<-ctx.Done()
		return nil, kerrors.GatewayTimeout("SLOW", "")
	default:
		return nil, kerrors.New(int(r.GetResponseSize()), "ASKED", "")
	}
}

// A pair is a client and a server, each with an engine of its own.
type pair struct {
	client, server *adaptertest.Engine
	send           func(r *pb.SimpleRequest, user string) error
}

func (p *pair) want(t *testing.T, want, asked int, user string) error {
	t.Helper()
	err := p.send(&pb.SimpleRequest{ResponseSize: int32(asked)}, user)
	adaptertest.Equal(t, "code", kerrors.Code(err), want)
	return err
}

func run(t *testing.T, server transport.Server) {
	stopped := make(chan error)
	go func() { stopped <- server.Start(context.WithoutCancel(t.Context())) }()
	t.Cleanup(func() {
		_ = server.Stop(context.Background())
		<-stopped
	})
}

func connectHTTP(t *testing.T, p *pair, listener net.Listener, timeout time.Duration) {
	engine, options := p.server.Engine, &sluicekratos.Options{Origin: sluicekratos.Header("S-user")}
	server := khttp.NewServer(khttp.Listener(listener), khttp.Timeout(timeout), khttp.Middleware(sluicekratos.Server(engine, options)))
	server.Route("/").POST("/orders/{id}", func(ctx khttp.Context) error { // as protoc-gen-go-http writes it
		var in pb.SimpleRequest
		if err := ctx.Bind(&in); err != nil {
			return err
		}
		khttp.SetOperation(ctx, operation)
		return ctx.Returns(ctx.Middleware(func(ctx context.Context, _ any) (any, error) { return service{}.UnaryCall(ctx, &in) })(ctx, &in))
	})
	run(t, server)
	client := adaptertest.Must(khttp.NewClient(t.Context(), khttp.WithEndpoint(listener.Addr().String()), khttp.WithTimeout(time.Minute),
		khttp.WithMiddleware(sluicekratos.Client(p.client.Engine, nil), sendUser)))
	p.send = func(r *pb.SimpleRequest, user string) error {
		return client.Invoke(metadata.AppendToOutgoingContext(t.Context(), "s-user", user), http.MethodPost, "/orders/7", r, new(pb.SimpleResponse), khttp.Operation(operation))
	}
}

// sendUser gives an HTTP request the header that gRPC would send.
func sendUser(next middleware.Handler) middleware.Handler {
	return func(ctx context.Context, request any) (any, error) {
		info, _ := transport.FromClientContext(ctx)
		md, _ := metadata.FromOutgoingContext(ctx)
		info.RequestHeader().Set("S-user", md.Get("s-user")[0])
		return next(ctx, request)
	}
}

func connectGRPC(t *testing.T, p *pair, listener net.Listener, timeout time.Duration) {
	options := &sluicekratos.Options{Origin: sluicekratos.Header("S-user")}
	server := kgrpc.NewServer(kgrpc.Listener(listener), kgrpc.Timeout(timeout), kgrpc.Middleware(sluicekratos.Server(p.server.Engine, options)))
	pb.RegisterTestServiceServer(server, service{})
	run(t, server)
	conn := adaptertest.Must(kgrpc.DialInsecure(t.Context(), kgrpc.WithEndpoint(listener.Addr().String()), kgrpc.WithTimeout(time.Minute),
		kgrpc.WithMiddleware(sluicekratos.Client(p.client.Engine, nil))))
	t.Cleanup(func() { conn.Close() })
	p.send = func(r *pb.SimpleRequest, user string) error {
		_, err := pb.NewTestServiceClient(conn).UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "s-user", user), r)
		return err
	}
}

func bothTransports(t *testing.T, timeout time.Duration, test func(t *testing.T, p *pair, overHTTP bool)) {
	for name, connect := range map[string]func(*testing.T, *pair, net.Listener, time.Duration){"http": connectHTTP, "grpc": connectGRPC} {
		t.Run(name, func(t *testing.T) {
			p := &pair{client: adaptertest.NewEngine(t, core.Rules{}), server: adaptertest.NewEngine(t, core.Rules{})}
			connect(t, p, adaptertest.Must(net.Listen("tcp", "127.0.0.1:0")), timeout)
			test(t, p, name == "http")
		})
	}
}

func TestRulesInEachSpelling(t *testing.T) {
	bothTransports(t, time.Minute, func(t *testing.T, p *pair, overHTTP bool) {
		for rule, applies := range map[string]bool{operation: true, operation[1:]: true, "POST:/orders/:id": overHTTP, "GET:/orders/{id}": false} {
			p.server.Set(adaptertest.Limit(0, rule))
			if !applies {
				_ = p.want(t, http.StatusOK, http.StatusOK, "")
			} else if err := p.want(t, http.StatusTooManyRequests, http.StatusOK, ""); kerrors.Reason(err) != sluicekratos.Reason {
				t.Errorf("%s: got %v", rule, err)
			}
		}
	})
}

func TestOnlyServerErrorsOpenBreakers(t *testing.T) {
	bothTransports(t, time.Minute, func(t *testing.T, p *pair, _ bool) {
		p.client.Set(adaptertest.Breaker(operation))
		for _, code := range []int{http.StatusNotFound, http.StatusInternalServerError, http.StatusServiceUnavailable} {
			_ = p.want(t, code, code, "")
		}
		p.server.Ended(operation, 3, 2)
		p.client.Ended(operation, 3, 2)
		adaptertest.Equal(t, "refused by the client", errors.Is(p.send(&pb.SimpleRequest{}, ""), core.ErrBlocked), true)
	})
}

func TestTheServersOwnTimeoutIsAFailure(t *testing.T) {
	bothTransports(t, 50*time.Millisecond, func(t *testing.T, p *pair, _ bool) {
		_ = p.want(t, http.StatusGatewayTimeout, hang, "")
		p.server.Ended(operation, 1, 1)
	})
}

func TestOriginAndHeaders(t *testing.T) {
	bothTransports(t, time.Minute, func(t *testing.T, p *pair, _ bool) {
		p.server.Set(core.Rules{
			Flow:        []core.FlowRule{{Resource: operation, LimitApp: "crawler"}},
			GatewayFlow: []core.GatewayFlowRule{{Resource: operation, Count: 1, Param: core.GatewayParam{Part: core.Header, Field: "S-User"}}},
		})
		_ = p.want(t, http.StatusTooManyRequests, http.StatusOK, "crawler")
		_ = p.want(t, http.StatusOK, http.StatusOK, "shop")
		_ = p.want(t, http.StatusOK, http.StatusOK, "web")
		_ = p.want(t, http.StatusTooManyRequests, http.StatusOK, "shop")
	})
}

func ExampleServer() {
	engine := core.New()
	defer engine.Close()
	guarded := sluicekratos.Server(engine, nil)
	httpServer := khttp.NewServer(khttp.Middleware(guarded))
	grpcServer := kgrpc.NewServer(kgrpc.Middleware(guarded))
	_, _ = httpServer, grpcServer // for kratos.Server
}
