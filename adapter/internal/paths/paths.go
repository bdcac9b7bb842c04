// Package paths works out which paths a server might take a request's to be.
//
// Servers disagree: Tomcat drops ";v=1" from a segment, nginx reads %2F as a
// slash, IIS a backslash, Express ignores a final slash, Node's URL lets ".."
// remove an empty segment, and Gin resolves no dots. A rule holds only if it
// applies under each of these readings.
package paths

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A dialect is a set of liberties that a server takes with a path.
type dialect uint8

const (
	dropsParameters dialect = 1 << iota
	decodesSlashes
	readsBackslashes
	mergesSlashes // before it resolves dots

	laxest = dropsParameters | decodesSlashes | readsBackslashes | mergesSlashes
)

// AppendReadings appends the distinct readings of an escaped path, decoded, with
// the cleanest first. An ordinary path has just one.
func AppendReadings(readings []string, escaped string) []string {
	if IsPlain(escaped) {
		return append(readings, escaped)
	}
	start, decoded := len(readings), unescape(escaped)
	telling := libertiesWith(escaped, decoded)
	for fewer := range laxest + 1 {
		if fewer&^telling != 0 {
			continue
		}
		clean, endsInSlash := (laxest - fewer).read(escaped)
		readings = appendNew(readings, start, clean)
		if endsInSlash && clean != "/" {
			readings = appendNew(readings, start, clean+"/")
		}
	}
	if telling&mergesSlashes != 0 { // RFC 3986 resolves dots before it decodes any
		clean, _ := laxest.read(resolveDots(escaped))
		readings = appendNew(readings, start, clean)
	}
	if strings.HasPrefix(decoded, "/") {
		readings = appendNew(readings, start, decoded)
	}
	return readings
}

var sessionID = regexp.MustCompile(`(?is)(;[^;/=]*(?:sess[^;/=]*|sid|token)=).*`)

// WithoutSessionIDs ends a reading at a parameter such as ";jsessionid=", since a
// resource's name shows in metrics and logs. The ID may hold decoded slashes.
func WithoutSessionIDs(reading string) string {
	if strings.IndexByte(reading, ';') < 0 {
		return reading
	}
	return sessionID.ReplaceAllString(reading, "$1")
}

// libertiesWith returns the liberties that might change a path.
func libertiesWith(escaped, decoded string) (d dialect) {
	if strings.Contains(decoded, ";") {
		d |= dropsParameters
	}
	if strings.Count(escaped, "/") != strings.Count(decoded, "/") {
		d |= decodesSlashes
	}
	if strings.Contains(decoded, `\`) {
		d |= readsBackslashes
	}
	if strings.Contains(decoded, "..") {
		d |= mergesSlashes
	}
	return d
}

// unescape decodes the valid escapes. Servers other than Go's let the rest stand.
func unescape(text string) string {
	decoded, err := url.PathUnescape(text)
	if err != nil {
		return escapes.ReplaceAllStringFunc(text, unescape)
	}
	return decoded
}

var escapes = regexp.MustCompile(`(?:%[[:xdigit:]]{2})+`)

// SplitTarget returns the path and the query of a request line's target, which
// may be a whole URL.
func SplitTarget(target string) (escaped, query string) {
	escaped, query, _ = strings.Cut(target, "?")
	if strings.HasPrefix(escaped, "/") {
		return escaped, query
	}
	if _, rest, isURL := strings.Cut(escaped, "://"); isURL {
		_, escaped, _ = strings.Cut(rest, "/")
		return "/" + escaped, query
	}
	return escaped, query
}

func appendNew(readings []string, start int, reading string) []string {
	if slices.Contains(readings[start:], reading) {
		return readings
	}
	return append(readings, reading)
}

// IsPlain reports, cautiously, whether all dialects leave a path as it is.
func IsPlain(p string) bool {
	if p == "" || p[0] != '/' {
		return false
	}
	for i := 1; i < len(p); i++ {
		if c := p[i]; c == ';' || c == '%' || c == '\\' || p[i-1] == '/' && (c == '/' || c == '.') {
			return false
		}
	}
	return p == "/" || p[len(p)-1] != '/'
}

// read cleans an escaped path, and reports whether it named a directory.
func (d dialect) read(escaped string) (clean string, endsInSlash bool) {
	var b strings.Builder
	b.Grow(len(escaped) + 1)
	for segment := range strings.SplitSeq(strings.TrimPrefix(escaped, "/"), "/") {
		if d&dropsParameters != 0 {
			segment, _, _ = strings.Cut(segment, ";")
		}
		segment = unescape(segment)
		if d&decodesSlashes == 0 {
			segment = strings.ReplaceAll(segment, "/", "%2F")
		}
		if d&readsBackslashes != 0 {
			segment = strings.ReplaceAll(segment, `\`, "/")
		}
		b.WriteByte('/')
		b.WriteString(segment)
	}
	decoded := b.String()
	_, last := path.Split(decoded)
	if d&mergesSlashes == 0 {
		decoded = resolveDots(decoded)
	}
	return path.Clean(decoded), last == "" || last == "." || last == ".."
}

// resolveDots treats an empty segment as any other. So does
// [url.URL.ResolveReference], but in quadratic time.
func resolveDots(p string) string {
	var kept []string
	for segment := range strings.SplitSeq(strings.TrimPrefix(p, "/"), "/") {
		if segment == ".." {
			kept = kept[:max(len(kept)-1, 0)]
		} else if segment != "." {
			kept = append(kept, segment)
		}
	}
	return "/" + strings.Join(kept, "/")
}
