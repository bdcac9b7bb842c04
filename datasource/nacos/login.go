package nacos

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/common/http_agent"

	"github.com/sluice/sluice/datasource/driver"
)

const maxLoginReply = 64 << 10

// A login is the SDK's HTTP client, which it uses only to get access tokens.
//
// Left to itself the SDK only logs a failed login, and keeps a token that the
// server refuses for hours. So it is told that each token has no life left, which
// has it ask every five seconds, and the token is kept and renewed here.
type login struct {
	http_agent.IHttpAgent // for the methods that go unused

	transport *http.Transport
	life      context.Context
	end       context.CancelFunc
	onAsk     func() // called first whenever the SDK asks

	mu      sync.Mutex
	token   token
	renewAt time.Time
	err     error // of the latest attempt
}

type token struct {
	Value   string `json:"accessToken"`
	Seconds int64  `json:"tokenTtl"`
}

func newLogin(config *tls.Config) *login {
	life, end := context.WithCancel(context.Background())
	return &login{
		IHttpAgent: &http_agent.HttpAgent{},
		transport:  &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true},
		life:       life,
		end:        end,
	}
}

// Post answers the SDK's request for a token.
func (l *login) Post(target string, _ http.Header, _ uint64, form map[string]string) (*http.Response, error) {
	l.onAsk()
	l.mu.Lock()
	current, due := l.token, !time.Now().Before(l.renewAt)
	l.mu.Unlock()
	if due {
		var err error
		if current, err = l.renew(target, url.Values{"username": {form["username"]}, "password": {form["password"]}}); err != nil {
			return nil, err
		}
	}
	reply, err := json.Marshal(token{Value: current.Value})
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(reply))}, err
}

func (l *login) renew(target string, form url.Values) (token, error) {
	fresh, err := l.fetch(target, form)
	l.mu.Lock()
	defer l.mu.Unlock()
	// With several servers, one's refusal says more than another's silence.
	if err == nil || !errors.Is(l.err, driver.ErrDenied) {
		l.err = err
	}
	if err == nil {
		l.token, l.renewAt = fresh, time.Now().Add(time.Duration(fresh.Seconds)*time.Second/2)
	}
	return fresh, err
}

func (l *login) fetch(target string, form url.Values) (token, error) {
	ctx, cancel := context.WithTimeout(l.life, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(form.Encode()))
	if err != nil {
		return token{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := l.transport.RoundTrip(req) // a redirect must not carry the password elsewhere
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return token{}, fmt.Errorf("login at %s: the port has no TLS; plain-login=true would send the password unencrypted", target)
	} else if err != nil {
		return token{}, fmt.Errorf("login at %s: %w", target, err)
	}
	defer resp.Body.Close()

	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusInternalServerError: // the last is Nacos 3.1's way
		return token{}, fmt.Errorf("%w: Nacos refused the user name or password (status %d)", driver.ErrDenied, resp.StatusCode)
	default:
		return token{}, fmt.Errorf("login at %s: status %d", target, resp.StatusCode)
	}
	var fresh token
	if json.NewDecoder(io.LimitReader(resp.Body, maxLoginReply)).Decode(&fresh) != nil || fresh.Value == "" {
		return token{}, fmt.Errorf("login at %s: the reply holds no token", target)
	}
	return fresh, nil
}

// explainDenial gives the cause behind the server's refusal of a request, and
// has the token renewed in case it is the cause.
func (l *login) explainDenial(refusal string) error {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.renewAt = (time.Time{}); l.err != nil {
			return l.err
		}
	}
	return fmt.Errorf("%w: the server says %.300q", driver.ErrDenied, refusal)
}

func (l *login) close() {
	if l != nil {
		l.end()
	}
}
