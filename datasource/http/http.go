// Package http is the read-only driver for rules that a web server or Spring Cloud
// Config serves. Importing it lets datasource.Open take
//
//	https://user:password@host/PATH?QUERY
//	http://host:8888/APP/PROFILE/LABEL?property=NAME
//
// The first form reads the whole reply, and the second one property of a Spring
// Cloud Config environment. The parameters bearer=TOKEN and bearer-file=PATH give a
// bearer token, and tls-ca, tls-cert, tls-key and tls-server-name set up https.
// Every other parameter goes to the server as it was typed.
//
// The document is polled. A 404 keeps its rules in force, since a misrouted proxy
// gives one too. A revision is a digest of the document.
package http

import (
	"context"
	"fmt"
	nethttp "net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/httpclient"
)

// Servers such as nginx make an ETag from a file's size and its time in whole
// seconds, so changing a limit from 100 to 200 can leave the ETag as it was.
const (
	// settleTime is how old a file must be before its ETag is trusted.
	settleTime = 2 * time.Second
	// etagLifetime is how long an ETag is trusted. Some build tools give every file the same time.
	etagLifetime = 5 * time.Minute
)

// A resource is the driver for one URL.
type resource struct {
	client     *httpclient.Client
	ownsClient bool
	name       string
	target     string // path and query
	property   string // empty if the whole reply is the document
	validator  atomic.Pointer[validator]
}

// A validator is the ETag that came with a revision.
type validator struct {
	revision, etag string
	expires        time.Time
}

func (d *resource) Name() string { return d.name }

func (d *resource) WhyReadOnly() string {
	return "HTTP has no standard way to store a document; change it where the server gets it from"
}

func (d *resource) Close() error {
	if d.ownsClient {
		d.client.Close()
	}
	return nil
}

// Watch announces nothing, so the document is polled.
func (d *resource) Watch(ctx context.Context, changed func(driver.Change)) error {
	changed(driver.Change{})
	<-ctx.Done()
	return ctx.Err()
}

func (d *resource) Read(ctx context.Context) (driver.Document, error) {
	return d.ReadIfChanged(ctx, driver.Absent)
}

func (d *resource) ReadIfChanged(ctx context.Context, revision string) (driver.Document, error) {
	header := nethttp.Header{"Cache-Control": {"no-cache"}, "Accept": {"*/*"}}
	if d.property != "" {
		header.Set("Accept", "application/json")
	}
	known := d.validator.Load()
	conditional := known != nil && known.revision == revision && time.Now().Before(known.expires)
	if conditional {
		header.Set("If-None-Match", known.etag)
	}
	reply, err := d.client.Get(ctx, httpclient.Request{Target: d.target, Header: header}, nil)
	switch {
	case err != nil:
		return driver.Document{}, err
	case reply.Status == nethttp.StatusNotModified && conditional:
		return driver.Document{}, driver.ErrUnchanged
	case reply.Status == nethttp.StatusNotFound, reply.Status == nethttp.StatusGone:
		return driver.Document{}, fmt.Errorf("%w: %w", driver.ErrVanished, reply.Err(""))
	case reply.Status != nethttp.StatusOK:
		return driver.Document{}, reply.Err("") // an error page may repeat the query, secrets and all
	}

	doc := driver.Document{Data: reply.Body}
	if d.property != "" {
		if doc.Data, err = springProperty(reply.Body, d.property); err != nil {
			return driver.Document{}, err
		}
	}
	doc.Revision = doc.Digest()
	d.validator.Store(validatorOf(doc.Revision, reply.Header))
	if doc.Revision == revision {
		return driver.Document{}, driver.ErrUnchanged
	}
	return doc, nil
}

// validatorOf returns nil if the reply has no ETag that can be trusted.
func validatorOf(revision string, header nethttp.Header) *validator {
	etag := header.Get("ETag")
	if etag == "" {
		return nil
	}
	if modified, err := nethttp.ParseTime(header.Get("Last-Modified")); err == nil {
		sent, err := nethttp.ParseTime(header.Get("Date"))
		if err != nil || sent.Sub(modified) < settleTime {
			return nil
		}
	}
	return &validator{revision: revision, etag: etag, expires: time.Now().Add(etagLifetime)}
}
