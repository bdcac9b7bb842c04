package main

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// adminFlags are the ways to watch a command that runs an engine.
type adminFlags struct {
	address   listenAddress // a value set before register is the flag's default
	dashboard dashboardFlags
}

func (f *adminFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.address, "admin",
		"serve the live page, /status and /metrics at this `ADDR`; 9090 is on loopback, :9090 on every interface")
	f.dashboard.register(cmd)
}

// An adminServer is what adminFlags started.
type adminServer struct {
	url string // of the live page; empty without --admin

	server  http.Server
	serving sync.WaitGroup
}

// start serves --admin, if it was given, until Close.
func (f *adminFlags) start(log *slog.Logger, engine *core.Engine, bindings []*datasource.Binding, options ...admin.Option) (*adminServer, error) {
	s := new(adminServer)
	if f.address == "" {
		return s, nil
	}
	listener, err := net.Listen("tcp", string(f.address))
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	options = append(options, admin.WithSources(bindings...), admin.WithCollectors(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})))
	s.url = "http://" + listener.Addr().String() + "/"
	s.server = http.Server{
		Handler:     admin.New(engine, options...),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.serving.Go(func() { _ = s.server.Serve(listener) })
	log.Info("serving the admin page", "url", s.url)
	return s, nil
}

// Close stops at once: nothing that it serves needs to finish.
func (s *adminServer) Close() error {
	err := s.server.Close()
	s.serving.Wait()
	return err
}
