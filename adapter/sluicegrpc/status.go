// Package sluicegrpc guards gRPC servers and clients, unary and streaming.
//
// The resource is the method as Java names it, pkg.Service/Method. A refusal is
// a status error that also matches [core.ErrBlocked] in the process that made it:
//
//   - Unavailable from a circuit breaker or a system rule
//   - PermissionDenied from an authority rule
//   - ResourceExhausted from any limit or custom check
//
// Its details have a RetryInfo where waiting can help. A stream is one call,
// from its opening to its end.
package sluicegrpc

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
)

// IsFailure is the default test of whether an error counts against circuit
// breakers. Those that HTTP would call 5xx do. A caller's own errors, such as
// NotFound and InvalidArgument, do not.
func IsFailure(err error) bool {
	switch status.Code(asStatus(err)) {
	case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
		return true
	default:
		return false
	}
}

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
	code := codes.ResourceExhausted
	switch e.blocked.Kind() {
	case core.KindDegrade, core.KindSystem:
		code = codes.Unavailable
	case core.KindAuthority:
		code = codes.PermissionDenied
	default:
	}
	plain := status.New(code, "blocked by a rule ("+string(e.blocked.Kind())+")")
	if wait := e.blocked.RetryAfter(); wait > 0 {
		if detailed, err := plain.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			return detailed
		}
	}
	return plain
}

// resource names a method; "" exempts it.
func resource(ctx context.Context, method string, leadingSlash bool, rename func(context.Context, string) string) string {
	if !leadingSlash {
		method = strings.TrimPrefix(method, "/")
	}
	if rename != nil {
		return rename(ctx, method)
	}
	return method
}
