// Package endpoint reads the parts of a server's address that every store has
// in common: the list of hosts and the TLS files.
//
// Its errors never repeat a host, because a mistyped URL can put a password
// where the host belongs.
package endpoint

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var hostPattern = regexp.MustCompile(`^(?:[\pL\pN_.-]+|\[[0-9A-Za-z:.%]+\])(?::([0-9]+))?$`)

// ParseHosts splits a comma list of HOST or HOST:PORT, with IPv6 addresses in
// brackets. An empty list has no hosts.
func ParseHosts(list string) ([]string, error) {
	if list == "" {
		return nil, nil
	}
	hosts := strings.Split(list, ",")
	for i := range hosts {
		hosts[i] = strings.TrimSpace(hosts[i])
		parts := hostPattern.FindStringSubmatch(hosts[i])
		if parts == nil {
			return nil, fmt.Errorf("host %d is not of the form HOST:PORT", i+1)
		}
		if port, err := strconv.ParseUint(parts[1], 10, 16); parts[1] != "" && (err != nil || port == 0) {
			return nil, fmt.Errorf("the port of host %d must be from 1 to 65535", i+1)
		}
	}
	return hosts, nil
}

// WithPort returns a copy of hosts in which those that name no port have the
// given one. An empty port adds nothing.
func WithPort(hosts []string, port string) []string {
	hosts = slices.Clone(hosts)
	for i, host := range hosts {
		if _, _, err := net.SplitHostPort(host); err != nil && port != "" {
			hosts[i] = host + ":" + port
		}
	}
	return hosts
}
