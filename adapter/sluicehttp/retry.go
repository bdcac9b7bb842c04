package sluicehttp

import (
	"net/http"
	"strconv"
	"time"
)

// canRepeat reports whether a request is safe to send again, and can be.
func canRepeat(r *http.Request) bool {
	if r.Body != nil && r.Body != http.NoBody && r.GetBody == nil {
		return false
	}
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete:
		return true
	default:
		return r.Header.Get("Idempotency-Key") != ""
	}
}

// repeat returns a request like r, whose body is unread.
func repeat(r *http.Request) (_ *http.Request, err error) {
	again := *r
	if r.GetBody != nil {
		again.Body, err = r.GetBody()
	}
	return &again, err
}

func isOverload(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}

// mayPass reports whether another attempt might get a better status.
func mayPass(status int) bool {
	return isOverload(status) || status == http.StatusBadGateway || status == http.StatusGatewayTimeout
}

// retryAfter reads the header in either of its forms, seconds or a date.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if date, err := http.ParseTime(text); err == nil {
		return max(0, time.Until(date))
	}
	seconds, _ := strconv.ParseUint(text, 10, 32) // 0 if malformed, and the largest if too large
	return time.Duration(seconds) * time.Second
}
