package sluiceconnect_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluiceconnect"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const unary, stream = "shop.Orders/Get", "shop.Orders/Watch"

// An order is the code to answer with, or 0 for success.
type order = wrapperspb.UInt32Value

func obey(o *order) error {
	if o.GetValue() == 0 {
		return nil
	}
	return connect.NewError(connect.Code(o.GetValue()), errors.New("as asked"))
}

// A pair is a client and a server, each with an engine of its own.
type pair struct {
	t              *testing.T
	client, server *adaptertest.Engine
	method         string
	rpc            *connect.Client[order, order]
	wrapped        bool // in sluicehttp too
}

// eachWay runs a test for both kinds of method, over each protocol.
func eachWay(t *testing.T, options *sluiceconnect.Options, test func(*testing.T, *pair)) {
	for name, protocol := range map[string]connect.ClientOption{
		"connect": connect.WithClientOptions(), "grpc": connect.WithGRPC(), "grpc-web": connect.WithGRPCWeb(),
	} {
		for _, method := range []string{unary, stream} {
			t.Run(name+"/"+method, func(t *testing.T) {
				p := &pair{t: t, method: method, client: adaptertest.NewEngine(t, core.Rules{}), server: adaptertest.NewEngine(t, core.Rules{})}
				server := httptest.NewUnstartedServer(p.handler(options))
				server.EnableHTTP2 = true
				server.StartTLS()
				defer server.Close()
				p.rpc = connect.NewClient[order, order](server.Client(), server.URL+"/"+method, protocol,
					connect.WithInterceptors(sluiceconnect.Interceptor(p.client.Engine, nil)))
				test(t, p)
			})
		}
	}
}

