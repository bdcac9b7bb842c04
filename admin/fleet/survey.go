// Package fleet tells whether the instances of a service run the same, newest
// rules, and if not, who is behind and why. It reads each instance's admin handler.
package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/internal/remote"
)

const (
	askedAtOnce   = 64
	longestStatus = 256 << 20
)

// ParseAddress returns the URL of the status at an admin address: "host:port",
// or the URL of the page or of the status itself.
func ParseAddress(address string) (*url.URL, error) {
	u, ok := remote.Parse(address)
	if !ok {
		return nil, errors.New("an admin address is host:port, or an http or https URL")
	}
	if !strings.HasSuffix(u.Path, "/status") {
		u = u.JoinPath("status")
	}
	return u, nil
}

// Survey asks every instance for its status, and compares the answers. An
// instance that does not answer is part of the report, so the client should
// have a timeout.
func Survey(ctx context.Context, client *http.Client, addresses []*url.URL) Report {
	answers := make([]Answer, len(addresses))
	var asking errgroup.Group
	asking.SetLimit(askedAtOnce)
	for i, address := range addresses {
		asking.Go(func() error {
			answers[i].Address = address.Host + strings.TrimSuffix("/"+strings.TrimPrefix(address.Path, "/"), "/status")
			answers[i].Status, answers[i].Err = ask(ctx, client, address)
			return nil
		})
	}
	_ = asking.Wait() // failures are in the answers
	return Compare(answers)
}

// An Answer is one instance's status, or why it gave none.
type Answer struct {
	Address string // without credentials
	Status  admin.Status
	Err     error
}

func ask(ctx context.Context, client *http.Client, address *url.URL) (admin.Status, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return admin.Status{}, err
	}
	response, err := remote.Do(client, request)
	if err != nil {
		return admin.Status{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return admin.Status{}, fmt.Errorf("answered %s", response.Status)
	}

	var status admin.Status
	err = json.NewDecoder(io.LimitReader(response.Body, longestStatus)).Decode(&status)
	switch {
	case status.Version > admin.StatusVersion:
		return admin.Status{}, fmt.Errorf("its status is of version %d; use a newer sluice", status.Version)
	case err != nil:
		return admin.Status{}, fmt.Errorf("the answer is not a Sluice status: %w", err)
	case status.Version < 1:
		return admin.Status{}, errors.New("the answer is not a Sluice status")
	}
	// A report needs none of these, and they are nearly all of the size.
	status.Rules, status.Breakers, status.Blocks = nil, nil, nil
	return status, nil
}
