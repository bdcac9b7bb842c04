package proxy

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// Limits on clients.
const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Serve answers the listener's clients until ctx ends. It then stops accepting,
// lets requests finish for at most [Options.Grace], closes what is left,
// WebSockets included, and returns nil. Any other end is the listener's error.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	requests, cut := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.RWMutex // each request holds it shared; the server forgets those that upgrade
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serving.RLock()
			defer serving.RUnlock()
			p.serveHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          p.reverse.ErrorLog,
	}
	defer func() {
		cut()
		server.Close()
		serving.Lock()
		defer serving.Unlock()
		p.transport.CloseIdleConnections()
	}()

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(p.newListener(listener, server)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(requests, p.options.Grace)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		p.options.Logger.Warn("cutting off unfinished requests", "grace", p.options.Grace)
	}
	<-failed
	return nil
}
