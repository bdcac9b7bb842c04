// Package sluicegrpc guards gRPC servers and clients, unary and streaming.
//
// The resource is the method as Java names it, pkg.Service/Method. A refusal is
// a status error that also matches [core.ErrBlocked] in the process that made it:
//
//   - Unavailable from a circuit breaker, a system rule or an adaptive limit
//   - PermissionDenied from an authority rule
//   - ResourceExhausted from any limit or custom check
//
// Its details have a RetryInfo where waiting can help. A stream is one call,
// in flight until it ends; its response time is the time to its first reply.
package sluicegrpc

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/adapter/internal/rpccode"
	"github.com/sluice/sluice/core"
)

// IsFailure is the default test of whether an error counts against circuit
// breakers. Those that HTTP would call 5xx do. A caller's own errors, such as
// NotFound and InvalidArgument, do not.
func IsFailure(err error) bool { return rpccode.IsFailure(status.Code(asStatus(err))) }

// asStatus gives refusals and context errors their status, and leaves others.
func asStatus(err error) error {
	if _, ok := errors.AsType[statusError](err); ok || err == nil {
		return err
	}
	if blocked, ok := errors.AsType[*core.BlockError](err); ok {
		return refusalError{blocked}
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	return err
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// A refusalError tells the wire what kind of rule refused, and no more.
type refusalError struct{ blocked *core.BlockError }

func (e refusalError) Error() string { return e.GRPCStatus().Err().Error() }
func (e refusalError) Unwrap() error { return e.blocked }

func (e refusalError) GRPCStatus() *status.Status {
	plain := status.New(rpccode.Of[codes.Code](e.blocked))
	if wait := e.blocked.RetryAfter(); wait > 0 {
		if detailed, err := plain.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			return detailed
		}
	}
	return plain
}
