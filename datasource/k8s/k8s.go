// Package k8s is the driver for rules kept under one key of a Kubernetes ConfigMap,
// which it watches and patches through the API. Importing it lets datasource.Open take
//
//	k8s:///NAMESPACE/CONFIGMAP/KEY
//	k8s://host:6443/NAMESPACE/CONFIGMAP/KEY?token-file=PATH&tls-ca=PATH
//
// With no host it uses the pod's API server and service account, whose rights are
// in role.yaml beside this file. With a host it sends only the URL's credentials:
// token, token-file, or tls-cert and tls-key. Any of those, or another tls
// parameter, turns TLS on; without them it speaks plain HTTP, as "kubectl proxy" does.
//
// A revision is a digest of the key's value, so a change to another key or to a
// label is no conflict.
package k8s

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/feed"
	"github.com/sluice/sluice/datasource/internal/httpclient"
)

// maxSize is Kubernetes' limit on all the values of a ConfigMap together.
const maxSize = 1 << 20

// errStale says that the ConfigMap changed between a read and a write.
var errStale = errors.New("the ConfigMap keeps changing")

// A key is the driver for one key of a ConfigMap.
type key struct {
	cluster    *cluster
	ownsClient bool
	configMap  *configMap
	name, key  string
}

func (d *key) Name() string { return d.name }

func (d *key) Close() error {
	if d.ownsClient {
		d.cluster.client.Close()
	}
	return nil
}

func (d *key) Read(ctx context.Context) (driver.Document, error) {
	m := d.configMap
	current, err := m.read(ctx)
	if err != nil {
		return driver.Document{}, err
	}
	if !current.exists() { // a missing namespace gives the same 404
		return driver.Document{}, fmt.Errorf("%w: no ConfigMap %q in namespace %q, or no such namespace", driver.ErrNotFound, m.name, m.namespace)
	}
	doc := current.document(d.key)
	if doc.Revision == driver.Absent {
		return doc, fmt.Errorf("%w: ConfigMap %q in namespace %q has no key %q", driver.ErrNotFound, m.name, m.namespace, d.key)
	}
	return doc, nil
}

func (d *key) Watch(ctx context.Context, changed func(driver.Change)) error {
	next := feed.Changes(changed)
	return d.configMap.versions.Listen(ctx, func(version *object) {
		if version == nil {
			changed(driver.Change{})
		} else {
			next(version.document(d.key))
		}
	})
}

// Write creates the ConfigMap if there is none.
func (d *key) Write(ctx context.Context, data []byte, ifRevision string) (string, error) {
	if len(data) > maxSize {
		return "", fmt.Errorf("%w: %d bytes, and a ConfigMap holds %d", driver.ErrTooLarge, len(data), maxSize)
	}
	if err := d.change(ctx, data, ifRevision); err != nil {
		return "", err
	}
	return driver.Document{Data: data}.Digest(), nil
}

// Delete removes the key, and leaves the ConfigMap with its labels and other keys.
func (d *key) Delete(ctx context.Context, ifRevision string) error {
	return d.change(ctx, nil, ifRevision)
}

// change sets the key, or removes it if data is nil. The server can only compare
// the version of the whole ConfigMap, so change tries again for as long as
// something other than this key is what changed.
func (d *key) change(ctx context.Context, data []byte, ifRevision string) error {
	for {
		current, err := d.configMap.read(ctx)
		if err != nil {
			return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
		}
		if current.document(d.key).Revision != ifRevision {
			return driver.ErrConflict
		}
		if err := d.store(ctx, current, data); !errors.Is(err, errStale) {
			return err
		}
	}
}

// An update is a new ConfigMap or a JSON merge patch, in which null removes a key.
type update struct {
	Metadata struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion,omitempty"` // makes a patch conditional
	} `json:"metadata"`
	Data       map[string]*string `json:"data,omitempty"`
	BinaryData map[string][]byte  `json:"binaryData,omitempty"`
}

func (d *key) store(ctx context.Context, current *object, data []byte) error {
	m := d.configMap
	u := update{Data: map[string]*string{}, BinaryData: map[string][]byte{}}
	u.Metadata.Name, u.Metadata.ResourceVersion = m.name, current.Metadata.ResourceVersion
	method, path, contentType := http.MethodPost, m.collectionPath(), "application/json"
	if current.exists() {
		method, path, contentType = http.MethodPatch, m.path(), "application/merge-patch+json"
		u.Data[d.key], u.BinaryData[d.key] = nil, nil
	}
	if !utf8.Valid(data) {
		u.BinaryData[d.key] = data
	} else if data != nil {
		u.Data[d.key] = new(string(data))
	}
	body, err := json.Marshal(u)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}

	reply, err := m.client.Do(ctx, httpclient.Request{
		Method: method, Target: path + "?fieldManager=sluice", Header: http.Header{"Content-Type": {contentType}}, Body: body,
	})
	switch {
	case err != nil:
		return err
	case reply.Status == http.StatusOK, reply.Status == http.StatusCreated:
		return nil
	case reply.Status == http.StatusConflict, reply.Status == http.StatusNotFound && current.exists():
		return errStale
	case reply.Status == http.StatusRequestEntityTooLarge,
		reply.Status == http.StatusUnprocessableEntity && strings.Contains(decode(reply.Body).Message, "Too long"):
		return fmt.Errorf("%w: %w", driver.ErrTooLarge, failure(reply))
	case reply.Status < http.StatusInternalServerError: // such as an immutable ConfigMap, or no such namespace
		return fmt.Errorf("%w: %w", driver.ErrNotStored, failure(reply))
	}
	return failure(reply)
}
