// Package peer checks the address at the other end of a connection against a
// list of networks.
package peer

import (
	"net/netip"
	"slices"
)

// IP returns the address in "ip:port", in the form that [Listed] compares: an
// IPv4 address that arrived on an IPv6 socket as plain IPv4, and with no zone.
// For any other text it returns the zero Addr, which no network contains.
func IP(remoteAddr string) netip.Addr {
	remote, _ := netip.ParseAddrPort(remoteAddr)
	return remote.Addr().Unmap().WithZone("")
}

// Listed reports whether one of the networks contains ip.
func Listed(ip netip.Addr, networks []netip.Prefix) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}
