// Package peers finds the client behind a chain of proxies.
package peers

import (
	"net/netip"
	"slices"
	"strings"
)

// Trusted reports whether an address, with or without a port, is one of proxies.
func Trusted(address string, proxies []netip.Prefix) bool {
	if len(proxies) == 0 {
		return false
	}
	ip, ok := parse(address)
	return ok && contains(proxies, ip)
}

// Client returns the IP address of the nearest hop that is not one of proxies.
// Each proxy appends its own peer to X-Forwarded-For, so whatever stands further
// left is the client's own claim. A peer that has no IP address, as on a Unix
// socket, is returned as it is.
func Client(peer string, forwardedFor []string, proxies []netip.Prefix) string {
	client, ok := parse(peer)
	if !ok {
		return peer
	}
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			hop, ok := parse(strings.TrimSpace(line[comma+1:]))
			if !ok || !contains(proxies, client) {
				return client.String()
			}
			client, line = hop, line[:max(comma, 0)]
		}
	}
	return client.String()
}

func parse(address string) (ip netip.Addr, ok bool) {
	withPort, err := netip.ParseAddrPort(address)
	if ip = withPort.Addr(); err != nil {
		ip, err = netip.ParseAddr(strings.Trim(address, "[]"))
	}
	return ip.Unmap().WithZone(""), err == nil
}

func contains(proxies []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(ip) })
}
