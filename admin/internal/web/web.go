// Package web holds what the admin handler and the console share: the parts of
// the live page, the format of its readings, and safe ways to serve both.
package web

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Page holds the live page's files, in the directory "page".
//
//go:embed page
var Page embed.FS

// Files returns a handler for each file in the directory "page" of each of the
// file systems, by name. A later file replaces an earlier one of the same name.
// The name "" serves index.html.
func Files(systems ...fs.FS) map[string]http.Handler {
	handlers := make(map[string]http.Handler)
	for _, files := range systems {
		entries, _ := fs.ReadDir(files, "page") // embedded, so it is there
		for _, entry := range entries {
			handlers[entry.Name()] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				http.ServeFileFS(w, r, files, "page/"+entry.Name())
			})
		}
	}
	handlers[""] = handlers["index.html"]
	return handlers
}

// ContentPolicy has the browser refuse what the pages never do: load anything
// from elsewhere, or make markup of a string.
const ContentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
	"img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

// SetHeaders sets the headers that every response carries.
func SetHeaders(w http.ResponseWriter, contentPolicy string) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

// WriteJSON sends a value as the whole response.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}

// KnownHost reports whether a request's Host is an IP address, localhost or one
// of the given names.
//
// Any other name may be DNS rebinding: a web site points its own name at this
// server, and the visitor's browser then lets that site read the answers.
func KnownHost(r *http.Request, names []string) bool {
	host := strings.TrimSuffix(strings.ToLower(hostname(r.Host)), ".")
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	// Browsers always send a Host, and never ask DNS about names under localhost.
	return host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(hostname(name), host) })
}

func hostname(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }
