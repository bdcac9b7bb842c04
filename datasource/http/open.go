package http

import (
	"context"
	"errors"
	nethttp "net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/httpclient"
)

// ownParams are for Sluice. All others are the server's, and are sent as they were typed.
var ownParams = driver.WithTLSParams("property", "bearer", "bearer-file")

// credentialParam matches the usual names of credentials in a query, and the parts
// of a signed URL. Renewing them must not rename the source, which would lose its
// last good copy.
var credentialParam = regexp.MustCompile(
	`(?i)^(?:[^=]*(?:token|secret|password|signature|api[-_]?key|accesskeyid)|sig|se|st|expires|x-(?:amz|goog|oss)-[^=]*)=`)

func init() {
	opener := driver.Opener{AnyParams: true, DocumentParams: []string{"property"}, Open: open}
	driver.Register("http", opener)
	driver.Register("https", opener)
}

func open(_ context.Context, addr driver.Address) (driver.Driver, error) {
	if len(addr.Hosts) == 0 {
		return nil, errors.New("it names no host")
	}
	secure, err := addr.TLS(driver.TLS{Enabled: addr.Scheme == "https"})
	if err != nil {
		return nil, err
	}
	if secure.Enabled != (addr.Scheme == "https") {
		return nil, errors.New("the tls parameters contradict the scheme; TLS needs https://")
	}
	options := httpclient.Options{FollowRedirects: true}
	if options.TLS, err = secure.Config(); err != nil {
		return nil, err
	}
	if options.Authorize, err = credentials(addr); err != nil {
		return nil, err
	}
	d := newResource(httpclient.New(addr.Hosts, options), addr)
	d.ownsClient = true
	return d, nil
}

// Share returns a driver for another document, which uses the same connections.
func (d *resource) Share(addr driver.Address) (driver.Driver, error) {
	return newResource(d.client, addr), nil
}

func credentials(addr driver.Address) (func(*nethttp.Request) error, error) {
	token, file := addr.Params["bearer"], addr.Params["bearer-file"]
	basic := addr.Username != "" || addr.Password != ""
	switch {
	case token != "" && file != "", basic && token+file != "":
		return nil, errors.New("give only one of USER:PASSWORD@, bearer and bearer-file")
	case basic:
		return func(req *nethttp.Request) error {
			req.SetBasicAuth(addr.Username, addr.Password)
			return nil
		}, nil
	}
	return httpclient.Bearer(token, file), nil
}

func newResource(client *httpclient.Client, addr driver.Address) *resource {
	query := slices.DeleteFunc(strings.Split(addr.RawQuery, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return pair == "" || slices.Contains(ownParams, name)
	})
	d := &resource{client: client, target: addr.RawPath, property: addr.Params["property"]}
	if len(query) > 0 {
		// As a browser does; a space would end the request line.
		d.target += "?" + strings.ReplaceAll(strings.Join(query, "&"), " ", url.PathEscape(" "))
	}

	// The query may both select the document and hold a secret, so the name has its digest.
	addr.Params = map[string]string{"property": d.property}
	if query = slices.DeleteFunc(query, credentialParam.MatchString); len(query) > 0 {
		addr.Params["query"] = driver.Document{Data: []byte(strings.Join(query, "&"))}.Digest()
	}
	d.name = addr.Name("property", "query")
	return d
}
