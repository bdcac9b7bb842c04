package testserver

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

var apolloProgram = &program{name: "Apollo", install: func() (installation, error) {
	return installation{launch: launchApolloStandIn, version: "STAND-IN, which follows 2.5.2"}, nil
}}

// Apollo starts a stand-in for Apollo's config service, because no registry has a
// package of the real one. If [RealApollo] says so it returns that one instead,
// which can't be stopped and has no TLS. With WithAuth, Token is every
// application's access key.
func Apollo(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	o := collect(opts)
	s := newServer(tb, apolloProgram, reservePorts(tb), o.certs(tb))
	if o.auth {
		s.Token = "5ec4e7ed70ce400080005ec4e7ed70ce"
	}
	if RealApollo() {
		s.Addr, _ = realApolloAddrs()
		return s
	}
	s.args = o.args
	if o.mutualTLS {
		s.args = append(s.args, "mutual-tls")
	}
	s.ready = s.answers("/health")
	s.Start()
	return s
}

// An ApolloRelease is the whole content of an application's namespace "application".
type ApolloRelease struct {
	App     string            `json:"appId"`
	Cluster string            `json:"cluster"` // default: "default"
	Label   string            `json:"-"`       // makes it a gray release, for clients with this label
	Values  map[string]string `json:"configurations"`
	Key     string            `json:"releaseKey"` // set by the server
}

// ReleaseInApollo publishes r. It is safe for concurrent use.
func (s *Server) ReleaseInApollo(r ApolloRelease) error {
	r.Cluster = cmp.Or(r.Cluster, "default")
	if RealApollo() {
		return s.releaseInRealApollo(r)
	}
	return s.process.(*apolloStandIn).release(r)
}

// An apolloStandIn answers the two calls that Apollo's clients make. It keeps each
// release in a file, so that Wipe and Backup work.
type apolloStandIn struct {
	server *Server
	http   *http.Server

	mu       sync.Mutex
	released chan struct{} // closed and replaced at each release
}

// A storedRelease has the notification ID that announced it.
type storedRelease struct {
	ApolloRelease
	ID int64 `json:"id"`
}

func launchApolloStandIn(s *Server) (Process, error) {
	listener, err := net.Listen("tcp", s.Addr)
	if err != nil {
		return nil, err
	}
	if s.TLS != nil {
		config := &tls.Config{Certificates: []tls.Certificate{s.TLS.leaf}, ClientCAs: s.TLS.roots, MinVersion: tls.VersionTLS12}
		if slices.Contains(s.args, "mutual-tls") {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		listener = tls.NewListener(listener, config)
	}
	a := &apolloStandIn{server: s, released: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /configs/{app}/{cluster}/application", a.signed(a.serveConfig))
	mux.HandleFunc("GET /notifications/v2", a.signed(a.serveNotifications))
	a.http = &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = a.http.Serve(listener) }() // until Stop
	return a, nil
}

func (a *apolloStandIn) Stop(time.Duration) error { return a.http.Close() }
func (a *apolloStandIn) Freeze() error            { return errors.ErrUnsupported }
func (a *apolloStandIn) Thaw() error              { return errors.ErrUnsupported }
func (a *apolloStandIn) Exited() bool             { return false }

func (a *apolloStandIn) release(r ApolloRelease) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	file := r.App + "+" + r.Cluster + "+" + r.Label
	if r.Key = rand.Text(); r.Label != "" {
		r.Cluster = "branch-of-" + r.Cluster // a gray release is made in a cluster of its own
	}
	content, err := json.Marshal(storedRelease{r, time.Now().UnixMicro()})
	if err == nil {
		err = a.server.PutFile(file, content)
	}
	close(a.released)
	a.released = make(chan struct{})
	return err
}

// find returns the releases that a client may be given, the most specific first.
func (a *apolloStandIn) find(app, cluster, label string) (found []storedRelease) {
	for _, suffix := range []string{cluster + "+" + label, cluster + "+", "default+" + label, "default+"} {
		var r storedRelease
		if content, err := os.ReadFile(a.server.FilePath(app + "+" + suffix)); err == nil && json.Unmarshal(content, &r) == nil {
			found = append(found, r)
		}
	}
	return found
}

func (a *apolloStandIn) signed(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if secret := a.server.Token; secret != "" {
			timestamp := r.Header.Get("Timestamp")
			millis, _ := strconv.ParseInt(timestamp, 10, 64)
			mac := hmac.New(sha1.New, []byte(secret))
			fmt.Fprintf(mac, "%s\n%s", timestamp, r.RequestURI)
			_, signature, _ := strings.Cut(r.Header.Get("Authorization"), ":")
			if time.Since(time.UnixMilli(millis)).Abs() > time.Minute || signature != base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
		}
		next(w, r)
	}
}

func (a *apolloStandIn) serveConfig(w http.ResponseWriter, r *http.Request) {
	switch found := a.find(r.PathValue("app"), r.PathValue("cluster"), r.FormValue("label")); {
	case len(found) == 0:
		w.WriteHeader(http.StatusNotFound)
	case found[0].Key == r.FormValue("releaseKey"):
		w.WriteHeader(http.StatusNotModified)
	default:
		_ = json.NewEncoder(w).Encode(found[0].ApolloRelease) // the client may have gone
	}
}

func (a *apolloStandIn) serveNotifications(w http.ResponseWriter, r *http.Request) {
	var known []struct {
		Namespace string `json:"namespaceName"`
		ID        int64  `json:"notificationId"`
	}
	if json.Unmarshal([]byte(r.FormValue("notifications")), &known) != nil || len(known) != 1 {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	for timeout := time.After(time.Minute); ; {
		a.mu.Lock()
		released := a.released
		a.mu.Unlock()
		seen := known[0].ID
		for _, release := range a.find(r.FormValue("appId"), r.FormValue("cluster"), r.FormValue("label")) {
			known[0].ID = max(known[0].ID, release.ID)
		}
		if known[0].ID > seen {
			_ = json.NewEncoder(w).Encode(known) // the client may have gone
			return
		}
		select {
		case <-released:
		case <-timeout:
			w.WriteHeader(http.StatusNotModified)
			return
		case <-r.Context().Done():
			return
		}
	}
}
