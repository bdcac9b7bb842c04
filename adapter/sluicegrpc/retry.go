package sluicegrpc

import (
	"context"
	"errors"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
)

// pushbackKey is the trailer in which a server says how many milliseconds to wait
// before a retry. Any other value, such as -1, means never.
const pushbackKey = "grpc-retry-pushback-ms"

// An attemptError tells [core.Do] whether and when to retry.
type attemptError struct {
	error
	wait      time.Duration
	hopeless  bool // another attempt would get the same code
	forbidden bool // by the server
}

func newAttemptError(err error, trailer metadata.MD) *attemptError {
	reply := status.Convert(err)
	e := &attemptError{error: err, hopeless: reply.Code() != codes.Unavailable && reply.Code() != codes.DeadlineExceeded}
	for _, detail := range reply.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			e.wait = info.GetRetryDelay().AsDuration()
		}
	}
	if values := trailer[pushbackKey]; len(values) > 0 {
		ms, err := strconv.ParseUint(values[0], 10, 32)
		e.wait, e.forbidden = time.Duration(ms)*time.Millisecond, err != nil
	}
	return e
}

func (e *attemptError) Unwrap() error             { return e.error }
func (e *attemptError) RetryAfter() time.Duration { return e.wait }

// Is gives the one answer for which Do makes no further attempt.
func (e *attemptError) Is(target error) bool {
	return target == core.ErrRetriesExhausted && (e.hopeless || e.forbidden)
}

// lastError returns a call's error as gRPC gave it. If no retries are left, it
// tells the request that ctx serves, so that its client does not retry either.
func lastError(ctx context.Context, err error) error {
	attempt, ok := errors.AsType[*attemptError](err)
	if !ok {
		return asStatus(err)
	}
	if attempt.forbidden || !attempt.hopeless && errors.Is(err, core.ErrRetriesExhausted) {
		adapter.ForbidRetry(ctx)
	}
	return attempt.error
}
