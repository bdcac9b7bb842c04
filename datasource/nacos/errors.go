package nacos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice/sluice/datasource/driver"
)

var (
	errDisconnected = errors.New("not connected")
	errThrottled    = errors.New("the Nacos SDK allows a process only five reads a second of one config")
)

// The SDK drops the server's error codes and keeps only their text.
var (
	throttled  = regexp.MustCompile(`ConfigQueryRequest is limited|data being modified`)
	conflicted = regexp.MustCompile(`(?i)md5 may have changed|duplicate (key|entry)|already exist`)
	rolledBack = regexp.MustCompile(`(?i)lock could not be obtained|deadlock`)
	denied     = regexp.MustCompile(`(?i)^Code: 40[13]\b|authorization failed|user not found|unknown user|` +
		`token (expired|invalid)|(expired|invalid) token|invalid signature`)
	tooLarge     = regexp.MustCompile(`invalid content, over|larger than max|exceeds maximum size`)
	disconnected = regexp.MustCompile(`not connected|rpc error`)
)

// readErrorPreamble is what the SDK puts before the cause of a failed read.
const readErrorPreamble = "get config from remote nacos server fail, and is not allowed to read local file, err:"

// explain turns an error of the SDK into one of package driver.
func (s *session) explain(err error) error {
	text := strings.TrimPrefix(err.Error(), readErrorPreamble)
	switch old := s.oldVersion.Load(); {
	case errors.Is(err, context.Canceled), errors.Is(err, errThrottled):
		return err
	case old != nil:
		return fmt.Errorf("the server is Nacos %.20q, which has no gRPC port; Sluice needs Nacos 2 or later", *old)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s: %w", s.where, err)
	case denied.MatchString(text):
		return cmp.Or(s.login.failure(), fmt.Errorf("%w: the server says %.300q", driver.ErrDenied, text))
	case tooLarge.MatchString(text):
		return fmt.Errorf("%w: %q", driver.ErrTooLarge, text)
	case disconnected.MatchString(text):
		return fmt.Errorf("cannot reach %s: %s", s.where, text)
	default:
		return fmt.Errorf("the server says %.300q", text)
	}
}
