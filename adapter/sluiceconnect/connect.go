// Package sluiceconnect guards Connect handlers and clients, over all of its
// protocols: Connect, gRPC and gRPC-Web.
//
// Names, codes and what counts as a failure are as in package sluicegrpc. The
// resource is pkg.Service/Method, and a refusal's code is Unavailable,
// PermissionDenied or ResourceExhausted.
package sluiceconnect

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"connectrpc.com/connect"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/adapter/internal/rpccode"
	"github.com/sluice/sluice/core"
)

// Options configure [Interceptor] on a handler. [Header] makes an Origin hook. On a
// client only Resource, LeadingSlash, Args and IsFailure apply.
type Options = adapter.RPCOptions

// Interceptor guards the handlers or the client that it is given to, with
// [connect.WithInterceptors].
func Interceptor(engine *core.Engine, options *Options) connect.Interceptor {
	i := &interceptor{engine: engine}
	if options != nil {
		i.options = *options
	}
	if i.options.IsFailure == nil {
		i.options.IsFailure = IsFailure
	}
	i.guard = adapter.NewRPCGuard(engine, adapter.Protocol{Refusal: refuse}, &i.options)
	return i
}

// IsFailure is the default test of whether an error counts against circuit
// breakers. Those that HTTP would call 5xx do.
func IsFailure(err error) bool { return rpccode.IsFailure(connect.CodeOf(err)) }

type headerKey struct{}

// Header returns an Origin hook that reads a header of the request.
func Header(name string) func(context.Context) string {
	return func(ctx context.Context) string {
		header, _ := ctx.Value(headerKey{}).(http.Header)
		return header.Get(name)
	}
}

type interceptor struct {
	engine  *core.Engine
	options Options
	guard   *adapter.RPCGuard
}

func (i *interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (response connect.AnyResponse, err error) {
		if request.Spec().IsClient {
			return i.callUnary(ctx, request, next)
		}
		var headers [][2]string
		rpc := describe(request.Spec(), request.Peer(), request.Header())
		rpc.Method, rpc.Message = request.HTTPMethod(), request.Any()
		rpc.SetHeader = func(name, value string) { headers = append(headers, [2]string{name, value}) }
		err = i.guard.Serve(i.withHeader(ctx, request.Header()), &rpc, func(call *adapter.Call) (err error) {
			response, err = next(call, request)
			return err
		})
		if len(headers) == 0 {
			return response, err
		}
		var header http.Header
		if err == nil {
			header = response.Header()
		} else {
			header, err = withOwnMeta(err)
		}
		for _, pair := range headers {
			header.Set(pair[0], pair[1])
		}
		return response, err
	}
}

// withOwnMeta copies a Connect error, which a handler may return to many requests.
func withOwnMeta(err error) (http.Header, error) {
	shared, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return http.Header{}, err
	}
	own := connect.NewError(shared.Code(), shared.Unwrap())
	for _, detail := range shared.Details() {
		own.AddDetail(detail)
	}
	template := *shared // Meta would write to an error that has none
	maps.Copy(own.Meta(), template.Meta())
	return own.Meta(), own
}

func (i *interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		rpc := describe(conn.Spec(), conn.Peer(), conn.RequestHeader())
		rpc.SetHeader = conn.ResponseHeader().Set
		return i.guard.Serve(i.withHeader(ctx, conn.RequestHeader()), &rpc, func(call *adapter.Call) error {
			return next(call, &handlerConn{conn, call})
		})
	}
}

func (i *interceptor) withHeader(ctx context.Context, header http.Header) context.Context {
	if i.options.Origin == nil {
		return ctx
	}
	return context.WithValue(ctx, headerKey{}, header)
}

func describe(spec connect.Spec, peer connect.Peer, header http.Header) adapter.RPC {
	return adapter.RPC{Request: adapter.Request{
		Method: http.MethodPost, Target: spec.Procedure, Route: spec.Procedure, Procedure: spec.Procedure,
		Fields: &fields{peer.Addr, header},
	}}
}

type fields struct {
	peer string
	http.Header
}

func (f *fields) Peer() string { return f.peer }

type handlerConn struct {
	connect.StreamingHandlerConn
	call *adapter.Call
}

func (c *handlerConn) Send(message any) error {
	c.call.Replied()
	return c.StreamingHandlerConn.Send(message)
}

func refuse(_ context.Context, refusal *core.BlockError) error {
	code, message := rpccode.Of[connect.Code](refusal)
	return connect.NewError(code, refusalError{message, refusal})
}

// A refusalError tells the wire what kind of rule refused, and no more.
type refusalError struct {
	message string
	blocked *core.BlockError
}

func (e refusalError) Error() string { return e.message }
func (e refusalError) Unwrap() error { return e.blocked }
