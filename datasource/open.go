package datasource

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/datasource/driver"
)

// kindPlaceholder in a URL stands for the name of each kind of rule.
const kindPlaceholder = "{kind}"

// ErrSeveralDocuments is returned by a call that needs one document, on a source with {kind}.
var ErrSeveralDocuments = errors.New("{kind} stands for several documents; put one kind, such as flow, in its place")

var errKindGivenTwice = errors.New("a source with {kind} takes no other kind: each document's name gives its kind")

// Open returns the source at a path or URL:
//
//	rules.json
//	nacos://host:8848/DATA_ID?group=G&namespace=N
//	etcd://host:2379/orders/{kind}
//
// With {kind} the source has one document for each kind of rule, named as Spring
// Cloud Alibaba names them: flow, degrade, param-flow and so on. Any other source
// takes kind=K as a parameter. A scheme other than file needs its driver's package
// imported. Open does not contact the store, which may be down.
func Open(ctx context.Context, url string) (*Source, error) {
	return new(opener).open(ctx, url)
}

// OpenAll is [Open] for several URLs. Documents in one store share a connection,
// which lasts until the last of their sources is closed.
func OpenAll(ctx context.Context, urls ...string) ([]*Source, error) {
	var o opener
	sources := make([]*Source, 0, len(urls))
	for _, url := range urls {
		src, err := o.open(ctx, url)
		if err != nil {
			_ = closeAll(sources)
			return nil, err
		}
		sources = append(sources, src)
	}
	return sources, nil
}

// An opener opens sources, and remembers the connections that later ones can share.
type opener struct{ connections []*connection }

// A connection is a driver that lends its connection to others.
type connection struct {
	addr   driver.Address
	lender driver.Sharer
	users  atomic.Int32
}

// release closes the connection when its last user has gone.
func (c *connection) release() error {
	if c.users.Add(-1) > 0 {
		return nil
	}
	return c.lender.Close()
}

func (o *opener) open(ctx context.Context, url string) (*Source, error) {
	if !strings.Contains(url, kindPlaceholder) {
		return o.openDocument(ctx, url)
	}
	var parts []*Source
	for _, kind := range converter.Kinds() {
		part, err := o.openDocument(ctx, strings.ReplaceAll(url, kindPlaceholder, string(kind)))
		if err == nil {
			parts = append(parts, part)
			if part.kind != "" && part.kind != kind {
				err = errKindGivenTwice
			}
			part.kind = kind
		}
		if err != nil {
			_ = closeAll(parts)
			return nil, err
		}
	}
	src := newSource(severalDocuments{templateName(parts)}, func() error { return closeAll(parts) })
	src.parts = parts
	return src, nil
}

func (o *opener) openDocument(ctx context.Context, url string) (*Source, error) {
	addr, err := driver.ParseAddress(url)
	if err != nil {
		return nil, err
	}
	kind, err := converter.ParseKind(addr.Params["kind"])
	if err != nil {
		return nil, err
	}
	delete(addr.Params, "kind")
	src, err := o.connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	src.kind = kind
	return src, nil
}

// connect opens the document at addr, over an earlier connection if one suits.
func (o *opener) connect(ctx context.Context, addr driver.Address) (*Source, error) {
	for _, c := range o.connections {
		if !driver.SameConnection(c.addr, addr) {
			continue
		}
		d, err := driver.OpenShared(c.lender, addr)
		if err != nil {
			return nil, err
		}
		c.users.Add(1)
		return newSource(d, func() error { return errors.Join(d.Close(), c.release()) }), nil
	}
	d, err := driver.Open(ctx, addr)
	if err != nil {
		return nil, err
	}
	lender, ok := d.(driver.Sharer)
	if !ok {
		return New(d), nil
	}
	c := &connection{addr: addr, lender: lender}
	c.users.Add(1)
	o.connections = append(o.connections, c)
	return newSource(d, c.release), nil
}

func closeAll(sources []*Source) (err error) {
	for _, src := range sources {
		err = errors.Join(err, src.Close())
	}
	return err
}

// templateName puts {kind} back into the name of a part, since only a driver can
// name a document without its secrets. It takes the part with the longest kind,
// which unlike "flow" will not be in the name by chance.
func templateName(parts []*Source) string {
	longest := parts[0]
	for _, part := range parts {
		if len(part.kind) > len(longest.kind) {
			longest = part
		}
	}
	return strings.ReplaceAll(longest.Name(), string(longest.kind), kindPlaceholder)
}

// severalDocuments is the driver of a source with {kind}. Only its parts can be read.
type severalDocuments struct{ name string }

func (d severalDocuments) Name() string { return d.name }
func (severalDocuments) Close() error   { return nil }

func (severalDocuments) Read(context.Context) (Document, error) {
	return Document{}, ErrSeveralDocuments
}

func (severalDocuments) Watch(context.Context, func(driver.Change)) error {
	return ErrSeveralDocuments
}
