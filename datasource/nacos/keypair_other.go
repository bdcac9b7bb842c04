//go:build !linux

package nacos

import "github.com/sluice/sluice/datasource/driver"

// pinKeyPair leaves the SDK to read the user's files: only Linux has a path for
// a file in memory, and a copy of the key must not go to disk.
func pinKeyPair(*driver.TLS) (refresh func(), err error) { return func() {}, nil }
