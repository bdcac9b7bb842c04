// Package remote calls HTTP servers whose addresses may hold credentials, and
// keeps those addresses out of its errors.
package remote

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// Parse reads "host:port", or an http or https URL.
func Parse(address string) (u *url.URL, ok bool) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	return u, err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// Do is [http.Client.Do], whose errors would show a URL's user and query.
func Do(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request) //nolint:gosec // the operator gives the address
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err
	}
	return response, err
}
