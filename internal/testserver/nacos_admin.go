package testserver

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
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

// NacosMetadata is what Nacos keeps beside a config's content.
type NacosMetadata struct{ Desc, ConfigTags, AppName, Type string }

// Put publishes data.
func (c NacosConfig) Put(data []byte) error { return c.PutWith(data, NacosMetadata{}) }

// PutWith publishes data and metadata.
func (c NacosConfig) PutWith(data []byte, m NacosMetadata) error {
	_, err := c.send(http.MethodPost, url.Values{
		"content": {string(data)}, "desc": {m.Desc}, "appName": {m.AppName}, "type": {m.Type},
		"configTags": {m.ConfigTags}, "config_tags": {m.ConfigTags}, // Nacos 3 and 2
	})
	return err
}

// Delete removes the config.
func (c NacosConfig) Delete() error {
	_, err := c.send(http.MethodDelete, url.Values{})
	return err
}

// Metadata returns the config's metadata.
func (c NacosConfig) Metadata() (NacosMetadata, error) {
	reply, err := c.send(http.MethodGet, url.Values{"show": {"all"}})
	if err != nil {
		return NacosMetadata{}, err
	}
	var detail struct {
		Data          NacosMetadata // Nacos 3
		NacosMetadata               // Nacos 2
	}
	err = json.Unmarshal([]byte(reply), &detail)
	return cmp.Or(detail.Data, detail.NacosMetadata), err
}

func (c NacosConfig) send(method string, form url.Values) (string, error) {
	group := cmp.Or(c.Group, "DEFAULT_GROUP")
	maps.Copy(form, url.Values{
		"dataId":    {c.DataID},
		"groupName": {group}, "namespaceId": {c.Namespace}, // Nacos 3
		"group": {group}, "tenant": {c.Namespace}, // Nacos 2
	})
	return c.Server.nacosAdmin(method, "/v3/admin/cs/config", "/v1/cs/configs", form)
}

// AddNacosUser creates a user who may log in, and do nothing else.
func (s *Server) AddNacosUser(name, password string) error {
	_, err := s.nacosAdmin(http.MethodPost, "/v3/auth/user", "/v1/auth/users", url.Values{"username": {name}, "password": {password}})
	return err
}

// AddNacosNamespace creates a namespace.
func (s *Server) AddNacosNamespace(id string) error {
	_, err := s.nacosAdmin(http.MethodPost, "/v3/admin/core/namespace", "/v1/console/namespaces",
		url.Values{"namespaceId": {id}, "customNamespaceId": {id}, "namespaceName": {"name-of-" + id}, "namespaceDesc": {"test"}})
	return err
}

// nacosAdmin sends a form as the administrator, to the path of Nacos 3 or else of Nacos 2.
func (s *Server) nacosAdmin(method, path3, path2 string, form url.Values) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	send := func(method, path3, path2 string, query url.Values, body string) (string, error) {
		for path := path3; ; {
			reply, err := s.call(ctx, method, "/nacos"+path+"?"+query.Encode(), body)
			switch {
			case err != nil && path == path3 && strings.Contains(err.Error(), ": 404"):
				path = path2
			case err != nil && strings.Contains(reply, "lock could not be obtained"):
				time.Sleep(probePause) // the embedded database refuses some concurrent writes
			default:
				return reply, err
			}
		}
	}
	var login struct{ AccessToken string }
	if s.User != "" {
		credentials := url.Values{"username": {s.User}, "password": {s.Password}}
		reply, err := send(http.MethodPost, "/v3/auth/user/login", "/v1/auth/users/login", nil, credentials.Encode())
		if err != nil {
			return "", err
		}
		if err := json.Unmarshal([]byte(reply), &login); err != nil {
			return "", err
		}
	}
	query, body := url.Values{}, form.Encode()
	if method != http.MethodPost {
		query, body = form, ""
	}
	query.Set("accessToken", login.AccessToken)
	return send(method, path3, path2, query, body)
}
