// Package peers finds the client behind a chain of proxies.
package peers

import (
	"net/netip"
	"slices"
	"strings"
)

// Trusted reports whether a peer, with or without a port, is one of proxies. A
// peer on a Unix socket is on this machine, so it is trusted if loopback is.
func Trusted(peer string, proxies []netip.Prefix) bool {
	if len(proxies) == 0 {
		return false
	}
	if peer == "" || peer[0] == '@' || peer[0] == '/' {
		return contains(proxies, netip.AddrFrom4([4]byte{127, 0, 0, 1})) || contains(proxies, netip.IPv6Loopback())
	}
	ip, ok := parse(peer)
	return ok && contains(proxies, ip)
}

// Client returns the IP address of the nearest hop that is not one of proxies.
// Each proxy appends its own peer to X-Forwarded-For, so whatever stands further
// left is the client's own claim. A peer that has no IP address, and forwards
// none, is returned as it is.
func Client(peer string, forwardedFor []string, proxies []netip.Prefix) string {
	if Trusted(peer, proxies) {
		if client := forwarded(forwardedFor, proxies); client.IsValid() {
			return client.String()
		}
	}
	if host, _, _ := strings.Cut(peer, ":"); strings.Count(host, ".") == 3 {
		return host // IPv4 has only one spelling
	}
	if ip, ok := parse(peer); ok {
		return ip.String()
	}
	return peer
}

// forwarded returns the last hop that is not one of proxies, or else the first.
func forwarded(forwardedFor []string, proxies []netip.Prefix) (client netip.Addr) {
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			hop, ok := parse(strings.TrimSpace(line[comma+1:]))
			if !ok {
				return client
			}
			if client, line = hop, line[:max(comma, 0)]; !contains(proxies, client) {
				return client
			}
		}
	}
	return client
}

func parse(address string) (ip netip.Addr, ok bool) {
	if inside, _, bracketed := strings.Cut(address, "]"); bracketed {
		address = strings.TrimPrefix(inside, "[")
	} else if strings.Count(address, ":") == 1 {
		address, _, _ = strings.Cut(address, ":")
	}
	ip, err := netip.ParseAddr(address)
	return ip.Unmap().WithZone(""), err == nil
}

func contains(proxies []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(ip) })
}
