package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/cluster/tokenserver"
)

func newTokenServerCommand() *cobra.Command {
	var (
		shared     serviceFlags
		options    tokenserver.Options
		namespaces repeated
		listen     = listenAddress("127.0.0.1:18730")
	)
	cmd := &cobra.Command{
		Use:   "token-server --redis URL --namespace NAME... --rules SOURCE...",
		Short: "Serve cluster limits to Java Sentinel clients",
		Long: `Serve cluster limits to Java Sentinel clients.

Java clients and Go instances with the same Redis, namespace and flowId share one
limit. The namespace must be the clients' project.name. The server keeps no state,
so replicas can stand behind one address. On SIGINT or SIGTERM it answers the
requests that it has read, then exits.

To serve several namespaces, repeat --namespace and put {namespace} in the sources.`,
		Example: `  sluice token-server --redis redis://127.0.0.1:6379 --namespace orders --rules rules.json
  sluice token-server --listen 0.0.0.0:18730 --allow 10.2.0.0/16 \
    --redis redis://redis:6379 --namespace orders --rules nacos://nacos:8848/orders-flow-rules
  sluice token-server --redis redis://redis:6379 --namespace orders --namespace billing \
    --rules 'nacos://nacos:8848/{namespace}-{kind}-rules'`,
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
			newServer := func(tokens *cluster.Cluster) (sluice.Server, error) {
				if server != nil {
					return server.AddNamespace(tokens), nil
				}
				server = tokenserver.New(tokens, options)
				return server.Namespace, nil
			}
			each, err := forEachNamespace(shared, namespaces)
			if err != nil {
				return err
			}
			for _, flags := range each {
				s, startErr := flags.startServer(cmd.Context(), options.Logger, newServer)
				if startErr != nil {
					return startErr
				}
				defer func() { err = errors.Join(err, s.Close()) }()
			}

			listener, err := net.ListenTCP("tcp", addr)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			options.Logger.Info("token server listening", "address", listener.Addr(), "namespace", cmp.Or(strings.Join(namespaces, ","), shared.namespace))
			return server.Serve(cmd.Context(), listener)
		},
	}
	flags := cmd.Flags()
	flags.Var(&listen, "listen", "`ADDR` to listen on; 18730 is on loopback, :18730 on every interface")
	flags.Var((*networks)(&options.Allow), "allow", "address or `CIDR` of clients that may connect from other machines (repeats)")
	flags.IntVar(&options.MaxConnections, "max-connections", tokenserver.DefaultMaxConnections, "the most clients at once")
	shared.registerForServer(cmd)
	namespace := flags.Lookup("namespace")
	namespace.Value, namespace.Usage = &namespaces, namespace.Usage+" (repeats)"
	return cmd
}

// repeated is a flag that may be given several times.
type repeated []string

func (r *repeated) Set(value string) error { *r = append(*r, value); return nil }
func (r *repeated) String() string         { return strings.Join(*r, ",") }
func (r *repeated) Type() string           { return "string" }

// forEachNamespace returns the flags for each namespace's fleet and sources. The
// first has the admin address, and its metrics cover them all. The pages of the others
// are on free ports, which are logged.
func forEachNamespace(shared serviceFlags, namespaces []string) (each []serviceFlags, err error) {
	const placeholder = "{namespace}"
	if len(namespaces) == 0 {
		namespaces = []string{shared.namespace} // from the environment
	}
	if len(namespaces) > 1 && !strings.Contains(strings.Join(shared.rules, " "), placeholder) {
		return nil, usageError{errors.New("with several namespaces, put {namespace} in --rules, so that each has rules of its own")}
	}
	for i, namespace := range namespaces {
		if slices.Contains(namespaces[:i], namespace) {
			return nil, usageError{fmt.Errorf("--namespace %q is given twice", namespace)}
		}
		flags := shared
		flags.namespace, flags.rules = namespace, nil
		for _, source := range shared.rules {
			flags.rules = append(flags.rules, strings.ReplaceAll(source, placeholder, namespace))
		}
		if i > 0 && cmp.Or(string(shared.admin.address), os.Getenv("SLUICE_ADMIN")) != "" {
			flags.admin.address = "127.0.0.1:0"
		}
		each = append(each, flags)
	}
	return each, nil
}
