package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/cluster/ratelimit"
)

type rateLimitFlags struct {
	shared             serviceFlags
	options            ratelimit.Options
	listen, listenJSON listenAddress
	tls                serverTLSFlags
}

func newRateLimitServerCommand() *cobra.Command {
	f := rateLimitFlags{listen: "127.0.0.1:8081"}
	cmd := &cobra.Command{
		Use:   "ratelimit-server --rules SOURCE... [--redis URL --namespace NAME]",
		Short: "Serve rate limits to Envoy",
		Long: `Serve Envoy's global rate-limit service, in place of envoyproxy/ratelimit.

The rules are that program's YAML files, those of Sentinel's Envoy module, or quota
rules. With Redis, replicas share their counts, and Go services in the same namespace
share the quotas. Without it, the server counts in its own memory. On SIGINT or
SIGTERM it answers the requests that it has begun, then exits.`,
		Example: `  sluice ratelimit-server --rules shop.yaml
  sluice ratelimit-server --listen :8081 --allow 10.2.0.0/16 \
    --redis redis://redis:6379 --namespace edge --rules nacos://nacos:8848/shop.yaml`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.Var(&f.listen, "listen", "`ADDR` to serve gRPC on; 8081 is on loopback, :8081 on every interface")
	flags.Var(&f.listenJSON, "listen-json", "also serve POST /json and /healthcheck at this `ADDR`")
	flags.Var((*networks)(&f.options.Allow), "allow", "address or `CIDR` of clients that may connect from other machines (repeats)")
	flags.IntVar(&f.options.MaxConnections, "max-connections", ratelimit.DefaultMaxConnections, "the most connections at once")
	flags.BoolVar(&f.options.Shadow, "shadow", false, "admit every request, but count and report as if the limits applied")
	flags.BoolVar(&f.options.Headers, "headers", false, "have Envoy add RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset to responses")
	flags.StringVar(&f.tls.cert, "tls-cert", "", "PEM `FILE` of the server's certificate, which may be renewed in place")
	flags.StringVar(&f.tls.key, "tls-key", "", "PEM `FILE` of its key")
	flags.StringVar(&f.tls.clientCA, "tls-client-ca", "", "require client certificates from the authority in this PEM `FILE`")
	flags.StringVar(&f.tls.clientName, "tls-client-name", "", "require that they are valid for this DNS `NAME`")
	flags.IntVar(&f.shared.options.FleetSize, "fleet-size", 0, "number of replicas to assume if Redis is unreachable at the start (default: the remembered number, or 4)")
	f.shared.registerForServer(cmd)
	return cmd
}

func (f *rateLimitFlags) run(cmd *cobra.Command) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	log := newLogger(cmd)
	f.options.Logger = log
	var server *ratelimit.Server
	s, err := f.shared.startServer(cmd.Context(), log, func(fleet *cluster.Cluster) (sluice.Server, error) {
		server = ratelimit.New(fleet, &f.options)
		return server, nil
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if f.shared.redis == "" {
		log.Warn("there is no --redis, so this server counts alone, and forgets its counts when it stops")
	}

	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", string(f.listen))
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	serving, ctx := errgroup.WithContext(cmd.Context())
	if f.listenJSON != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", string(f.listenJSON))
		if err != nil {
			return fmt.Errorf("--listen-json: %w", err)
		}
		log.Info("serving POST /json", "address", listener.Addr())
		serving.Go(func() error { return server.ServeJSON(ctx, listener) })
	}
	log.Info("rate-limit server listening", "address", listener.Addr(), "limits", len(server.Rules()))
	serving.Go(func() error { return server.Serve(ctx, listener) })
	return serving.Wait()
}

// check finds what is wrong with the flags before anything is started, and loads the certificates.
func (f *rateLimitFlags) check() (err error) {
	if f.listen == "" {
		return errNoListen
	}
	if f.options.MaxConnections <= 0 {
		return usageError{errors.New("--max-connections must be above 0")}
	}
	if f.options.TLS, err = f.tls.config(); err != nil {
		return usageError{err}
	}
	for flag, listen := range map[string]listenAddress{"--listen": f.listen, "--listen-json": f.listenJSON} {
		if listen == "" {
			continue
		}
		addr, err := net.ResolveTCPAddr("tcp", string(listen))
		if err != nil {
			return usageError{fmt.Errorf("%s: %w", flag, err)}
		}
		if err := f.options.Check(addr); err != nil {
			return usageError{fmt.Errorf("%s: %w; give --allow or --tls-client-ca", flag, err)}
		}
	}
	return nil
}

type serverTLSFlags struct{ cert, key, clientCA, clientName string }

// config returns nil without TLS. The certificate is read again for each connection.
func (f serverTLSFlags) config() (config *tls.Config, err error) {
	switch {
	case f == serverTLSFlags{}:
		return config, nil
	case f.cert == "" || f.key == "":
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	case f.clientName != "" && f.clientCA == "":
		return nil, errors.New("--tls-client-name needs --tls-client-ca")
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		cert, err := tls.LoadX509KeyPair(f.cert, f.key)
		return &cert, err
	}}
	if _, err := config.GetCertificate(nil); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	if f.clientCA == "" {
		return config, nil
	}
	pem, err := os.ReadFile(f.clientCA)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", f.clientCA)
	}
	if f.clientName != "" {
		config.VerifyConnection = func(state tls.ConnectionState) error { return state.PeerCertificates[0].VerifyHostname(f.clientName) }
	}
	return config, nil
}
