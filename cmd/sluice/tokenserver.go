package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/cluster/tokenserver"
)

func newTokenServerCommand() *cobra.Command {
	var (
		shared  serviceFlags
		options tokenserver.Options
		listen  = listenAddress("127.0.0.1:18730")
	)
	cmd := &cobra.Command{
		Use:   "token-server --redis URL --namespace NAME --rules SOURCE...",
		Short: "Serve cluster limits to Java Sentinel clients",
		Long: `Serve cluster limits to Java Sentinel clients.

Java clients and Go instances with the same Redis, namespace and flowId share one
limit. The namespace must be the clients' project.name. The server keeps no state,
so replicas can stand behind one address. On SIGINT or SIGTERM it answers the
requests that it has read, then exits.`,
		Example: `  sluice token-server --redis redis://127.0.0.1:6379 --namespace orders --rules rules.json
  sluice token-server --listen 0.0.0.0:18730 --allow 10.2.0.0/16 \
    --redis redis://redis:6379 --namespace orders --rules nacos://nacos:8848/orders-flow-rules`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if listen == "" {
				return errNoListen
			}
			addr, err := net.ResolveTCPAddr("tcp", string(listen))
			if err != nil {
				return usageError{fmt.Errorf("--listen: %w", err)}
			}
			if err := options.Check(addr); err != nil {
				return usageError{fmt.Errorf("--listen: %w; name them with --allow", err)}
			}
			if options.MaxConnections <= 0 {
				return usageError{errors.New("--max-connections must be above 0")}
			}
			if shared.fillFromEnv(); shared.redis == "" {
				return usageError{errors.New("--redis is empty; give a URL such as redis://127.0.0.1:6379")}
			}

			options.Logger = newLogger(cmd)
			var server *tokenserver.Server
			s, err := shared.startServer(cmd.Context(), options.Logger, func(tokens *cluster.Cluster) (sluice.Server, error) {
				server = tokenserver.New(tokens, options)
				return server, nil
			})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.Close()) }()

			listener, err := net.ListenTCP("tcp", addr)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			s.log.Info("token server listening", "address", listener.Addr(), "namespace", shared.namespace, "clusterRules", len(server.Rules()))
			return server.Serve(cmd.Context(), listener)
		},
	}
	flags := cmd.Flags()
	flags.Var(&listen, "listen", "`ADDR` to listen on; 18730 is on loopback, :18730 on every interface")
	flags.Var((*networks)(&options.Allow), "allow", "address or `CIDR` of clients that may connect from other machines (repeats)")
	flags.IntVar(&options.MaxConnections, "max-connections", tokenserver.DefaultMaxConnections, "the most clients at once")
	shared.registerForServer(cmd)
	return cmd
}
