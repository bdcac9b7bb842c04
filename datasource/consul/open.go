package consul

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/sluice/sluice/datasource/driver"
)

func init() {
	driver.Register("consul", driver.Opener{
		DefaultPort: "8500",
		Params:      driver.WithTLSParams("token", "token-file", "datacenter", "namespace", "partition"),
		Open:        open,
	})
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	config := api.DefaultConfig() // reads the environment
	addresses := addr.Hosts
	if len(addresses) == 0 {
		if strings.Contains(config.Address, "@") {
			// The client would take them for part of the host, and show them in each error.
			return nil, errors.New("CONSUL_HTTP_ADDR holds credentials; move them to CONSUL_HTTP_AUTH")
		}
		address, https := strings.CutPrefix(config.Address, "https://")
		if https {
			config.Scheme, address = "https", "http://"+address // with a scheme, a path is a prefix
		}
		addresses, addr.Hosts = []string{address}, []string{hostOf(address)}
	}
	config.Datacenter = addr.Params["datacenter"]
	config.Namespace = cmp.Or(addr.Params["namespace"], config.Namespace)
	config.Partition = cmp.Or(addr.Params["partition"], config.Partition)

	conn := newConnection(addr.Hosts, config)
	d, err := conn.newDriver(addr.Key)
	if err != nil {
		return nil, err
	}
	if err := conn.setCredentials(addr, config); err != nil {
		return nil, err
	}
	if err := setTransport(addr, config); err != nil {
		return nil, err
	}
	d.release = config.Transport.CloseIdleConnections
	for _, address := range addresses {
		each := *config
		each.Address = address
		client, err := api.NewClient(&each)
		if err != nil {
			return nil, err
		}
		conn.agents = append(conn.agents, client.KV())
	}
	return d, nil
}

// hostOf returns an agent's address without its scheme or credentials.
func hostOf(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	return address[strings.LastIndex(address, "@")+1:]
}

func (c *connection) setCredentials(addr driver.Address, config *api.Config) error {
	switch {
	case addr.Username != "" && addr.Password != "":
		config.HttpAuth = &api.HttpBasicAuth{Username: addr.Username, Password: addr.Password}
	case addr.Username != "" || addr.Password != "":
		return errors.New("what stands before the host is USER:PASSWORD for basic authentication; give an ACL token as ?token=")
	}
	token, file := addr.Params["token"], addr.Params["token-file"]
	switch {
	case token != "" && file != "":
		return errors.New("give token or token-file, not both")
	case token != "":
		c.token = func() (string, error) { return token, nil }
	case file != "" || config.TokenFile != "":
		file = cmp.Or(file, config.TokenFile)
		c.token = func() (string, error) {
			text, err := os.ReadFile(file)
			token := strings.TrimSpace(string(text))
			if token == "" {
				return "", fmt.Errorf("%w: token file: %w", driver.ErrDenied, cmp.Or(err, errors.New("it is empty")))
			}
			return token, nil
		}
	default:
		return nil
	}
	// Without a token of its own, the client fails to start if the variable's file is missing.
	config.Token, config.TokenFile = "replaced in each request", ""
	return nil
}

func setTransport(addr driver.Address, config *api.Config) (err error) {
	if config.Transport.TLSClientConfig, err = tlsConfig(addr, config); err != nil {
		return err
	}
	config.Scheme = "http"
	if config.Transport.TLSClientConfig != nil {
		config.Scheme = "https"
	}
	// With HTTP/1 a request that times out takes its dead connection with it.
	config.Transport.ForceAttemptHTTP2 = false
	config.Transport.MaxIdleConnsPerHost = 4
	config.HttpClient = &http.Client{
		Transport: config.Transport,
		// A redirect would take the token elsewhere, and turn a write into a read.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

// tlsConfig returns nil for plain HTTP. As with the consul command, certificates
// in the environment do not turn TLS on by themselves.
func tlsConfig(addr driver.Address, config *api.Config) (*tls.Config, error) {
	secure, err := addr.TLS(driver.TLS{Enabled: config.Scheme == "https"})
	if err != nil || !secure.Enabled {
		return nil, err
	}
	env := config.TLSConfig
	secure.CAFile = cmp.Or(secure.CAFile, env.CAFile)
	secure.CertFile = cmp.Or(secure.CertFile, env.CertFile)
	secure.KeyFile = cmp.Or(secure.KeyFile, env.KeyFile)
	secure.ServerName = cmp.Or(secure.ServerName, env.Address)
	result, err := secure.Config()
	if err != nil {
		return nil, err
	}
	if secure.CAFile == "" && env.CAPath != "" {
		roots, err := api.SetupTLSConfig(&api.TLSConfig{CAPath: env.CAPath})
		if err != nil {
			return nil, err
		}
		result.RootCAs = roots.RootCAs
	}
	return result, nil
}
