package nacos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"

	"github.com/sluice/sluice/datasource/driver"
)

const (
	scheme = "nacos"

	// requestTimeout matches the SDK's fixed timeout for writes.
	requestTimeout = 3 * time.Second
)

func init() {
	driver.Register(scheme, driver.Opener{
		DefaultPort: "8848",
		// No tls-server-name: the SDK has such a setting, and ignores it.
		Params:         []string{"group", "namespace", "grpc-port", "context-path", "tls", "tls-ca", "tls-cert", "tls-key", "plain-login"},
		DocumentParams: []string{"group"},
		Open:           open,
	})
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	namespace := addr.Params["namespace"]
	d, err := newDriver(addr.Hosts, namespace, addr.Params["group"], addr.Key)
	if err != nil {
		return nil, err
	}
	if namespace == publicNamespace {
		namespace = "" // by its name, some servers send no notifications
	}
	security, err := addr.TLS(tlsFromEnvironment())
	if err != nil {
		return nil, err
	}
	// This also loads the files, since the SDK exits the process over a bad one.
	tlsConfig, err := security.Config()
	if err != nil {
		return nil, err
	}
	servers, err := serverConfigs(addr, security.Enabled)
	if err != nil {
		return nil, err
	}
	refreshKeyPair, err := pinKeyPair(&security)
	if err != nil {
		return nil, err
	}
	config := constant.ClientConfig{
		NamespaceId: namespace,
		Username:    cmp.Or(addr.Username, os.Getenv("NACOS_USERNAME")),
		Password:    cmp.Or(addr.Password, os.Getenv("NACOS_PASSWORD")),
		TimeoutMs:   uint64(requestTimeout.Milliseconds()),
		TLSCfg: constant.TLSConfig{
			Appointed: true, Enable: security.Enabled,
			CaFile: security.CAFile, CertFile: security.CertFile, KeyFile: security.KeyFile,
		},
	}
	if (config.Username == "") != (config.Password == "") {
		return nil, errors.New("give both a user name and a password, in the URL or as NACOS_USERNAME and NACOS_PASSWORD")
	}

	// The SDK takes Alibaba Cloud keys from the environment, but their STS token only
	// with a RamConfig. That also turns on roles, so it is not set without a token.
	if token := os.Getenv("ALIBABA_CLOUD_SECURITY_TOKEN"); token != "" {
		config.RamConfig = &constant.RamConfig{SecurityToken: token}
	}

	s := newSession(servers, tlsConfig)
	s.login, s.refreshKeyPair = newLogin(s.life, s.http, servers), refreshKeyPair
	if security.Enabled {
		s.where += " over TLS (the SDK does not say if a certificate is the cause)"
	}
	s.open = func() (*config_client.ConfigClient, error) {
		sdk, err := newSDKClient(config, servers, s.login)
		if err != nil {
			return nil, err
		}
		if hosts := serversOf(sdk); hosts != nil {
			startAtLiveHost(s.life, hosts, tlsConfig)
		}
		return sdk, nil
	}
	d.session, d.closesSession = s, true
	return d, nil
}

// Share returns a driver for another config in the same namespace, over this driver's connection.
func (d *Driver) Share(addr driver.Address) (driver.Driver, error) {
	other, err := newDriver(addr.Hosts, addr.Params["namespace"], addr.Params["group"], addr.Key)
	if err != nil {
		return nil, err
	}
	other.session = d.session
	return other, nil
}

// tlsFromEnvironment reads the variables that the SDK would.
func tlsFromEnvironment() driver.TLS {
	const prefix = "nacos_remote_client_rpc_tls_"
	if enabled, _ := strconv.ParseBool(os.Getenv(prefix + "enable")); !enabled {
		return driver.TLS{}
	}
	return driver.TLS{
		Enabled:  true,
		CAFile:   os.Getenv(prefix + "trustCollectionChainPath"),
		CertFile: os.Getenv(prefix + "certChainFile"),
		KeyFile:  os.Getenv(prefix + "certPrivateKey"),
	}
}

func serverConfigs(addr driver.Address, secure bool) ([]constant.ServerConfig, error) {
	if len(addr.Hosts) == 0 {
		return nil, errors.New("it names no host; write nacos://HOST:8848/DATA_ID")
	}
	plainLogin, err := strconv.ParseBool(cmp.Or(addr.Params["plain-login"], "false"))
	if err != nil {
		return nil, errors.New("plain-login must be true or false")
	}
	loginScheme := "http"
	if secure && !plainLogin {
		loginScheme = "https"
	}
	servers := make([]constant.ServerConfig, len(addr.Hosts))
	for i, host := range addr.Hosts {
		colon := strings.LastIndex(host, ":") // the SDK wants an IPv6 address in its brackets
		port, errPort := strconv.ParseUint(host[colon+1:], 10, 16)
		grpcPort, errGRPC := strconv.ParseUint(cmp.Or(addr.Params["grpc-port"], fmt.Sprint(port+constant.RpcPortOffset)), 10, 16)
		if errPort != nil || errGRPC != nil || port == 0 || grpcPort == 0 {
			return nil, errors.New("ports must be 1 to 65535; unless given, grpc-port is the host's port plus 1000")
		}
		servers[i] = constant.ServerConfig{
			Scheme: loginScheme, IpAddr: host[:colon], Port: port, GrpcPort: grpcPort, ContextPath: addr.Params["context-path"],
		}
	}
	return servers, nil
}
