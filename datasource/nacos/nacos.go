// Package nacos keeps rules in a Nacos config, on Nacos 2 or 3.
// Importing it lets datasource.Open take URLs such as
//
//	nacos://user:password@host1:8848,host2:8848/DATA_ID?group=G&namespace=N
//
// and [New] uses a config client that the program already has. A revision is
// the content's MD5, as in Nacos. docs/nacos.md lists the URL's parameters and
// what Nacos and its SDK can't promise.
package nacos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/util"

	"github.com/sluice/sluice/datasource/driver"
)

// A Driver reads, watches and writes one config. Pass it to datasource.New.
type Driver struct {
	key     key
	name    string
	session *session

	closesSession bool // false if the session belongs to the program, or to another driver
}

var (
	_ driver.Preparer  = (*Driver)(nil)
	_ driver.Historian = (*Driver)(nil)
	_ driver.Sharer    = (*Driver)(nil)
)

// New returns a driver for a config in the client's namespace. An empty group
// is DEFAULT_GROUP. The client must be one that the SDK made; drivers may share
// it, and never close it.
//
// The SDK keeps one listener for each config, so the program must not listen to
// this one itself. Unless the client has DisableUseSnapShot set, reads beyond
// five a second are answered from its snapshot, and may be out of date.
func New(client config_client.IConfigClient, dataID, group string) (*Driver, error) {
	sdk, ok := client.(*config_client.ConfigClient)
	if !ok || sdk == nil {
		return nil, fmt.Errorf("nacos: got a %T; pass the client that clients.NewConfigClient returned", client)
	}
	config, errConfig := sdk.GetClientConfig()
	servers, errServers := sdk.GetServerConfig()
	if err := errors.Join(errConfig, errServers); err != nil {
		return nil, fmt.Errorf("nacos: %w", err)
	}
	var hosts []string
	for _, server := range servers {
		hosts = append(hosts, net.JoinHostPort(strings.Trim(server.IpAddr, "[]"), strconv.FormatUint(server.Port, 10)))
	}
	if len(hosts) == 0 {
		hosts = []string{config.Endpoint}
	}
	d, err := newDriver(hosts, config.NamespaceId, group, dataID)
	if err != nil {
		return nil, fmt.Errorf("nacos: %w", err)
	}
	// Only the admin API needs these. If a file does not load, its requests fail and say why.
	files := config.TLSCfg
	security, _ := driver.TLS{CAFile: files.CaFile, CertFile: files.CertFile, KeyFile: files.KeyFile}.Config()
	d.session = borrowSession(sdk, servers, security)
	return d, nil
}

// publicNamespace is the console's name for the namespace whose ID is empty.
const publicNamespace = "public"

var namePattern = regexp.MustCompile(`^[\pL\p{Nd}_.:-]+$`)

func newDriver(hosts []string, namespace, group, dataID string) (*Driver, error) {
	namespace, group = cmp.Or(namespace, publicNamespace), cmp.Or(group, constant.DEFAULT_GROUP)
	for _, name := range []struct {
		what, text string
		limit      int
	}{{"data ID", dataID, 256}, {"group", group, 128}, {"namespace", namespace, 128}} {
		if !namePattern.MatchString(name.text) || utf8.RuneCountInString(name.text) > name.limit {
			return nil, fmt.Errorf("the %s must be 1 to %d letters, digits or any of %q", name.what, name.limit, "_-.:")
		}
	}
	addr := driver.Address{Scheme: scheme, Hosts: hosts, Key: dataID, Params: map[string]string{"group": group, "namespace": namespace}}
	return &Driver{key: key{dataID, group}, name: addr.Name("group", "namespace")}, nil
}

// Name returns the config's URL, with its group and namespace and no credentials.
func (d *Driver) Name() string { return d.name }

// Read returns the config as the server holds it.
func (d *Driver) Read(ctx context.Context) (driver.Document, error) {
	for {
		c, err := d.session.connected(ctx)
		if err != nil {
			return driver.Document{}, err
		}
		content, err := d.key.throttle(ctx, func() (string, error) {
			return call(ctx, func() (string, error) { return c.sdk.GetConfig(d.key.param()) })
		})
		switch {
		case c.down(): // it broke meanwhile, and any content is a snapshot
		case err != nil:
			return driver.Document{}, d.session.explain(err)
		case content == "":
			return driver.Document{}, driver.ErrNotFound // Nacos stores no empty config
		default:
			return driver.Document{Data: []byte(content), Revision: util.Md5(content)}, nil
		}
	}
}

// Watch calls changed whenever the config may have changed. It returns when ctx
// ends, or when the SDK replaces its connection.
func (d *Driver) Watch(ctx context.Context, changed func(driver.Change)) error {
	c, err := d.session.connect(ctx)
	if err != nil {
		return d.session.explain(err)
	}
	return c.watch(ctx, d.key, changed)
}

// Close closes the client if the driver made it.
func (d *Driver) Close() error {
	if d.closesSession {
		d.session.close()
	}
	return nil
}
