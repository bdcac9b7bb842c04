package sluicegrpc

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/adapter/internal/outbound"
	"github.com/sluice/sluice/adapter/internal/rpccode"
	"github.com/sluice/sluice/core"
)

// ClientOptions configure a client's interceptors. Nil options and the zero value
// give the defaults. The hooks must be safe for concurrent use.
type ClientOptions struct {
	// Resource renames a call's resource, or returns "" to exempt the call.
	Resource func(ctx context.Context, name string) string

	// LeadingSlash gives sentinel-golang's names, /pkg.Service/Method.
	LeadingSlash bool

	// Args gives a call's arguments for hot-parameter rules. The request is nil
	// for a stream.
	Args func(ctx context.Context, request any) []core.CallOption

	// Timeout bounds a unary call. If a rule has a timeoutMs too, the shorter
	// applies; only that bounds a stream. The default is none.
	Timeout time.Duration

	// IsFailure reports whether an error counts against circuit breakers. The
	// default is [IsFailure].
	IsFailure func(err error) bool

	// Idempotent reports whether a unary method is safe to call again. If so, and a
	// rule gives it a retry budget, it is retried after Unavailable or a timeout.
	Idempotent func(method string) bool

	// SendPriority tells the server each call's priority. Set it only for your own services.
	SendPriority bool

	// Fallback stands in for a unary call that was refused or failed: it fills
	// in reply and returns nil, or returns an error. The method is as gRPC spells
	// it, like the generated _FullMethodName constants.
	Fallback func(ctx context.Context, method string, request, reply any, err error) error
}

// UnaryClientInterceptor guards a client's unary calls.
func UnaryClientInterceptor(engine *core.Engine, options *ClientOptions) grpc.UnaryClientInterceptor {
	o := options.withDefaults()
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, extra ...grpc.CallOption) error {
		name := outbound.Resource(ctx, method, o.LeadingSlash, o.Resource)
		if name == "" {
			return invoke(ctx, method, request, reply, conn, extra...)
		}
		do := core.DoOptions[struct{}]{
			Call: o.args(ctx, request), Timeout: o.Timeout, IsFailure: o.IsFailure, IsOverload: isOverload,
			Idempotent: o.Idempotent != nil && o.Idempotent(method),
		}
		if o.Fallback != nil {
			do.Failed = func(ctx context.Context, err error) (struct{}, error) {
				return struct{}{}, o.Fallback(ctx, method, request, reply, lastError(ctx, err))
			}
		}
		_, err := core.Do(ctx, engine, name, func(ctx context.Context) (_ struct{}, err error) {
			if o.SendPriority {
				ctx = withPriority(ctx, core.PriorityOf(ctx))
			}
			if !do.Idempotent {
				return struct{}{}, invoke(ctx, method, request, reply, conn, extra...)
			}
			var trailer metadata.MD
			if err = invoke(ctx, method, request, reply, conn, append(slices.Clip(extra), grpc.Trailer(&trailer))...); err != nil {
				err = newAttemptError(err, trailer)
			}
			return struct{}{}, err
		}, &do)
		return lastError(ctx, err)
	}
}

func isOverload(err error) bool { return rpccode.IsOverload(status.Code(err)) }

// withPriority replaces any priority in metadata that was copied from an incoming call.
func withPriority(ctx context.Context, priority core.Priority) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx) // a copy
	if !ok {
		md = metadata.MD{}
	}
	md.Set(priorityKey, priority.String())
	return metadata.NewOutgoingContext(ctx, md)
}

// StreamClientInterceptor guards a client's streams. As gRPC itself requires, a
// stream must be read until it ends, or have its context cancelled.
func StreamClientInterceptor(engine *core.Engine, options *ClientOptions) grpc.StreamClientInterceptor {
	o := options.withDefaults()
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, extra ...grpc.CallOption) (stream grpc.ClientStream, err error) {
		name := outbound.Resource(ctx, method, o.LeadingSlash, o.Resource)
		if name == "" {
			return open(ctx, desc, conn, method, extra...)
		}
		call, err := outbound.Begin(ctx, engine, name, 0, o.args(ctx, nil))
		if err != nil {
			return nil, asStatus(err)
		}
		if o.SendPriority {
			call.Context = withPriority(call.Context, call.Priority())
		}
		end := func(err error) {
			if isOverload(err) {
				call.Overloaded()
			}
			call.End(err, o.IsFailure)
		}
		err = outbound.ErrPanicked
		defer func() {
			if err != nil {
				end(err)
			}
		}()
		if stream, err = open(call.Context, desc, conn, method, append(slices.Clip(extra), grpc.OnFinish(end))...); err != nil {
			return nil, err
		}
		return &clientStream{stream, &call}, nil
	}
}

type clientStream struct {
	grpc.ClientStream
	call *outbound.Call
}

func (s *clientStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.call.Replied()
	}
	return err
}

func (o *ClientOptions) withDefaults() (filled ClientOptions) {
	if o != nil {
		filled = *o
	}
	if filled.IsFailure == nil {
		filled.IsFailure = IsFailure
	}
	return filled
}

func (o *ClientOptions) args(ctx context.Context, request any) []core.CallOption {
	if o.Args == nil {
		return nil
	}
	return o.Args(ctx, request)
}
