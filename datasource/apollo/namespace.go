package apollo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/feed"
	"github.com/sluice/sluice/datasource/internal/httpclient"
)

const (
	// The server holds a long poll for 60 seconds, or for up to 90 if it is set to.
	longPollTimeout = 95 * time.Second
	readTimeout     = 4 * time.Second
	// A proxy that answers at once must not turn long polls into a busy loop.
	pollSpacing = 500 * time.Millisecond
	pollBurst   = 6
	// maxClockSkew is how far Apollo lets a signature's time be from its own, by default.
	maxClockSkew = time.Minute
)

// A service is Apollo's config service, and how this instance presents itself to it.
type service struct {
	client             *httpclient.Client
	hosts              []string
	cluster, label, ip string
	secret             string
	fallback           bool

	mu         sync.Mutex
	namespaces map[string]*namespace // by APP/NAME
}

func (s *service) namespace(app, name string) *namespace {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.namespaces[app+"/"+name]
	if n == nil {
		n = &namespace{service: s, app: app, name: name}
		n.releases = feed.New(n.watch)
		s.namespaces[app+"/"+name] = n
	}
	return n
}

// A namespace reads and watches one namespace for the drivers of its keys.
type namespace struct {
	*service
	app, name string
	releases  *feed.Feed[*release] // an empty release stands for none
	// cached is the release last fetched. It is used only when the server confirms it.
	cached atomic.Pointer[release]
	// announced is the "messages" field of the latest notification. Sent with a read,
	// it keeps a config service from answering out of a cache that is behind.
	announced atomic.Pointer[json.RawMessage]
}

// A release is the config service's answer for a namespace.
type release struct {
	Cluster        string            `json:"cluster"`
	Key            string            `json:"releaseKey"`
	Configurations map[string]string `json:"configurations"`
}

// document returns the value of a key, or the zero Document if there is none.
func (r *release) document(key string) driver.Document {
	text, found := r.Configurations[key]
	if !found {
		return driver.Document{}
	}
	return driver.Document{Data: []byte(text), Revision: r.Key}
}

// read returns the present release, and fetches its content only if that is new.
func (n *namespace) read(ctx context.Context) (*release, error) {
	current, err := n.fetch(ctx, n.cached.Load())
	if err == nil && current.Configurations == nil {
		// A server with incremental sync on sent only the differences from the cached release.
		current, err = n.fetch(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	n.cached.Store(current)
	// Apollo answers for a mistyped cluster too. A gray release has yet another cluster, its branch.
	if current.Cluster == defaultCluster && n.cluster != defaultCluster && !n.fallback {
		return nil, fmt.Errorf("%w: cluster %q does not exist or has no release of namespace %q; to use the default cluster's, as Java does, add fallback=true",
			driver.ErrVanished, n.cluster, n.name)
	}
	return current, nil
}

// fetch returns known, which may be nil, if that is still the present release.
func (n *namespace) fetch(ctx context.Context, known *release) (*release, error) {
	query := url.Values{}
	if known != nil {
		query.Set("releaseKey", known.Key)
	}
	if messages := n.announced.Load(); messages != nil && len(*messages) > 0 {
		query.Set("messages", string(*messages))
	}
	reply, err := n.client.Get(ctx, n.request("/configs/"+n.app+"/"+n.cluster+"/"+n.name, query), n.releases.Break)
	switch {
	case err != nil:
		return nil, err
	case reply.Status == http.StatusNotModified && known != nil:
		return known, nil
	case reply.Status == http.StatusNotFound: // a proxy may say so too, so it lifts no limit
		return nil, fmt.Errorf("%w: there is no application %q, or its namespace %q has not been released", driver.ErrVanished, n.app, n.name)
	case reply.Status != http.StatusOK:
		return nil, n.failure(reply)
	}
	var r release
	if json.Unmarshal(reply.Body, &r) != nil || r.Key == "" {
		return nil, errNotApollo
	}
	return &r, nil
}

var errNotApollo = errors.New("the reply is not from Apollo's config service, whose port is usually 8080; 8070 is the portal's")

func (n *namespace) request(path string, query url.Values) httpclient.Request {
	if n.label != "" {
		query.Set("label", n.label)
	}
	if n.ip != "" {
		query.Set("ip", n.ip)
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return signed(n.app, n.secret, path, time.Now())
}

// failure explains a denial, for which Apollo gives no reason by default.
func (n *namespace) failure(reply httpclient.Reply) error {
	err := reply.Err("")
	if reply.Status == http.StatusFound { // to the portal's login page
		return fmt.Errorf("%w: %w", err, errNotApollo)
	}
	if reply.Status != http.StatusUnauthorized {
		return err
	}
	if n.secret == "" {
		return fmt.Errorf("%w; give the application's access key as secret=, or in APOLLO_ACCESS_KEY_SECRET", err)
	}
	serverTime, dateErr := http.ParseTime(reply.Header.Get("Date"))
	if skew := time.Since(serverTime).Abs(); dateErr == nil && skew >= maxClockSkew-time.Second {
		return fmt.Errorf("%w; this machine's clock is %v off the server's, and a signature is good for %v", err, skew.Round(time.Second), maxClockSkew)
	}
	if bytes.Contains(reply.Body, []byte("RequestTimeTooSkewed")) {
		return fmt.Errorf("%w; this machine's clock is too far off the server's", err)
	}
	return fmt.Errorf("%w; the access key is wrong, or this machine's clock is off the server's", err)
}

// A notification is an entry of a long poll's request, and of its reply.
type notification struct {
	Namespace string          `json:"namespaceName"`
	ID        int64           `json:"notificationId"`
	Messages  json.RawMessage `json:"messages,omitempty"`
}

// watch publishes the present release, and then each new one. It fetches them
// itself, so that a release is downloaded once however many keys are followed.
func (n *namespace) watch(ctx context.Context, publish func(*release)) error {
	defer n.announced.Store(nil) // a restored database numbers its messages anew
	pace := rate.NewLimiter(rate.Every(pollSpacing), pollBurst)
	// Any release is newer than -1, so none can fall between the first read and the first poll.
	for seen := int64(-1); ; {
		bounded, cancel := context.WithTimeout(ctx, readTimeout)
		current, err := n.read(bounded)
		cancel()
		if errors.Is(err, driver.ErrNotFound) {
			current = &release{}
		} else if err != nil {
			return err
		}
		publish(current)

		if err := pace.Wait(ctx); err != nil {
			return err
		}
		if seen, err = n.poll(ctx, seen); err != nil {
			return err
		}
	}
}

// poll waits for a notification newer than seen and returns its ID, or seen if the
// server's wait ran out.
func (n *namespace) poll(ctx context.Context, seen int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, longPollTimeout)
	defer cancel()
	known, err := json.Marshal([]notification{{Namespace: n.name, ID: seen}})
	if err != nil {
		return 0, err
	}
	query := url.Values{"appId": {n.app}, "cluster": {n.cluster}, "notifications": {string(known)}}
	reply, err := n.client.Do(ctx, n.request("/notifications/v2", query))
	switch {
	case err != nil:
		return 0, err
	case reply.Status == http.StatusNotModified:
		return seen, nil
	case reply.Status != http.StatusOK:
		return 0, n.failure(reply)
	}
	var news []notification
	if json.Unmarshal(reply.Body, &news) != nil || len(news) == 0 {
		return 0, errNotApollo
	}
	n.announced.Store(&news[0].Messages)
	return news[0].ID, nil
}
