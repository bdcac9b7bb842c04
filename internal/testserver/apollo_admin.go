package testserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// RealApollo reports whether SLUICE_TEST_APOLLO names a running Apollo, as
// CONFIG_SERVICE,ADMIN_SERVICE with HOST:PORT for each. Tests leave applications in it.
func RealApollo() bool { return os.Getenv("SLUICE_TEST_APOLLO") != "" }

func realApolloAddrs() (config, admin string) {
	config, admin, _ = strings.Cut(os.Getenv("SLUICE_TEST_APOLLO"), ",")
	return config, admin
}

// An apolloAdmin calls the admin service, as the portal does. After an error its
// calls do nothing.
type apolloAdmin struct{ err error }

type jsonObject = map[string]any

// call sends body as JSON, and reads the reply into result if that is not nil.
// It returns false for a 404 of a GET.
func (a *apolloAdmin) call(method, path string, body jsonObject, result any) bool {
	if a.err != nil {
		return false
	}
	var content []byte
	if body != nil {
		body["dataChangeCreatedBy"], body["dataChangeLastModifiedBy"] = "test", "test"
		content, _ = json.Marshal(body) // strings and numbers
	}
	_, admin := realApolloAddrs()
	req, err := http.NewRequest(method, "http://"+admin+path, bytes.NewReader(content))
	if a.err = err; err != nil {
		return false
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if a.err = err; err != nil {
		return false
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		a.err = err
	case resp.StatusCode == http.StatusNotFound && method == http.MethodGet:
		return false
	case resp.StatusCode != http.StatusOK:
		a.err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	case result != nil:
		a.err = json.Unmarshal(reply, result)
	}
	return a.err == nil
}

func (s *Server) releaseInRealApollo(r ApolloRelease) error {
	var a apolloAdmin
	app := "/apps/" + r.App
	if !a.call(http.MethodGet, app, nil, nil) {
		a.call(http.MethodPost, "/apps", jsonObject{
			"appId": r.App, "name": r.App, "orgId": "test", "orgName": "test", "ownerName": "test", "ownerEmail": "test@localhost",
		}, nil)
		if s.Token != "" {
			a.call(http.MethodPost, app+"/accesskeys", jsonObject{"appId": r.App, "secret": s.Token, "enabled": true}, nil)
			time.Sleep(2 * time.Second) // the config service looks for new keys every second
		}
	}
	if !a.call(http.MethodGet, app+"/clusters/"+r.Cluster, nil, nil) {
		a.call(http.MethodPost, app+"/clusters", jsonObject{"appId": r.App, "name": r.Cluster}, nil)
	}
	namespace := app + "/clusters/" + r.Cluster + "/namespaces/application"
	if r.Label != "" {
		var branch struct{ ClusterName string }
		a.call(http.MethodPost, namespace+"/branches?operator=test", nil, &branch)
		a.call(http.MethodPut, namespace+"/branches/"+branch.ClusterName+"/rules", jsonObject{
			"appId": r.App, "clusterName": r.Cluster, "namespaceName": "application", "branchName": branch.ClusterName,
			"ruleItems": []jsonObject{{"clientAppId": r.App, "clientIpList": []string{}, "clientLabelList": []string{r.Label}}},
		}, nil)
		namespace = app + "/clusters/" + branch.ClusterName + "/namespaces/application"
	}

	var stored struct{ ID int64 }
	var items []struct{ ID int64 }
	a.call(http.MethodGet, namespace, nil, &stored)
	a.call(http.MethodGet, namespace+"/items", nil, &items)
	for _, item := range items {
		a.call(http.MethodDelete, fmt.Sprintf("/items/%d?operator=test", item.ID), nil, nil)
	}
	for key, value := range r.Values {
		a.call(http.MethodPost, namespace+"/items", jsonObject{"namespaceId": stored.ID, "key": key, "value": value}, nil)
	}
	a.call(http.MethodPost, namespace+"/releases?name=test&operator=test", nil, nil)
	return a.err
}
