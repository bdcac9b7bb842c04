package k8s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/httpclient"
)

// serviceAccountDir is where Kubernetes mounts a pod's credentials.
const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// Kubernetes' own rules for names, which also make them safe in a URL.
var (
	objectName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	keyName    = regexp.MustCompile(`^[\w.-]{1,253}$`)
)

func init() {
	driver.Register("k8s", driver.Opener{
		Params: driver.WithTLSParams("token", "token-file"),
		Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) {
			return open(addr, serviceAccountDir)
		},
	})
}

func open(addr driver.Address, accountDir string) (driver.Driver, error) {
	if _, _, _, err := splitPath(addr.Key); err != nil {
		return nil, err
	}
	client, err := newClient(addr, accountDir)
	if err != nil {
		return nil, err
	}
	d, err := newKey(&cluster{client: client, configMaps: map[string]*configMap{}}, addr)
	if err != nil {
		return nil, err
	}
	d.ownsClient = true
	return d, nil
}

// newClient uses the pod's credentials only for the pod's own API server, so that
// no URL can send them to another host.
func newClient(addr driver.Address, accountDir string) (*httpclient.Client, error) {
	token, tokenFile := addr.Params["token"], addr.Params["token-file"]
	switch {
	case addr.Username != "" || addr.Password != "":
		return nil, errors.New("the API server takes no password; give a token as token-file=PATH or token=TOKEN")
	case token != "" && tokenFile != "":
		return nil, errors.New("give token or token-file, not both")
	}
	hosts, defaults := addr.Hosts, driver.TLS{Enabled: token != "" || tokenFile != ""}
	if len(hosts) == 0 {
		host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
		if host == "" || port == "" {
			return nil, errors.New(`it names no host, and this is not a pod; outside a cluster run "kubectl proxy" and write k8s://127.0.0.1:8001/NAMESPACE/CONFIGMAP/KEY`)
		}
		hosts = []string{net.JoinHostPort(host, port)}
		defaults = driver.TLS{Enabled: true, CAFile: filepath.Join(accountDir, "ca.crt")}
		tokenFile = cmp.Or(tokenFile, filepath.Join(accountDir, "token"))
	}
	secure, err := addr.TLS(defaults)
	if err != nil {
		return nil, err
	}
	config, err := secure.Config()
	if errors.Is(err, os.ErrNotExist) && secure.CAFile == defaults.CAFile && len(addr.Hosts) == 0 {
		return nil, fmt.Errorf("%w; the pod needs automountServiceAccountToken: true", err)
	} else if err != nil {
		return nil, err
	}
	return httpclient.New(hosts, httpclient.Options{TLS: config, Authorize: httpclient.Bearer(token, tokenFile)}), nil
}

// Share returns a driver for another key. Keys of one ConfigMap share one watch.
func (d *key) Share(addr driver.Address) (driver.Driver, error) { return newKey(d.cluster, addr) }

func newKey(c *cluster, addr driver.Address) (*key, error) {
	namespace, name, entry, err := splitPath(addr.Key)
	if err != nil {
		return nil, err
	}
	return &key{cluster: c, configMap: c.configMap(namespace, name), name: addr.Name(), key: entry}, nil
}

func splitPath(path string) (namespace, name, key string, err error) {
	parts := strings.Split(path, "/")
	if len(parts) != 3 {
		return "", "", "", errors.New("write k8s:///NAMESPACE/CONFIGMAP/KEY, with three slashes unless a host follows the first two")
	}
	for _, part := range parts[:2] {
		if !objectName.MatchString(part) {
			return "", "", "", fmt.Errorf(`%q can't name a namespace or ConfigMap: use lower-case letters, digits, "-" and "."`, part)
		}
	}
	if !keyName.MatchString(parts[2]) {
		return "", "", "", fmt.Errorf(`%q can't be a key of a ConfigMap: use letters, digits, "-", "_" and "."`, parts[2])
	}
	return parts[0], parts[1], parts[2], nil
}
