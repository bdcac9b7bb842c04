//go:build !containers

package testserver

import "errors"

// Without the containers tag, tests neither link Docker's client nor look for an engine.
func (image) pull() (installation, error) { return installation{}, errors.ErrUnsupported }
