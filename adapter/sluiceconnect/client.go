package sluiceconnect

import (
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"

	"github.com/sluice/sluice/adapter/internal/outbound"
	"github.com/sluice/sluice/adapter/internal/rpccode"
	"github.com/sluice/sluice/core"
)

func (i *interceptor) begin(ctx context.Context, spec connect.Spec, message any) (outbound.Call, error) {
	call, err := outbound.BeginRPC(ctx, i.engine, &i.options, spec.Procedure, message)
	if refusal, ok := errors.AsType[*core.BlockError](err); ok {
		return call, refuse(ctx, refusal)
	}
	return call, err
}

func (i *interceptor) callUnary(ctx context.Context, request connect.AnyRequest, next connect.UnaryFunc) (response connect.AnyResponse, err error) {
	call, err := i.begin(ctx, request.Spec(), request.Any())
	if err != nil {
		return nil, err
	}
	err = outbound.ErrPanicked
	defer func() {
		noteOverload(&call, err)
		call.End(err, i.options.IsFailure)
	}()
	return next(call.Context, request)
}

func noteOverload(call *outbound.Call, err error) {
	if err != nil && rpccode.IsOverload(connect.CodeOf(err)) {
		call.Overloaded()
	}
}

// WrapStreamingClient ends a stream's call when its replies end, its response is
// closed or its context ends.
func (i *interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		call, err := i.begin(ctx, spec, nil)
		if err != nil {
			return &refusedConn{next(ctx, spec), err}
		}
		conn := &clientConn{StreamingClientConn: next(call.Context, spec), call: call, isFailure: i.options.IsFailure}
		conn.unwatch = context.AfterFunc(call.Context, func() { conn.call.End(call.Context.Err(), nil) })
		return conn
	}
}

type clientConn struct {
	connect.StreamingClientConn
	call      outbound.Call
	isFailure func(error) bool
	unwatch   func() bool
}

func (c *clientConn) Receive(message any) error {
	err := c.StreamingClientConn.Receive(message)
	switch {
	case err == nil:
		c.call.Replied()
	case errors.Is(err, io.EOF):
		c.call.Count(nil, nil)
	default:
		noteOverload(&c.call, err)
		c.call.Count(err, c.isFailure)
	}
	return err
}

func (c *clientConn) CloseResponse() error {
	c.unwatch()
	defer c.call.End(c.call.Context.Err(), nil)
	return c.StreamingClientConn.CloseResponse()
}

// A refusedConn never sends its request, which Connect does at the first use of the stream.
type refusedConn struct {
	connect.StreamingClientConn
	err error
}

func (c *refusedConn) Send(any) error               { return c.err }
func (c *refusedConn) Receive(any) error            { return c.err }
func (c *refusedConn) CloseRequest() error          { return nil }
func (c *refusedConn) CloseResponse() error         { return nil }
func (c *refusedConn) ResponseHeader() http.Header  { return http.Header{} }
func (c *refusedConn) ResponseTrailer() http.Header { return http.Header{} }
