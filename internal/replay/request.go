package replay

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

// defaultClient is the address of a request that gives none. It is reserved for examples.
const defaultClient = "192.0.2.1"

// httpRequest builds the request that a line describes.
func (l *line) httpRequest() (*http.Request, error) {
	method, target, hasMethod := strings.Cut(*l.Request, " ")
	if !hasMethod {
		method, target = http.MethodGet, method
	}
	address, err := url.ParseRequestURI(target)
	if err != nil || address.Opaque != "" || method == "" {
		return nil, fmt.Errorf(`"request" can't be %.80q; write a method and a path, as in "GET /orders/7?page=2"`, *l.Request)
	}
	ip, err := netip.ParseAddr(cmp.Or(l.IP, defaultClient))
	if err != nil {
		return nil, fmt.Errorf(`"ip" can't be %.80q; it must be an IP address`, l.IP)
	}
	header := http.Header{}
	for name, value := range l.Headers {
		header.Set(name, value)
	}
	return &http.Request{
		Method: strings.ToUpper(method), URL: address, RequestURI: target, Header: header, Body: http.NoBody,
		Host: cmp.Or(address.Host, header.Get("Host")), RemoteAddr: netip.AddrPortFrom(ip, 1024).String(),
	}, nil
}

type callKey struct{}

func callOf(r *http.Request) *call {
	c, _ := r.Context().Value(callKey{}).(*call)
	return c
}

// newHandler returns the real HTTP adapter, so that a request meets the same path
// templates, API groups and gateway rules as it would in a service.
func (p *player) newHandler() http.Handler {
	serve := func(w http.ResponseWriter, r *http.Request) {
		c := callOf(r)
		_ = p.clock.Sleep(r.Context(), p.admit(c).Sub(p.clock.Now())) // it fails only once the run is over
		if c.Error {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	return sluicehttp.Handler(p.engine, http.HandlerFunc(serve), &sluicehttp.Options{
		Origin:  func(r *http.Request) string { return callOf(r).Origin },
		Args:    func(r *http.Request) []core.CallOption { return callOf(r).arguments() },
		Blocked: func(_ http.ResponseWriter, r *http.Request, refusal *core.BlockError) { p.refuse(callOf(r), refusal) },
	})
}

func (p *player) serve(ctx context.Context, c *call) {
	p.handler.ServeHTTP(discard{}, c.request.WithContext(context.WithValue(ctx, callKey{}, c)))
}

// discard is a response that nobody reads.
type discard struct{}

func (discard) Header() http.Header            { return http.Header{} }
func (discard) Write(body []byte) (int, error) { return len(body), nil }
func (discard) WriteHeader(int)                {}
