// Package sluicekratos guards Kratos servers and clients, over HTTP and gRPC.
//
// The resource is the operation, /pkg.Service/Method, as in sentinel-golang. Rules
// in Java's spelling, pkg.Service/Method, apply to a server too, and so do those for
// an HTTP route, such as GET:/orders/{id}.
//
// A refusal is a Kratos error with the reason [Reason]. Over HTTP its code is 429,
// or 503 from an adaptive limit. Over gRPC it is as in package sluicegrpc.
//
// Kratos runs a stream's middleware once for each message, and not for the stream.
// So give streams to sluicegrpc.StreamServerInterceptor, with grpc.StreamInterceptor.
package sluicekratos

import (
	"context"
	"errors"
	"net/http"

	kerrors "github.com/go-kratos/kratos/v2/errors"
	"github.com/go-kratos/kratos/v2/middleware"
	"github.com/go-kratos/kratos/v2/transport"
	khttp "github.com/go-kratos/kratos/v2/transport/http"
	"github.com/go-kratos/kratos/v2/transport/http/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/outbound"
	"github.com/sluice/sluice/adapter/internal/rpccode"
	"github.com/sluice/sluice/adapter/sluicegrpc"
	"github.com/sluice/sluice/core"
)

// Reason is that of the error which a refused call gets.
const Reason = "BLOCKED"

// Options configure [Server], with LeadingSlash always on. [Header] makes an Origin
// hook. For [Client] only Resource, Args and IsFailure apply.
type Options = adapter.RPCOptions

// IsFailure is the default test of whether an error counts against circuit
// breakers: its code is 500 or more, as it is for any plain error.
func IsFailure(err error) bool { return kerrors.Code(err) >= http.StatusInternalServerError }

// Header returns an Origin hook that reads a header, or a key of gRPC's metadata.
func Header(name string) func(context.Context) string {
	return func(ctx context.Context) string {
		if info, ok := transport.FromServerContext(ctx); ok {
			return info.RequestHeader().Get(name)
		}
		return ""
	}
}

// Server guards a server's operations.
func Server(engine *core.Engine, options *Options) middleware.Middleware {
	guard := adapter.NewRPCGuard(engine, adapter.Protocol{Refusal: refuse}, withDefaults(options))
	return func(next middleware.Handler) middleware.Handler {
		return func(ctx context.Context, request any) (reply any, err error) {
			info, ok := transport.FromServerContext(ctx)
			if !ok {
				return next(ctx, request)
			}
			rpc := describe(ctx, info)
			rpc.Message = request
			err = guard.Serve(ctx, &rpc, func(call *adapter.Call) (err error) {
				reply, err = next(call, request)
				return err
			})
			return reply, err
		}
	}
}

// describe keeps the client's context apart from ctx, to which Kratos adds its own
// timeout. A handler that runs into that one has failed.
func describe(ctx context.Context, info transport.Transporter) (rpc adapter.RPC) {
	rpc.SetHeader = info.ReplyHeader().Set
	if web, ok := info.(khttp.Transporter); ok {
		rpc.Request, rpc.Client = adapter.HTTPRequest(web.Request(), web.PathTemplate()), context.WithoutCancel(ctx)
		if info.Operation() != web.PathTemplate() { // which it is for a route written by hand
			rpc.Procedure = info.Operation()
		}
		return rpc
	}
	rpc.Procedure, rpc.Fields = info.Operation(), sluicegrpc.Fields(ctx)
	if stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ Context() context.Context }); ok {
		rpc.Client = stream.Context()
	}
	return rpc
}

// Client guards a client's unary calls. A refusal matches [core.ErrBlocked].
func Client(engine *core.Engine, options *Options) middleware.Middleware {
	options = withDefaults(options)
	return func(next middleware.Handler) middleware.Handler {
		return func(ctx context.Context, request any) (reply any, err error) {
			info, ok := transport.FromClientContext(ctx)
			if !ok {
				return next(ctx, request)
			}
			call, err := outbound.BeginRPC(ctx, engine, options, info.Operation(), request)
			if refusal, ok := errors.AsType[*core.BlockError](err); ok {
				return nil, refusalOver(info.Kind(), refusal)
			} else if err != nil {
				return nil, err
			}
			err = outbound.ErrPanicked
			defer func() {
				if err != nil && rpccode.IsOverload(status.ToGRPCCode(kerrors.Code(err))) {
					call.Overloaded()
				}
				call.End(err, options.IsFailure)
			}()
			return next(call.Context, request)
		}
	}
}

func withDefaults(options *Options) *Options {
	var o Options
	if options != nil {
		o = *options
	}
	if o.LeadingSlash = true; o.IsFailure == nil {
		o.IsFailure = IsFailure
	}
	return &o
}

func refuse(ctx context.Context, refusal *core.BlockError) error {
	info, _ := transport.FromServerContext(ctx)
	return refusalOver(info.Kind(), refusal)
}

func refusalOver(kind transport.Kind, refusal *core.BlockError) error {
	code, message := rpccode.Of[codes.Code](refusal)
	if kind == transport.KindHTTP && !refusal.Shed() {
		code = codes.ResourceExhausted
	}
	return kerrors.New(status.FromGRPCCode(code), Reason, message).WithCause(refusal)
}
