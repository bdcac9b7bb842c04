package console

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os/user"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/internal/peer"
)

// minTokenLength keeps tokens too long to guess.
const minTokenLength = 20

// A User signs in with a token.
type User struct {
	Name   string // the author of the user's writes
	Token  string // at least 20 characters of printable ASCII
	Editor bool   // may write, if the console allows writes
}

// ParseUsers reads lines of the form "NAME ROLE TOKEN", where ROLE is viewer or
// editor. It skips blank lines and those that begin with #. No error shows a token.
func ParseUsers(text string) ([]User, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text) // PowerShell writes UTF-16
	if err != nil {
		return nil, err
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("the text is not UTF-8; save it as UTF-8")
	}
	var users []User
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if len(fields) != 3 || !slices.Contains([]string{"viewer", "editor"}, strings.ToLower(fields[1])) {
			return nil, fmt.Errorf("line %d: want NAME, then viewer or editor, then TOKEN, with spaces between them", i+1)
		}
		users = append(users, User{Name: fields[0], Editor: strings.EqualFold(fields[1], "editor"), Token: fields[2]})
	}
	if len(users) == 0 {
		return nil, errors.New("there are no users in it")
	}
	return users, nil
}

// SignsIn reports whether users must prove who they are. If not, the console
// answers only clients on loopback, and should not listen anywhere else.
func (o *Options) SignsIn() bool { return len(o.Users) > 0 || len(o.TrustedProxies) > 0 }

// An identity is who sent a request.
type identity struct {
	Name string `json:"name"`
	// ReadOnly says why this user may not write. It is empty for an editor.
	ReadOnly string `json:"readOnly,omitempty"`
}

var errNeedsToken = failure(http.StatusUnauthorized, "Sign in with a valid token.")

// access decides who sent a request, and what they may do.
type access struct {
	options   Options
	localName string // the author when nobody signs in
	// Tokens are looked up by their digests, so the time taken tells nothing about them.
	users       map[[sha256.Size]byte]User
	crossOrigin http.CrossOriginProtection
}

func newAccess(o *Options) (*access, error) {
	a := &access{options: *o, localName: "local", users: make(map[[sha256.Size]byte]User)}
	a.options.UserHeader = cmp.Or(o.UserHeader, "X-Forwarded-User")
	if current, err := user.Current(); err == nil {
		a.localName = current.Username
	}
	if len(o.TrustedProxies) == 0 && (len(o.Editors) > 0 || o.UserHeader != "") {
		return nil, errors.New("editors by name, and a header with the user's name, need a trusted proxy")
	}
	for _, network := range o.TrustedProxies {
		if network.Bits() <= 0 {
			return nil, fmt.Errorf("trusting %s as a proxy would let anyone claim any name", network)
		}
	}
	for i, u := range o.Users {
		digest := sha256.Sum256([]byte(u.Token))
		_, taken := a.users[digest]
		// Users are named by number, since a token typed in the wrong place would pass for a name.
		switch {
		case u.Name == "":
			return nil, fmt.Errorf("user %d has no name", i+1)
		case len(u.Token) < minTokenLength || strings.ContainsFunc(u.Token, func(c rune) bool { return c <= ' ' || c > '~' }):
			return nil, fmt.Errorf("user %d: a token is at least %d characters of ASCII; make one with \"openssl rand -hex 20\"", i+1, minTokenLength)
		case taken:
			return nil, fmt.Errorf("user %d has the token of an earlier user", i+1)
		}
		a.users[digest] = u
	}
	return a, nil
}

func (a *access) identify(r *http.Request) (identity, error) {
	// A browser never sends the token by itself, so another site gains nothing by
	// DNS rebinding, and any host name will do.
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		if u, ok := a.users[sha256.Sum256([]byte(token))]; ok {
			return a.identity(u.Name, u.Editor), nil
		}
	}

	ip := peer.IP(r.RemoteAddr)
	names := r.Header.Values(a.options.UserHeader)
	byProxy := len(names) == 1 && names[0] != "" && peer.Listed(ip, a.options.TrustedProxies)
	// A reverse proxy on this machine would make everyone look local.
	local := ip.IsLoopback() && r.Header["X-Forwarded-For"] == nil && r.Header["Forwarded"] == nil && r.Header["X-Real-Ip"] == nil
	switch {
	case !byProxy && len(a.users) > 0:
		return identity{}, errNeedsToken
	case !byProxy && a.options.SignsIn():
		return identity{}, failure(http.StatusForbidden, "Come through the trusted proxy, which must set %s once.", a.options.UserHeader)
	case !byProxy && !local:
		return identity{}, failure(http.StatusForbidden, "This console serves only its own machine. For others, start it with --users or --trusted-proxy.")
	case !web.KnownHost(r, a.options.Hosts):
		return identity{}, failure(http.StatusForbidden, "The console does not know this host name. Start it with --host and the name.")
	case byProxy:
		return a.identity(names[0], slices.Contains(a.options.Editors, names[0])), nil
	}
	return a.identity(a.localName, true), nil
}

func (a *access) identity(name string, editor bool) identity {
	switch {
	case !a.options.Writes:
		return identity{name, "This console was started without --writes."}
	case !editor:
		return identity{name, "You are a viewer."}
	}
	return identity{Name: name}
}

// mayEdit also refuses a request that another site made a user's browser send.
func (a *access) mayEdit(who identity, r *http.Request) error {
	if who.ReadOnly != "" {
		return failure(http.StatusForbidden, "%s", who.ReadOnly)
	}
	// A form cannot send this type, and a script on another site would need permission through CORS.
	if a.crossOrigin.Check(r) != nil || r.Header.Get("Content-Type") != "application/json" {
		return failure(http.StatusForbidden, "An edit must be application/json, and come from the console's own page.")
	}
	return nil
}
