package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/sluice/sluice/internal/peer"
)

// The ports that are tried when none is given, as in Java.
const firstPort, lastPort = 8719, 8818

func listen(address string, peers []netip.Prefix) (listener net.Listener, err error) {
	address = cmp.Or(address, "127.0.0.1")
	from, last := uint16(firstPort), uint16(lastPort)
	ip, err := netip.ParseAddr(address)
	if err != nil {
		exact, err := netip.ParseAddrPort(address)
		if err != nil {
			return nil, fmt.Errorf("the Dashboard calls back to an IP address, such as 10.0.0.7 or 0.0.0.0:8719, not to %q", address)
		}
		ip, from, last = exact.Addr(), exact.Port(), exact.Port()
	}
	if !ip.IsLoopback() && len(peers) == 0 {
		return nil, fmt.Errorf("listening on %s needs a list of peers, since the Dashboard's protocol has no authentication", address)
	}
	for port := from; ; port++ {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(ip, port).String())
		if err == nil || port == last {
			return listener, err
		}
	}
}

func addrPortOf(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String()) // that of a TCP or UDP socket
	return parsed
}

// admit returns an error unless a request may come from the Dashboard's server. It
// checks the socket's address, since anyone can write a forwarding header. It refuses
// browsers, since any page that an operator opens could call from an allowed address.
func admit(r *http.Request, peers []netip.Prefix) error {
	ip := peer.IP(r.RemoteAddr)
	if !peer.Listed(ip, peers) && (len(peers) > 0 || !ip.IsLoopback()) {
		return fmt.Errorf("%s is not among the allowed peers", ip)
	}
	if r.Header["Origin"] != nil || r.Header["Sec-Fetch-Site"] != nil || r.Header["Referer"] != nil {
		return errors.New("this port is for the Dashboard's server, not for browsers")
	}
	if _, err := netip.ParseAddr((&url.URL{Host: r.Host}).Hostname()); err != nil {
		return errors.New("this port must be called by its IP address")
	}
	return nil
}
