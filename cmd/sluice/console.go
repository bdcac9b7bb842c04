package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin/console"
	"github.com/sluice/sluice/datasource"
)

type consoleFlags struct {
	listen    listenAddress
	rules     []string
	usersFile string
	options   console.Options
}

func newConsoleCommand() *cobra.Command {
	f := consoleFlags{listen: "127.0.0.1:9091"}
	cmd := &cobra.Command{
		Use:   "console --rules SOURCE... --instance ADDR...",
		Short: "Show one service's fleet on a page, and edit its rules",
		Long: `Show one service's fleet on a page, and edit its rules.

The console reads each instance's admin address, and with --writes publishes edits
to the sources as push does. It stores nothing, so any number can run. Off loopback
it needs --users or --trusted-proxy. Each line of the --users file is a name, then
viewer or editor, then a token of 20 characters or more.`,
		Example: `  sluice console --rules rules.json --instance 127.0.0.1:9090 --writes
  sluice console --listen :9091 --users users.txt --writes \
    --rules 'nacos://nacos:8848/orders-{kind}-rules' --instance-dns orders-pods.default.svc:9090`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := f.check()
			if err != nil {
				return usageError{err}
			}
			sources, err := datasource.OpenAll(cmd.Context(), f.rules...)
			if err != nil {
				return usageError{err}
			}
			for _, source := range sources {
				defer source.Close()
			}
			f.options.Logger = newLogger(cmd)
			handler, err := console.New(sources, &f.options)
			if err != nil {
				return usageError{err}
			}
			defer handler.Close()
			return f.serve(cmd.Context(), address, handler)
		},
	}
	flags, o := cmd.Flags(), &f.options
	flags.Var(&f.listen, "listen", "`ADDR` to listen on; 9091 is on loopback, :9091 on every interface")
	flags.StringArrayVar(&f.rules, "rules", nil, "a `SOURCE` of the service's rules (repeats)")
	flags.StringSliceVar(&o.Instances, "instance", nil, "admin `ADDR` of an instance: host:port, or its page's URL (repeats)")
	flags.StringSliceVar(&o.InstanceDNS, "instance-dns", nil, "`NAME:PORT` whose every IP address is an instance; looked up every 5 s (repeats)")
	flags.BoolVar(&o.Writes, "writes", false, "let editors publish")
	flags.StringVar(&f.usersFile, "users", "", "`FILE` of users and their tokens")
	flags.Var((*networks)(&o.TrustedProxies), "trusted-proxy", "address or `CIDR` of a proxy that signs users in (repeats)")
	flags.StringVar(&o.UserHeader, "user-header", "", "`HEADER` in which the proxy names the user (default X-Forwarded-User)")
	flags.StringSliceVar(&o.Editors, "editor", nil, "`NAME` of a user of the proxy who may publish (repeats)")
	flags.StringSliceVar(&o.Hosts, "host", nil, "host `NAME` by which browsers reach the console; not needed with --users (repeats)")
	cmd.MarkFlagsOneRequired("instance", "instance-dns")
	return cmd
}

// check reads the users, and returns the address to listen on.
func (f *consoleFlags) check() (*net.TCPAddr, error) {
	if f.listen == "" {
		return nil, errNoListen
	}
	address, err := net.ResolveTCPAddr("tcp", string(f.listen))
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if f.usersFile != "" {
		text, err := os.ReadFile(f.usersFile)
		if err == nil {
			f.options.Users, err = console.ParseUsers(string(text))
		}
		if err != nil {
			return nil, fmt.Errorf("--users: %w", err)
		}
	}
	if !address.IP.IsLoopback() && !f.options.SignsIn() {
		return nil, fmt.Errorf("other machines can reach %s, so users must sign in; add --users or --trusted-proxy", f.listen)
	}
	if f.options.Writes && len(f.rules) == 0 {
		return nil, errors.New("--writes needs the --rules to write to")
	}
	return address, nil
}

// serve returns when ctx has ended, and the writes in progress have finished.
func (f *consoleFlags) serve(ctx context.Context, address *net.TCPAddr, handler http.Handler) error {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	log := f.options.Logger
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Info("serving the console", "url", "http://"+listener.Addr().String()+"/", "writes", f.options.Writes)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	finish, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	_ = server.Shutdown(finish) // Close ends whatever is left
	return server.Close()
}
