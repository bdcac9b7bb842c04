package peer_test

import (
	"net/netip"
	"testing"

	"github.com/sluice/sluice/internal/peer"
)

func TestListed(t *testing.T) {
	networks := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	for remoteAddr, want := range map[string]bool{
		"10.1.2.3:80":          true,
		"[::ffff:10.1.2.3]:80": true,
		"[fe80::1%eth0]:80":    true,
		"192.0.2.1:80":         false,
		"10.1.2.3":             false,
		"@":                    false,
		"":                     false,
	} {
		if got := peer.Listed(peer.IP(remoteAddr), networks); got != want {
			t.Errorf("%q: listed is %v, want %v", remoteAddr, got, want)
		}
	}
}
