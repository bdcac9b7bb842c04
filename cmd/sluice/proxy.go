package main

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/adapter/proxy"
)

func newProxyCommand() *cobra.Command {
	var (
		shared   serviceFlags
		options  proxy.Options
		upstream string
		listen   = listenAddress("127.0.0.1:8080")
	)
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL --rules SOURCE...",
		Short: "Guard any HTTP service with a reverse proxy",
		Long: `Guard any HTTP service with a reverse proxy.

A rule names its requests by a path (/login), a template (/orders/{id}), a method
(POST:/login) or an API group. A refused request gets 429. Changes to the rules
take effect at once. On SIGINT or SIGTERM the proxy lets requests finish, then exits.`,
		Example: `  sluice proxy --upstream http://127.0.0.1:9000 --rules rules.json
  sluice proxy --listen 0.0.0.0:8080 --upstream http://orders:9000 \
    --rules nacos://nacos:8848/orders-flow-rules --redis redis://redis:6379 --namespace orders`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			target, err := proxy.ParseUpstream(upstream)
			if err != nil {
				return usageError{err}
			}
			if options.Timeout <= 0 || options.Grace <= 0 {
				return usageError{errors.New("--timeout and --grace must be above 0")}
			}
			if options.MaxConnections < 0 {
				return usageError{errors.New("--max-connections can't be negative")}
			}
			for _, path := range options.HealthPaths {
				if !strings.HasPrefix(path, "/") {
					return usageError{fmt.Errorf("--health-path %q must begin with a slash", path)}
				}
			}
			if listen == "" {
				return errNoListen
			}
			options.Logger = newLogger(cmd)
			s, err := shared.start(cmd.Context(), options.Logger)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.Close()) }()

			listener, err := net.Listen("tcp", string(listen))
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			s.log.Info("proxy listening", "url", "http://"+listener.Addr().String(), "upstream", target)
			return proxy.New(s.Engine(), target, &options).Serve(cmd.Context(), listener)
		},
	}
	flags := cmd.Flags()
	flags.Var(&listen, "listen", "`ADDR` to listen on; 8080 is on loopback, :8080 on every interface")
	flags.StringVar(&upstream, "upstream", "", "`URL` of the service to guard")
	flags.StringVar(&options.OriginHeader, "origin-header", "", "`HEADER` that names the caller, for authority rules and limitApp")
	flags.Var((*networks)(&options.TrustedProxies), "trusted-proxy", "address or `CIDR` of a proxy whose X-Forwarded-For counts (repeats)")
	flags.StringArrayVar(&options.HealthPaths, "health-path", nil, "`PATH` that load shedding never refuses, besides /healthz and the like (repeats)")
	flags.BoolVar(&options.HideQuotas, "hide-quotas", false, "send no RateLimit headers")
	flags.IntVar(&options.MaxConnections, "max-connections", 0, "the most client connections (default 10000, or what the limit on open files allows)")
	flags.BoolVar(&options.RewriteHost, "rewrite-host", false, "send the upstream its own name as Host")
	flags.DurationVar(&options.Timeout, "timeout", proxy.DefaultTimeout, "how long the upstream may take to answer, or a transfer may stall")
	flags.DurationVar(&options.Grace, "grace", proxy.DefaultGrace, "how long requests may take to finish at shutdown")
	shared.register(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("upstream"))
	return cmd
}
