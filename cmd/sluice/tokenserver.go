package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin"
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
			if shared.redis == "" {
				return usageError{errors.New("--redis is empty; give a URL such as redis://127.0.0.1:6379")}
			}

			options.Logger, shared.sharing.Broker = newLogger(cmd), true
			s, err := shared.open(cmd.Context(), options.Logger)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.Close()) }()
			server := tokenserver.New(s.cluster, options)
			s.own(server)
			s.engine = server.Engine()
			if err := s.bind(cmd.Context(), server); err != nil {
				return err
			}
			if err := s.startAdmin(admin.WithRules(server.Rules), admin.WithCollectors(server.Collector())); err != nil {
				return err
			}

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
	// Not the Dashboard's flags: it would see only the cluster rules, and save those as the whole list.
	all := new(cobra.Command)
	shared.register(all)
	for _, name := range []string{"rules", "redis", "redis-timeout", "namespace", "admin"} {
		flags.AddFlag(all.Flag(name))
	}
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("redis"), cmd.MarkFlagRequired("namespace"), cmd.MarkFlagRequired("rules")))
	return cmd
}
