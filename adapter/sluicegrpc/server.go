package sluicegrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/core"
)

// ServerOptions configure a server's interceptors. Nil options and the zero value
// give the defaults. The hooks must be safe for concurrent use.
type ServerOptions struct {
	// Resource renames a call's resource, or returns "" to exempt the call.
	Resource func(ctx context.Context, name string) string

	// LeadingSlash gives sentinel-golang's names, /pkg.Service/Method.
	LeadingSlash bool

	// Origin names the caller; see [Metadata]. By default a call has none.
	Origin func(ctx context.Context) string

	// Entrance is the one name by which chain rules know all calls. By default
	// each call's resource is its entrance.
	Entrance string

	// Args gives a call's arguments for hot-parameter rules. The request is nil
	// for a stream.
	Args func(ctx context.Context, request any) []core.CallOption

	// IsFailure reports whether a handler's error counts against circuit
	// breakers. The default is [IsFailure]. A panic always counts.
	IsFailure func(err error) bool

	// Blocked gives the error for a refused call, in place of the default status.
	Blocked func(ctx context.Context, refusal *core.BlockError) error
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
	s := newServer(engine, options)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
		err = s.serve(ctx, info.FullMethod, request, func(ctx context.Context) (err error) {
			reply, err = handle(ctx, request)
			return err
		})
		return reply, err
	}
}

// StreamServerInterceptor guards a server's streaming methods.
func StreamServerInterceptor(engine *core.Engine, options *ServerOptions) grpc.StreamServerInterceptor {
	s := newServer(engine, options)
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return s.serve(stream.Context(), info.FullMethod, nil, func(ctx context.Context) error {
			return handle(service, &serverStream{stream, ctx})
		})
	}
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *serverStream) Context() context.Context { return s.ctx }

type server struct {
	engine *core.Engine
	ServerOptions
}

func newServer(engine *core.Engine, options *ServerOptions) *server {
	s := &server{engine: engine}
	if options != nil {
		s.ServerOptions = *options
	}
	if s.IsFailure == nil {
		s.IsFailure = IsFailure
	}
	return s
}

var errUnfinished = errors.New("the call panicked")

func (s *server) serve(ctx context.Context, method string, request any, handle func(context.Context) error) error {
	name := resource(ctx, method, s.LeadingSlash, s.Resource)
	if name == "" {
		return s.answer(ctx, handle(ctx))
	}
	var room [4]core.CallOption
	options := append(room[:0], core.Inbound())
	if s.Origin != nil {
		options = append(options, core.WithOrigin(s.Origin(ctx)))
	}
	if s.Entrance != "" {
		options = append(options, core.WithEntrance(s.Entrance))
	}
	if s.Args != nil {
		options = append(options, s.Args(ctx, request)...)
	}
	entry, err := s.engine.Enter(ctx, name, options...)
	if err != nil {
		return s.answer(ctx, err)
	}

	finished := false
	defer func() {
		if !finished {
			entry.Exit(errUnfinished)
		}
	}()
	switch err = handle(entry.Context()); {
	case err != nil && clientGaveUp(ctx):
		entry.Abandon()
	case err != nil && s.IsFailure(err):
		entry.Exit(err)
	default:
		entry.Exit(nil)
	}
	finished = true
	return s.answer(ctx, err)
}

// clientGaveUp reports whether a call was cancelled or is past its deadline. The
// client chose that too, so neither may open a breaker for other clients.
func clientGaveUp(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

func (s *server) answer(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	refusal, blocked := errors.AsType[*core.BlockError](err)
	if !blocked {
		return asStatus(err)
	}
	if s.Blocked != nil {
		if err := s.Blocked(ctx, refusal); err != nil {
			return err
		}
	}
	return refusalError{refusal}
}
