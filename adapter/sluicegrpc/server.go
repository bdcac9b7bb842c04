package sluicegrpc

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// ServerOptions configure a server's interceptors. [Metadata] makes an Origin hook.
type ServerOptions = adapter.RPCOptions

var protocol = adapter.Protocol{
	IsFailure: IsFailure,
	Refusal:   func(_ context.Context, refusal *core.BlockError) error { return refusalError{refusal} },
}

// Metadata returns an Origin hook that reads a key of the incoming metadata.
func Metadata(key string) func(context.Context) string {
	return func(ctx context.Context) string {
		if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
			return values[0]
		}
		return ""
	}
}

// UnaryServerInterceptor guards a server's unary methods. A handler that returns
// a nested call's refusal gives its client that refusal's status.
func UnaryServerInterceptor(engine *core.Engine, options *ServerOptions) grpc.UnaryServerInterceptor {
	guard := adapter.NewRPCGuard(engine, protocol, options)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
		rpc := adapter.RPC{Request: adapter.Request{Procedure: info.FullMethod, Fields: Fields(ctx)}, Message: request}
		rpc.SetHeader = func(name, value string) { setHeader(ctx, name, value) }
		err = guard.Serve(ctx, &rpc, func(call *adapter.Call) (err error) {
			reply, err = handle(call, request)
			return err
		})
		return reply, asStatus(err)
	}
}

// StreamServerInterceptor guards a server's streaming methods.
func StreamServerInterceptor(engine *core.Engine, options *ServerOptions) grpc.StreamServerInterceptor {
	guard := adapter.NewRPCGuard(engine, protocol, options)
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		ctx := stream.Context()
		rpc := adapter.RPC{Request: adapter.Request{Procedure: info.FullMethod, Fields: Fields(ctx)}}
		rpc.SetHeader = func(name, value string) { setHeader(ctx, name, value) }
		return asStatus(guard.Serve(ctx, &rpc, func(call *adapter.Call) error {
			return handle(service, &serverStream{stream, call})
		}))
	}
}

// setHeader leaves a refusal's wait to its status. Any header would also stop gRPC's
// own retries, which need a reply that has only trailers; so these are trailers.
func setHeader(ctx context.Context, name, value string) {
	switch name {
	case "Retry-After":
		return
	case adapter.RetryHeader:
		name, value = pushbackKey, "-1"
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs(name, value)) // fails only once the call is over
}

type serverStream struct {
	grpc.ServerStream
	call *adapter.Call
}

func (s *serverStream) Context() context.Context { return s.call }

func (s *serverStream) SendMsg(message any) error {
	s.call.Replied()
	return s.ServerStream.SendMsg(message)
}

// Fields shows rules the peer and the metadata of an incoming call. It is for the
// adapters of frameworks that are built on gRPC.
func Fields(ctx context.Context) adapter.Fields { return fields{ctx} }

const priorityKey = "sluice-priority"

type fields struct{ ctx context.Context }

func (f fields) Peer() string {
	if p, ok := peer.FromContext(f.ctx); ok && p.Addr != nil {
		return p.Addr.String()
	}
	return "unknown"
}

func (f fields) Values(name string) []string {
	switch name {
	case "Host":
		name = ":authority"
	case adapter.PriorityHeader: // every call asks for it, and ToLower would allocate
		name = priorityKey
	}
	return metadata.ValueFromIncomingContext(f.ctx, strings.ToLower(name))
}
