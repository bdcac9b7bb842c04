package adapter

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/sluice/sluice/core"
)

// A Reply is the HTTP response to a request that was not let in.
type Reply struct {
	Status int
	Header map[string][]string
	Body   []byte
}

// Refusal is [Guard.Refuse] for a framework that has no [http.ResponseWriter].
func (g *Guard[C]) Refusal(c C, err error) Reply {
	w := &recorder{Reply{Header: make(http.Header)}}
	g.Refuse(c, w, err)
	w.Status = cmp.Or(w.Status, http.StatusOK)
	return w.Reply
}

// Refuse answers a request that [core.Engine.Enter] did not let in.
func (g *Guard[C]) Refuse(c C, w http.ResponseWriter, err error) {
	refusal, blocked := errors.AsType[*core.BlockError](err)
	if !blocked { // the request ended while it was queued
		http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
		return
	}
	for name, value := range g.refusalHeaders(refusal) {
		w.Header().Set(name, value)
	}
	if g.options.Blocked != nil {
		g.options.Blocked(w, c, refusal)
		return
	}
	status := http.StatusTooManyRequests
	if refusal.Shed() { // the server is overloaded, and the client has done nothing wrong
		status = http.StatusServiceUnavailable
	}
	http.Error(w, http.StatusText(status), status)
}

type recorder struct{ Reply }

func (r *recorder) Header() http.Header { return r.Reply.Header }

func (r *recorder) WriteHeader(status int) { r.Status = cmp.Or(r.Status, status) }

func (r *recorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.Body = append(r.Body, data...)
	return len(data), nil
}
