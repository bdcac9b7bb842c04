package redisclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

const unknownCommand = "ERR unknown command"

// echoedArguments is how Redis quotes a command that it does not know. The
// arguments of AUTH are the password.
var echoedArguments = regexp.MustCompile(`(?s), with args beginning with:.*`)

// Misconfigured reports whether err is one that waiting will not fix: refused
// credentials, missing rights, an untrusted certificate or the wrong kind of Redis.
func Misconfigured(err error) bool {
	if err == nil {
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return moved || untrusted || redis.IsAuthError(err) || redis.IsPermissionError(err) ||
		redis.HasErrorPrefix(err, "This instance has cluster support disabled") ||
		redis.HasErrorPrefix(err, "DB index is out of range") ||
		strings.Contains(err.Error(), unknownCommand)
}

// Explain makes an error from Redis fit to be shown. It is for commands that
// never answer nil, so it takes redis.Nil to come from the sentinels.
func Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, redis.Nil):
		return fmt.Errorf("the sentinels know no master of that name: %w", err)
	case strings.Contains(err.Error(), unknownCommand):
		return fmt.Errorf("%s; this is the wrong kind of server, or the command is disabled (only Redis Sentinel takes ?master_name=NAME, and it needs it)",
			echoedArguments.ReplaceAllString(err.Error(), ""))
	default:
		return err
	}
}
