// Package console shows all instances of one service on one page, and edits their
// rules in the config center. It is what "sluice console" serves.
//
// The console reads each instance's admin handler while somebody has the page
// open, and writes documents with [datasource.Source.Publish], as "sluice push"
// does. It stores nothing, so any number of consoles can run side by side.
package console

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"sync"

	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/datasource"
)

//go:embed page
var page embed.FS

// Options say where the instances are, and who may do what. With nil or the zero
// value the console is read-only, and answers only clients on loopback.
type Options struct {
	// Instances are admin addresses: "host:port", or the URL of an instance's page.
	Instances []string
	// InstanceDNS are admin addresses whose host name stands for all of its IP
	// addresses, as a headless Kubernetes service does. Each is looked up every 5 seconds.
	InstanceDNS []string
	// LookupHost looks up InstanceDNS. The default is that of [net.DefaultResolver].
	LookupHost func(ctx context.Context, host string) ([]string, error)

	// Writes lets editors publish. Without it everyone is a viewer.
	Writes bool

	// Users sign in with their tokens.
	Users []User
	// TrustedProxies are the addresses of reverse proxies that sign users in, and
	// give their names in UserHeader. Those in Editors may write; the rest may view.
	TrustedProxies []netip.Prefix
	UserHeader     string // default X-Forwarded-User
	Editors        []string
	// Hosts are the host names under which browsers reach the console. A request
	// without a token must use one of them, localhost or an IP address.
	Hosts []string

	Logger *slog.Logger // is told of each write, with its author; default [slog.Default]
}

// A Console is an [http.Handler]. It goes by the last element of a request's path,
// so it can be mounted under any prefix that ends in a slash.
type Console struct {
	access    *access
	monitor   *monitor
	documents []*document
	log       *slog.Logger

	files map[string]http.Handler
	reads map[string]http.Handler // GET, for everyone who is signed in
	edits map[string]editHandler  // POST, for editors

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New starts a console for the documents in sources. It contacts neither the
// stores nor the instances before it returns. The caller closes the console,
// and then the sources.
func New(sources []*datasource.Source, options *Options) (*Console, error) {
	o := cmp.Or(options, new(Options))
	c := &Console{log: cmp.Or(o.Logger, slog.Default()), files: web.Files(web.Page, page)}
	var err error
	if c.access, err = newAccess(o); err != nil {
		return nil, err
	}
	if c.monitor, err = newMonitor(o); err != nil {
		return nil, err
	}
	for _, source := range sources {
		for _, one := range source.Split() {
			if !slices.ContainsFunc(c.documents, func(d *document) bool { return d.source.Name() == one.Name() }) {
				c.documents = append(c.documents, &document{source: one})
			}
		}
	}
	c.reads = map[string]http.Handler{
		"traffic":  web.Buffered(answering(c.traffic)),
		"status":   web.Buffered(answering(c.status)),
		"document": answering(c.readDocument),
		"history":  answering(c.history),
	}
	c.edits = map[string]editHandler{
		"check":   editing(c.check),
		"add":     editing(c.addRule),
		"enforce": editing(c.enforce),
		"review":  editing(c.review),
		"publish": editing(c.publish),
	}

	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.running.Go(func() { c.monitor.run(ctx) })
	for _, d := range c.documents {
		c.running.Go(func() { d.follow(ctx) })
	}
	return c, nil
}

// Close stops reading the instances and the stores.
func (c *Console) Close() error {
	c.stop()
	c.running.Wait()
	return nil
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// In a frame of another site, a user could be tricked into a click on Publish.
	web.SetHeaders(w, web.ContentPolicy+"; frame-ancestors 'none'")
	_, name := path.Split(r.URL.Path)
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead
	who, err := c.access.identify(r)
	switch file := c.files[name]; {
	case reading && file != nil && (err == nil || errors.Is(err, errNeedsToken)):
		file.ServeHTTP(w, r) // the files hold no data, and the page asks for the token
	case err != nil:
		writeError(w, err)
	case reading && name == "session":
		web.WriteJSON(w, http.StatusOK, who)
	case reading && c.reads[name] != nil:
		c.reads[name].ServeHTTP(w, r)
	case r.Method == http.MethodPost && c.edits[name] != nil:
		if err := c.access.mayEdit(who, r); err != nil {
			c.log.Warn("edit refused", "user", who.Name, "peer", r.RemoteAddr, "reason", err)
			writeError(w, err)
			return
		}
		c.edits[name](w, r, who)
	default:
		writeError(w, failure(http.StatusNotFound, "The console has no such page."))
	}
}