func (p *pair) handler(options *sluiceconnect.Options) http.Handler {
	engine := p.server.Engine
	guarded := connect.WithInterceptors(sluiceconnect.Interceptor(engine, options))
	service := http.NewServeMux()
	service.Handle("/"+unary, connect.NewUnaryHandler("/"+unary,
		func(_ context.Context, r *connect.Request[order]) (*connect.Response[order], error) {
			return connect.NewResponse(r.Msg), obey(r.Msg)
		}, guarded))
	service.Handle("/"+stream, connect.NewServerStreamHandler("/"+stream,
		func(_ context.Context, r *connect.Request[order], replies *connect.ServerStream[order]) error {
			err := replies.Send(r.Msg)
			p.server.Advance(time.Millisecond)
			return errors.Join(err, obey(r.Msg))
		}, guarded))
	mux := http.NewServeMux()
	mux.HandleFunc("/shop.Orders/", service.ServeHTTP) // as generated code mounts a service
	wrapped := sluicehttp.Handler(engine, mux, nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.wrapped {
			wrapped.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (p *pair) call(code connect.Code, user string) (http.Header, error) {
	request := connect.NewRequest(wrapperspb.UInt32(uint32(code)))
	request.Header().Set("S-user", user)
	if p.method == unary {
		response, err := p.rpc.CallUnary(p.t.Context(), request)
		if refused, ok := errors.AsType[*connect.Error](err); ok {
			return refused.Meta(), err
		}
		return response.Header(), nil
	}
	replies, err := p.rpc.CallServerStream(p.t.Context(), request)
	if err != nil {
		return nil, err
	}
	defer replies.Close()
	for replies.Receive() {
	}
	return replies.ResponseHeader(), replies.Err()
}

func (p *pair) want(want, asked connect.Code, user string) error {
	p.t.Helper()
	_, err := p.call(asked, user)
	if (err == nil) != (want == 0) || err != nil && connect.CodeOf(err) != want {
		p.t.Errorf("got %v, want %v", err, want)
	}
	return err
}

func TestLimits(t *testing.T) {
	eachWay(t, nil, func(t *testing.T, p *pair) {
		p.server.Set(adaptertest.Limit(1, "/"+p.method))
		p.client.Set(adaptertest.Limit(2, p.method))
		_ = p.want(0, 0, "")
		for _, local := range []bool{false, true} {
			err := p.want(connect.CodeResourceExhausted, 0, "")
			adaptertest.Equal(t, "message", err.Error(), "resource_exhausted: blocked by a rule (flow)")
			adaptertest.Equal(t, "matches ErrBlocked", errors.Is(err, core.ErrBlocked), local)
		}
		p.server.Ended(p.method, 1, 0)
		p.client.Ended(p.method, 2, 0)
		adaptertest.Equal(t, "time after the first reply", p.server.Stats(p.method).ResponseTime, 0)
	})
}

func TestOnlyServerErrorsOpenBreakers(t *testing.T) {
	eachWay(t, nil, func(_ *testing.T, p *pair) {
		p.server.Set(adaptertest.Breaker(p.method))
		for _, code := range []connect.Code{connect.CodeNotFound, connect.CodeInvalidArgument, connect.CodeInternal, connect.CodeUnknown} {
			_ = p.want(code, code, "")
		}
		p.server.Ended(p.method, 4, 2)
		p.client.Ended(p.method, 4, 2)
		_ = p.want(connect.CodeUnavailable, 0, "")
	})
}

func TestOriginAndHeaders(t *testing.T) {
	eachWay(t, &sluiceconnect.Options{Origin: sluiceconnect.Header("S-user")}, func(_ *testing.T, p *pair) {
		p.server.Set(core.Rules{
			Authority:   []core.AuthorityRule{{Resource: p.method, LimitApp: "crawler", Deny: true}},
			GatewayFlow: []core.GatewayFlowRule{{Resource: p.method, Count: 1, Param: core.GatewayParam{Part: core.Header, Field: "s-user"}}},
		})
		_ = p.want(connect.CodePermissionDenied, 0, "crawler")
		_ = p.want(0, 0, "shop")
		_ = p.want(0, 0, "web")
		_ = p.want(connect.CodeResourceExhausted, 0, "shop")
	})
}

func TestQuotaHeaders(t *testing.T) {
	eachWay(t, nil, func(t *testing.T, p *pair) {
		p.server.Set(core.Rules{Quota: []core.QuotaRule{{Resource: p.method, Limit: 2, Per: core.PerDay}}})
		for i, left := range []string{"1", "0", "0"} { // a success, an error and a refusal
			header, err := p.call(connect.Code(i)*connect.CodeNotFound, "")
			if refused, ok := errors.AsType[*connect.Error](err); ok && header.Get("RateLimit") == "" {
				header = refused.Meta() // gRPC-Web sends an empty stream's headers as trailers
			}
			adaptertest.Equal(t, "RateLimit", header.Get("RateLimit"), `"day";r=`+left+";t=6360")
		}
	})
}

// sluicehttp finds the rule by its path. The interceptor must not charge it again,
// and only the interceptor sees that a call with a status of 200 failed.
func TestInsideAGuardedMux(t *testing.T) {
	eachWay(t, nil, func(_ *testing.T, p *pair) {
		p.wrapped = true
		p.server.Set(adaptertest.Limit(2, "/"+p.method))
		_ = p.want(0, 0, "")
		_ = p.want(connect.CodeInternal, connect.CodeInternal, "")
		p.server.Ended("/"+p.method, 2, 1)
		adaptertest.Equal(p.t, "inbound calls", p.server.InboundStats().Passed, 2)
	})
}

func ExampleInterceptor() {
	engine := core.New()
	defer engine.Close()
	guarded := connect.WithInterceptors(sluiceconnect.Interceptor(engine, nil))
	http.Handle("/shop.Orders/Get", connect.NewUnaryHandler("/shop.Orders/Get",
		func(_ context.Context, r *connect.Request[order]) (*connect.Response[order], error) {
			return connect.NewResponse(r.Msg), nil
		}, guarded))
}
