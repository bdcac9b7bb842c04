package testserver

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A NacosConfig is one config in a Nacos server, changed through the HTTP API
// as an operator would. Its methods are safe for concurrent use.
type NacosConfig struct {
	Server                   *Server
	Namespace, Group, DataID string
}

// Put publishes data.
func (c NacosConfig) Put(data []byte) error { return c.send(http.MethodPost, string(data)) }

// Delete removes the config.
func (c NacosConfig) Delete() error { return c.send(http.MethodDelete, "") }

func (c NacosConfig) send(method, content string) error {
	if c.Group == "" {
		c.Group = "DEFAULT_GROUP"
	}
	return c.Server.nacosAdmin(method, "/v3/admin/cs/config", "/v1/cs/configs", url.Values{
		"dataId": {c.DataID}, "content": {content},
		"groupName": {c.Group}, "namespaceId": {c.Namespace}, // Nacos 3
		"group": {c.Group}, "tenant": {c.Namespace}, // Nacos 2
	})
}

// AddNacosUser creates a user who may log in, and do nothing else.
func (s *Server) AddNacosUser(name, password string) error {
	return s.nacosAdmin(http.MethodPost, "/v3/auth/user", "/v1/auth/users", url.Values{"username": {name}, "password": {password}})
}

// nacosAdmin sends a form as the administrator, to the path of Nacos 3 or else of Nacos 2.
func (s *Server) nacosAdmin(method, path3, path2 string, form url.Values) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	var login struct{ AccessToken string }
	if s.User != "" {
		credentials := url.Values{"username": {s.User}, "password": {s.Password}}
		reply, err := s.call(ctx, http.MethodPost, "/nacos/v1/auth/users/login", credentials.Encode())
		if err != nil {
			return err
		}
		if err := json.Unmarshal([]byte(reply), &login); err != nil {
			return err
		}
	}
	query, body := url.Values{}, form.Encode()
	if method == http.MethodDelete {
		query, body = form, ""
	}
	query.Set("accessToken", login.AccessToken)
	for path := path3; ; {
		reply, err := s.call(ctx, method, "/nacos"+path+"?"+query.Encode(), body)
		switch {
		case err != nil && path == path3 && strings.Contains(err.Error(), ": 404"):
			path = path2
		case err != nil && strings.Contains(reply, "lock could not be obtained"):
			time.Sleep(probePause) // the embedded database refuses some concurrent writes
		default:
			return err
		}
	}
}
