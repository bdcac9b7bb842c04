package driver

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/endpoint"
)

// An Address is a source URL taken apart, with its escapes undone:
//
//	scheme://username:password@host:port,host:port/key?name=value
type Address struct {
	Scheme             string
	Username, Password string
	Hosts              []string
	Key                string // all after the first slash; for a file, its path
	Params             map[string]string
	// For http and https, whose path and query belong to the server: both as they were typed,
	// but without the kind parameter.
	RawPath, RawQuery string
}

var (
	urlPattern = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]*)://([^/?]*)([^?]*)\??(.*)$`)
	paramName  = regexp.MustCompile(`^[A-Za-z][A-Za-z_-]{0,30}$`)
	strayParam = regexp.MustCompile(`&[A-Za-z_-]+=`)
	pathParam  = regexp.MustCompile(`\?[A-Za-z_-]+=`)
	// A secret after the wrong separator would become part of a key or a value, which are shown.
	straySecret = regexp.MustCompile(`(?i)[,;#/\s](?:token|password|secret)=`)
	// In USER:123/456@HOST/PATH the user and the start of the password look like a host and port.
	cutPassword = regexp.MustCompile(`^[^/?@]*:[0-9]+(?:/[^/?@]+|\?[^/=@]*)@`)
	// A mistyped URL must not become a file name, which a write would create and errors would show.
	mistypedURL = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`^[^?]*://`, // something before the scheme
		`^(?:file|` + strings.Join(slices.Sorted(maps.Keys(packages)), "|") + `)(?::|//)`, // a broken "://"
		`^[\w.,:\[\]-]+:[0-9]+/`,               // HOST:PORT/KEY
		`^[^/\\:]+(?::/?|//[^/\\:]*:)[^/\\]*@`, // USER:PASSWORD@
		`[?&](?:token|password|secret)[^=&]*=`,
	}, "|"))
)

// ParseAddress parses a source URL, or a plain path that may end in "?kind=K".
// Its errors never repeat the text, which may hold a password.
func ParseAddress(text string) (Address, error) {
	parts := urlPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return parsePath(text)
	}
	addr := Address{Scheme: strings.ToLower(parts[1])}
	parse := addr.parse
	if addr.Scheme == "http" || addr.Scheme == "https" {
		parse = addr.parseWeb
	}
	if err := parse(parts[2], parts[3], parts[4]); err != nil {
		return Address{}, fmt.Errorf("%s URL: %w", addr.Scheme, err)
	}
	return addr, nil
}

func parsePath(text string) (Address, error) {
	if mistypedURL.MatchString(text) {
		return Address{}, errors.New("the source looks like a URL, but does not begin with a scheme such as nacos://; for a file, use file://")
	}
	addr := Address{Scheme: "file", Key: text, Params: map[string]string{}}
	if path, kind, found := strings.Cut(text, "?kind="); found {
		addr.Key, addr.Params["kind"] = path, kind
	}
	if pathParam.MatchString(addr.Key) {
		return Address{}, errors.New(`a file takes only the parameter "?kind="`)
	}
	if addr.Key == "" {
		return Address{}, errors.New("the source is empty; give a file's path or a URL")
	}
	return addr, nil
}

var (
	errEscape      = errors.New(`a "%" or ";" is out of place; write them as %25 and %3B`)
	errStrayAt     = errors.New(`an "@" stands after the host; write it as %40, and "/" or "?" in a password as %2F or %3F`)
	errStrayParam  = errors.New(`the first parameter follows "&" in place of "?"`)
	errStraySecret = errors.New(`a parameter is out of place; put "?" before the first and "&" before each other`)
)

func (a *Address) parse(authority, path, query string) (err error) {
	if a.Key, err = url.PathUnescape(path); err != nil {
		return errEscape
	}
	if a.Scheme != "file" && strings.Contains(path+query, "@") {
		// Most likely a "/" or "?" in the password ended the host too early.
		return errStrayAt
	}
	if err := a.parseParams(query); err != nil {
		return err
	}
	if a.Scheme == "file" {
		if strings.Contains(authority, "@") {
			return errors.New("a file takes no credentials")
		}
		if authority != "localhost" {
			a.Key = authority + a.Key // file://rules.json is a relative path
		}
		return nil
	}
	if strayParam.MatchString(path) {
		return errStrayParam
	}
	if straySecret.MatchString(path + query) {
		return errStraySecret
	}
	if a.Key = strings.TrimPrefix(a.Key, "/"); a.Key == "" {
		return fmt.Errorf("it names no key; write %s://HOST:PORT/KEY", a.Scheme)
	}
	return a.parseAuthority(authority)
}

// parseWeb takes any path and query, such as those of a signed URL. Params gets
// the first value of each parameter that can be unescaped.
func (a *Address) parseWeb(authority, path, query string) (err error) {
	// A fragment is never sent to the server.
	if path, _, hasFragment := strings.Cut(path, "#"); hasFragment {
		return a.parseWeb(authority, path, "")
	}
	query, _, _ = strings.Cut(query, "#")
	a.RawPath = path
	if a.Key, err = url.PathUnescape(strings.TrimPrefix(path, "/")); err != nil {
		return errEscape
	}
	switch {
	case cutPassword.MatchString(authority + path + "?" + query):
		return errStrayAt
	case strayParam.MatchString(path):
		return errStrayParam
	case straySecret.MatchString(path):
		return errStraySecret
	}

	a.Params = map[string]string{}
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		name, escaped, _ := strings.Cut(pair, "=")
		_, repeated := a.Params[name]
		if value, err := url.PathUnescape(escaped); err == nil && name != "" && !repeated {
			a.Params[name] = value
		}
		if name != "kind" {
			kept = append(kept, pair)
		}
	}
	a.RawQuery = strings.Join(kept, "&")
	return a.parseAuthority(authority)
}

func (a *Address) parseParams(query string) error {
	// A "+" is itself, as in a token, and not a space.
	values, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	if err != nil {
		return errEscape
	}
	a.Params = make(map[string]string, len(values))
	for name, all := range values {
		if !paramName.MatchString(name) {
			return errors.New("a parameter is not of the form NAME=VALUE")
		}
		if len(all) > 1 {
			return fmt.Errorf("parameter %q is given twice", name)
		}
		if strings.Contains(all[0], "?") {
			return errors.New(`it has a second "?"; join parameters with "&"`)
		}
		a.Params[name] = all[0]
	}
	return nil
}

func (a *Address) parseAuthority(authority string) (err error) {
	at := strings.LastIndex(authority, "@")
	username, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	if a.Username, err = url.PathUnescape(username); err != nil {
		return errEscape
	}
	if a.Password, err = url.PathUnescape(password); err != nil {
		return errEscape
	}
	a.Hosts, err = endpoint.ParseHosts(authority[at+1:])
	return err
}

// Name returns the address as a URL that is safe to show, for [Driver.Name]:
// hosts in order, no credentials, and only the given parameters, where set.
func (a Address) Name(params ...string) string {
	query := url.Values{}
	for _, name := range params {
		if value := a.Params[name]; value != "" {
			query.Set(name, value)
		}
	}
	key := strings.NewReplacer("@", "%40", "&", "%26").Replace((&url.URL{Path: "/" + a.Key}).EscapedPath())
	hosts := strings.Join(slices.Sorted(slices.Values(a.Hosts)), ",")
	return strings.TrimSuffix(a.Scheme+"://"+hosts+key+"?"+query.Encode(), "?")
}

// String returns the address without its credentials and parameters.
func (a Address) String() string { return a.Name() }
