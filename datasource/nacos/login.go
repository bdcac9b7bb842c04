package nacos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/common/http_agent"

	"github.com/sluice/sluice/datasource/driver"
)

// loginRoutes are that of Nacos 2, which Nacos 3 serves unless it is turned off, and that of Nacos 3.
var loginRoutes = []string{"/v1/auth/users/login", "/v3/auth/user/login"}

// A login is the SDK's HTTP client, which it uses only to get access tokens.
//
// Left to itself the SDK only logs a failed login, and keeps a token that the
// server refuses for hours. So it is told that each token has no life left, which
// has it ask every five seconds, and the token is kept and renewed here.
type login struct {
	http_agent.IHttpAgent // for the methods that go unused

	http    *httpClient
	servers []constant.ServerConfig
	life    context.Context // ends when the driver is closed
	onAsk   func()          // called first whenever the SDK asks

	mu      sync.Mutex
	token   token
	renewAt time.Time
	err     error // of the latest attempt
}

type token struct {
	Value   string `json:"accessToken"`
	Seconds int64  `json:"tokenTtl"`
}

func newLogin(life context.Context, client *httpClient, servers []constant.ServerConfig) *login {
	return &login{IHttpAgent: &http_agent.HttpAgent{}, http: client, servers: servers, life: life}
}

// Post answers the SDK's request for a token.
func (l *login) Post(target string, _ http.Header, _ uint64, form map[string]string) (*http.Response, error) {
	l.onAsk()
	l.mu.Lock()
	current, due, err := l.token, !time.Now().Before(l.renewAt), l.err
	l.mu.Unlock()
	// After a failure the SDK asks again for each other host, but all have been tried.
	if due && (err == nil || strings.HasPrefix(target, rootURL(l.servers[0])+"/")) {
		current, err = l.renew(url.Values{"username": {form["username"]}, "password": {form["password"]}})
	}
	if err != nil {
		return nil, err
	}
	reply, err := json.Marshal(token{Value: current.Value})
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(reply))}, err
}

func (l *login) renew(form url.Values) (token, error) {
	fresh, err := l.fetch(form)
	l.mu.Lock()
	defer l.mu.Unlock()
	// An earlier refusal says more than a later silence.
	if err == nil || !errors.Is(l.err, driver.ErrDenied) {
		l.err = err
	}
	if err == nil {
		l.token, l.renewAt = fresh, time.Now().Add(time.Duration(fresh.Seconds)*time.Second/2)
	}
	return fresh, err
}

func (l *login) fetch(form url.Values) (token, error) {
	ctx, cancel := context.WithTimeout(l.life, requestTimeout)
	defer cancel()
	reply, err := l.http.do(ctx, l.servers, httpRequest{routes: loginRoutes, form: form})
	if err != nil {
		return token{}, fmt.Errorf("login at %w", err)
	}
	switch reply.status {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusInternalServerError: // the last is Nacos 3.1's way
		return token{}, fmt.Errorf("%w: Nacos refused the user name or password (status %d)", driver.ErrDenied, reply.status)
	default:
		return token{}, fmt.Errorf("login at %s: status %d", reply.url, reply.status)
	}
	var fresh token
	if json.Unmarshal(reply.body, &fresh) != nil || fresh.Value == "" {
		return token{}, fmt.Errorf("login at %s: the reply holds no token", reply.url)
	}
	return fresh, nil
}

// failure is called when the server has refused a request. It returns the error
// of the latest login, if any, and has the token renewed in case that is the cause.
func (l *login) failure() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt = time.Time{}
	return l.err
}
