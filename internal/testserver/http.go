package testserver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// URL returns the root of an HTTP server's API, such as https://127.0.0.1:12340.
func (s *Server) URL() string {
	if s.TLS != nil {
		return "https://" + s.Addr
	}
	return "http://" + s.Addr
}

// call returns the body of a 200 reply, and leaves no connection open.
func (s *Server) call(ctx context.Context, method, path, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.URL()+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded") // only Nacos looks
	if s.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.Token)
	}
	transport := &http.Transport{TLSClientConfig: s.TLS.ClientConfig(), DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, req.URL.Path, resp.Status, reply)
	}
	return string(reply), err
}

// answers returns a probe that succeeds when a GET of path does.
func (s *Server) answers(path string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := s.call(ctx, http.MethodGet, path, "")
		return err
	}
}
