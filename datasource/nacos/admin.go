package nacos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/common/security"
	"github.com/nacos-group/nacos-sdk-go/v2/util"

	"github.com/sluice/sluice/datasource/driver"
)

// An adminAPI asks the server about one config, with the SDK's credentials. Its
// answers come from the server's database, while gRPC reads come from a cache.
type adminAPI struct {
	http  *httpClient
	login *login // nil for a borrowed client
	conn  *connection
	key   key
}

// admin returns the admin API for the driver's config, once the SDK has logged in.
func (d *Driver) admin(ctx context.Context) (adminAPI, error) {
	c, err := d.session.connected(ctx)
	if err == nil && (c.rpc == nil || c.servers == nil) {
		err = errNoInternals
	}
	return adminAPI{http: d.session.http, login: d.session.login, conn: c, key: d.key}, err
}

// get requests a route of Nacos 3 or else its equal in Nacos 2. Each ends in "?"
// or "&", and is followed by the parameters that name the config.
func (a adminAPI) get(ctx context.Context, route3, route2 string) (httpReply, error) {
	namespace := a.conn.config.NamespaceId
	credentials := map[string]string{}
	a.conn.servers.InjectSecurityInfo(credentials, security.BuildConfigResource(namespace, a.key.group, a.key.dataID))
	header := http.Header{}
	for name, value := range credentials {
		if name == constant.KEY_ACCESS_TOKEN {
			name, value = "Authorization", "Bearer "+value
		}
		header.Set(name, value)
	}
	reply, err := a.http.do(ctx, a.conn.servers.GetServerList(), httpRequest{header: header, routes: []string{
		route3 + url.Values{"dataId": {a.key.dataID}, "groupName": {a.key.group}, "namespaceId": {cmp.Or(namespace, publicNamespace)}}.Encode(),
		route2 + url.Values{"dataId": {a.key.dataID}, "group": {a.key.group}, "tenant": {namespace}}.Encode(),
	}})
	if err == nil && reply.denied() {
		// A server that lets anyone read over gRPC shows a wrong password only here.
		err = cmp.Or(a.login.failure(), fmt.Errorf("%w: %s needs a login with permission there", driver.ErrDenied, reply.url))
		if a.login != nil && a.conn.config.Username == "" {
			err = fmt.Errorf("%w; set NACOS_USERNAME and NACOS_PASSWORD", err)
		}
	}
	return reply, err
}

// A configDetail is a config with the metadata that a write erases unless it
// sends them again. Tags and the application's name stay if a write leaves them out.
type configDetail struct {
	Content, Type string
	Desc          string
	// Only the routes of Nacos 2 show these, and its console does not set them.
	Use, Effect, Schema string
}

// revision returns [driver.Absent] for a config that does not exist.
func (c configDetail) revision() string { return util.Md5(c.Content) }

// detail returns the zero value for a config that does not exist. It also reports
// whether the server is Nacos 3, which a denial shows too.
func (a adminAPI) detail(ctx context.Context) (detail configDetail, v3 bool, err error) {
	reply, err := a.get(ctx, "/v3/admin/cs/config?", "/v1/cs/configs?show=all&")
	if err != nil {
		return configDetail{}, reply.v3, err
	}
	if err = reply.decode(&detail); errors.Is(err, driver.ErrNotFound) {
		err = nil
	}
	return detail, reply.v3, err
}

// betaRevision returns the revision of the config's beta release, or
// [driver.Absent] if it has none or the server does not tell.
func (a adminAPI) betaRevision(ctx context.Context) string {
	var beta struct {
		configDetail              // Nacos 3
		Data         configDetail // Nacos 2
	}
	if reply, err := a.get(ctx, "/v3/admin/cs/config/beta?", "/v1/cs/configs?beta=true&"); err != nil || reply.decode(&beta) != nil {
		return driver.Absent
	}
	return cmp.Or(beta.revision(), beta.Data.revision())
}

// namespaceExists reports whether the config's namespace has been created.
// Nacos takes writes to any other too, but its console does not show them.
func (a adminAPI) namespaceExists(ctx context.Context) (bool, error) {
	id := a.conn.config.NamespaceId
	if id == "" || id == publicNamespace {
		return true, nil
	}
	reply, err := a.get(ctx, "/v3/admin/core/namespace/check?", "/v1/console/namespaces?")
	if err != nil {
		return false, err
	}
	if reply.v3 {
		var count int
		err := reply.decode(&count)
		return count > 0, err
	}
	type namespace struct{ Namespace string }
	var list struct{ Data []namespace }
	err = reply.decode(&list)
	return slices.Contains(list.Data, namespace{id}), err
}
