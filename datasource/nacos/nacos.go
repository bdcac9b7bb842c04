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
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nacos-group/nacos-sdk-go/v2/clients/config_client"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/util"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/pause"
)

const (
	// maxEncodedSize is a gRPC message's 10 MiB, less room for its envelope.
	maxEncodedSize = 10<<20 - 8<<10

	// noMD5 matches no content, so a write conditional on it can only create.
	noMD5 = "absent"

	// resendPause is the least time that a call takes if the SDK sent it twice.
	resendPause = 100 * time.Millisecond

	// A read may trail a write. Delete waits this many pauses for it to catch up.
	trailingReads = 3
	trailingPause = 200 * time.Millisecond
)

// A Driver reads, watches and writes one config. Pass it to datasource.New.
type Driver struct {
	key     key
	name    string
	session *session

	closesSession bool // false if the session belongs to the program, or to another driver
}

var _ driver.Writer = (*Driver)(nil)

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
	d.session = borrowSession(sdk, servers)
	return d, nil
}

// publicNamespace is the console's name for the namespace whose ID is empty.
const publicNamespace = "public"

var (
	namePattern = regexp.MustCompile(`^[\pL\p{Nd}_.:-]+$`)
	md5Pattern  = regexp.MustCompile(`^[0-9a-f]{32}$`)
)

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

// Write stores data if the config's MD5 is ifRevision. Nacos takes any MD5 as a
// match for a config that does not exist, so Write can bring back a deleted one.
func (d *Driver) Write(ctx context.Context, data []byte, ifRevision string) (revision string, err error) {
	if !utf8.Valid(data) {
		return "", fmt.Errorf("%w: Nacos holds only UTF-8 text; save the file as UTF-8", driver.ErrNotStored)
	}
	param := d.key.param()
	param.Content, param.Type = string(data), "json"
	param.CasMd5 = noMD5
	if md5Pattern.MatchString(ifRevision) { // Nacos takes a blank one to mean "always"
		param.CasMd5 = ifRevision
	} else if ifRevision != driver.Absent {
		return "", driver.ErrConflict
	}
	if encoded, _ := json.Marshal(param.Content); len(encoded) > maxEncodedSize {
		return "", fmt.Errorf("%w: %d bytes as sent, and Nacos takes %d", driver.ErrTooLarge, len(encoded), maxEncodedSize)
	}
	if err := d.change(ctx, func(c *connection) (bool, error) { return c.sdk.PublishConfig(param) }); err != nil {
		return "", err
	}
	return util.Md5(param.Content), nil
}

// Delete removes the config if its MD5 is ifRevision. Nacos has no conditional
// delete, so a write that lands between the check and the deletion is lost.
func (d *Driver) Delete(ctx context.Context, ifRevision string) error {
	for reads := 1; ; reads++ {
		doc, err := d.Read(ctx)
		switch {
		case err != nil && !errors.Is(err, driver.ErrNotFound):
			return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
		case doc.Revision == ifRevision:
			return d.change(ctx, func(c *connection) (bool, error) { return c.sdk.DeleteConfig(d.key.param()) })
		case reads == trailingReads || !pause.For(ctx, trailingPause):
			return driver.ErrConflict
		}
	}
}

// change sends a write, and says as much as can be known of a failure.
func (d *Driver) change(ctx context.Context, send func(*connection) (bool, error)) error {
	c, err := d.session.connected(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	var slowest time.Duration
	for {
		start := time.Now()
		_, err = call(ctx, func() (bool, error) { return send(c) })
		slowest = max(slowest, time.Since(start))
		switch {
		case err == nil:
			return nil
		case rolledBack.MatchString(err.Error()) && pause.For(ctx, resendPause): // by the server's database
		case denied.MatchString(err.Error()):
			return fmt.Errorf("%w: %w", driver.ErrNotStored, d.session.explain(err))
		case !conflicted.MatchString(err.Error()):
			return d.session.explain(err)
		case slowest < resendPause:
			return driver.ErrConflict
		default:
			return errors.Join(driver.ErrConflict, driver.ErrUncertain) // perhaps with its own first copy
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
