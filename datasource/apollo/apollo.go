// Package apollo is the read-only driver for rules kept under one key of an Apollo
// namespace, where Java Sentinel's Apollo data source reads them. Importing it lets
// datasource.Open take
//
//	apollo://host:8080,host:8080/APP/NAMESPACE/KEY?cluster=C&label=L&secret=S
//
// The hosts are config services; every meta server is one. The parameters label and
// ip select a gray release, and secret is the application's access key. If the cluster
// has no release of the namespace, the document is missing, unless fallback=true accepts
// the default cluster's. TLS is set by tls, tls-ca, tls-cert, tls-key and
// tls-server-name. What the URL leaves out comes from the variables of Java's client:
// APOLLO_META, APOLLO_CLUSTER, APOLLO_LABEL and APOLLO_ACCESS_KEY_SECRET.
//
// A revision is the namespace's release key.
package apollo

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/feed"
)

// A key is the driver for one key of a namespace.
type key struct {
	namespace  *namespace
	ownsClient bool
	name, key  string
}

func (d *key) Name() string { return d.name }

func (d *key) WhyReadOnly() string {
	return "Apollo has no conditional write, and a release would also publish other people's drafts in the namespace; publish in Apollo's portal"
}

func (d *key) Close() error {
	if d.ownsClient {
		d.namespace.client.Close()
	}
	return nil
}

func (d *key) Read(ctx context.Context) (driver.Document, error) {
	current, err := d.namespace.read(ctx)
	if err != nil {
		return driver.Document{}, err
	}
	doc := current.document(d.key)
	if doc.Revision == driver.Absent {
		return doc, fmt.Errorf("%w: the release of namespace %q has no key %q", driver.ErrNotFound, d.namespace.name, d.key)
	}
	return doc, nil
}

func (d *key) Watch(ctx context.Context, changed func(driver.Change)) error {
	next := feed.Changes(changed)
	return d.namespace.releases.Listen(ctx, func(r *release) { next(r.document(d.key)) })
}
