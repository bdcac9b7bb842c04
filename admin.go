package sluice

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/sluice/sluice/admin"
)

// AdminHandler serves the live page, /status, /metrics and /ready, under any prefix
// that ends in a slash. [Options.Admin] serves it on a listener of its own; a
// program may instead mount it where its operators can reach it and its customers can't.
//
// /ready answers 200 if [Guard.Ready] returns nil, and otherwise 503.
func (g *Guard) AdminHandler() http.Handler { return g.admin }

// AdminURL returns the address of the live page, or "" without [Options.Admin].
func (g *Guard) AdminURL() string { return g.adminURL }

func (g *Guard) newAdminHandler() http.Handler {
	options := []admin.Option{
		admin.WithSources(g.bindings...),
		admin.WithHosts(g.options.AdminHosts...),
		admin.WithCollectors(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})),
	}
	if g.server != nil {
		options = append(options, admin.WithRules(g.server.Rules), admin.WithCollectors(g.server.Collector()))
	}
	pages := admin.New(g.engine, append(options, g.options.AdminOptions...)...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, name := path.Split(r.URL.Path); {
		case name != "ready":
			pages.ServeHTTP(w, r)
		case g.Ready() != nil: // the reason names the sources, so it is left to /status and its check of the host
			http.Error(w, "not ready; see /status", http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ready")
		}
	})
}

func (g *Guard) startAdmin(ctx context.Context) error {
	g.admin = g.newAdminHandler()
	if g.options.Admin == "" {
		return nil
	}
	// The start's deadline may have been spent on a store, which is no reason to fail.
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", g.options.Admin)
	if err != nil {
		return fmt.Errorf("admin listener: %w", err)
	}
	server := &http.Server{
		Handler:     g.admin,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(g.options.Logger.Handler(), slog.LevelWarn),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it returns at Close
	g.parts = append(g.parts, closerFunc(func() error {
		defer serving.Wait()
		return server.Close() // at once: nothing that it serves needs to finish
	}))
	g.adminURL = "http://" + listener.Addr().String() + "/"
	g.options.Logger.Info("serving the admin page", "url", g.adminURL)
	return nil
}
