package k8s

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/feed"
	"github.com/sluice/sluice/datasource/internal/httpclient"
)

// versionOnly asks for an object as the one-line table that "kubectl get" prints,
// which carries its resourceVersion. Asking for the metadata would save nothing:
// "kubectl apply" keeps a copy of all the data in an annotation.
const versionOnly = "application/json;as=Table;g=meta.k8s.io;v=v1, application/json"

// A cluster is one API server, and the ConfigMaps that drivers read from it.
type cluster struct {
	client *httpclient.Client

	mu         sync.Mutex
	configMaps map[string]*configMap // by NAMESPACE/NAME
}

func (c *cluster) configMap(namespace, name string) *configMap {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.configMaps[namespace+"/"+name]
	if m == nil {
		m = &configMap{client: c.client, namespace: namespace, name: name}
		m.versions = feed.New(m.watch)
		c.configMaps[namespace+"/"+name] = m
	}
	return m
}

// A configMap reads and watches one ConfigMap for the drivers of its keys.
type configMap struct {
	client          *httpclient.Client
	namespace, name string
	// versions has nil as its first event, and an empty object for a deletion.
	versions *feed.Feed[*object]
	// cached is the version last fetched. It is used only when the server confirms
	// it, and dropped after any break, since a restore uses version numbers again.
	cached atomic.Pointer[object]
}

// An object is the part of a ConfigMap, Table or Status that the driver reads.
type object struct {
	Kind     string `json:"kind"`
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Data       map[string]string `json:"data"`
	BinaryData map[string][]byte `json:"binaryData"`
	Message    string            `json:"message"` // of a Status
}

// exists is false for the empty object that stands for a missing ConfigMap.
func (o *object) exists() bool { return o.Kind == "ConfigMap" }

// document returns the value of a key, or the zero Document if there is none.
func (o *object) document(key string) driver.Document {
	data, found := o.BinaryData[key] // where kubectl puts a file that is not UTF-8
	if text, isText := o.Data[key]; isText {
		data, found = []byte(text), true
	}
	if !found {
		return driver.Document{}
	}
	doc := driver.Document{Data: data}
	doc.Revision = doc.Digest()
	return doc
}

// decode returns an object with no Kind if the body is not from the API.
func decode(body []byte) *object {
	var o object
	if json.Unmarshal(body, &o) != nil {
		return &object{}
	}
	return &o
}

// failure describes a reply that reports an error.
func failure(reply httpclient.Reply) error {
	if status := decode(reply.Body); status.Kind == "Status" {
		return reply.Err(status.Message)
	}
	return fmt.Errorf("%w, which is not a reply of the Kubernetes API; an API server needs TLS and a token", reply.Err(""))
}

func (m *configMap) collectionPath() string {
	return "/api/v1/namespaces/" + m.namespace + "/configmaps"
}

func (m *configMap) path() string { return m.collectionPath() + "/" + m.name }

// read returns the present version, and fetches its data only if that is new.
func (m *configMap) read(ctx context.Context) (*object, error) {
	if cached := m.cached.Load(); cached != nil {
		table, err := m.get(ctx, "?includeObject=None", versionOnly)
		if err != nil || table.Kind != "Table" {
			return table, err
		}
		if table.Metadata.ResourceVersion == cached.Metadata.ResourceVersion {
			return cached, nil
		}
	}
	return m.get(ctx, "", "application/json")
}

func (m *configMap) get(ctx context.Context, query, accept string) (*object, error) {
	request := httpclient.Request{Target: m.path() + query, Header: http.Header{"Accept": {accept}}}
	reply, err := m.client.Get(ctx, request, m.interrupt)
	if err != nil {
		return nil, err
	}
	o := decode(reply.Body)
	switch {
	case reply.Status == http.StatusOK && o.Kind == "Table":
		return o, nil
	case reply.Status == http.StatusOK && o.exists():
		m.cached.Store(o)
		return o, nil
	case reply.Status == http.StatusNotFound && o.Kind == "Status": // a proxy's 404 must not pass for a deletion
		m.cached.Store(nil)
		return &object{}, nil
	}
	// An open watch would outlive revoked rights. It stays through a 429, since a
	// fleet's new watches would add to the load that the server is shedding.
	if err = failure(reply); errors.Is(err, driver.ErrDenied) {
		m.interrupt(err)
	}
	return nil, err
}

// interrupt ends the watch and drops the cached version.
func (m *configMap) interrupt(cause error) {
	m.cached.Store(nil)
	m.versions.Break(cause)
}

// watch publishes each version. It never resumes from an earlier watch's version,
// which after a restore may lie in the future, where a watch stays silent.
func (m *configMap) watch(ctx context.Context, publish func(*object)) error {
	defer m.cached.Store(nil)
	// Version 0 means any. With none, the API server fails the watch on older etcd.
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + m.name}}
	resp, err := m.client.Stream(ctx, httpclient.Request{Target: m.collectionPath() + "?" + query.Encode()})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body := &io.LimitedReader{R: resp.Body, N: driver.MaxSize}
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(body) // the status is enough without it
		return failure(httpclient.Reply{Status: resp.StatusCode, Body: text})
	}
	publish(nil)

	for events := json.NewDecoder(body); ; body.N = driver.MaxSize {
		var event struct {
			Type   string `json:"type"`
			Object object `json:"object"`
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return errors.New("the API server ended the watch")
		} else if err != nil {
			return err
		}
		switch event.Type {
		case "ADDED", "MODIFIED":
			m.cached.Store(&event.Object)
			publish(&event.Object)
		case "DELETED":
			publish(&object{})
		default:
			return fmt.Errorf("the API server ended the watch: %.400q", event.Object.Message)
		}
	}
}
