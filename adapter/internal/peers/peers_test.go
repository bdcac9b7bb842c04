package peers

import (
	"net/netip"
	"testing"
)

func TestClient(t *testing.T) {
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	for _, test := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1:5", []string{"192.0.2.2"}, "192.0.2.1"},
		{"10.0.0.1:5", nil, "10.0.0.1"},
		{"10.0.0.1:5", []string{"192.0.2.9, 192.0.2.2,10.0.0.2"}, "192.0.2.2"},
		{"10.0.0.1:5", []string{"192.0.2.9", "192.0.2.2", "10.0.0.2"}, "192.0.2.2"},
		{"10.0.0.1:5", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
		{"10.0.0.1:5", []string{"192.0.2.9, unknown"}, "10.0.0.1"},
		{"10.0.0.1:5", []string{"192.0.2.9,"}, "10.0.0.1"},
		{"10.0.0.1:5", []string{"192.0.2.2:4711"}, "192.0.2.2"},
		{"[::ffff:10.0.0.1]:5", []string{"[2001:DB8:0::1]"}, "2001:db8::1"},
		{"[fe80::1%eth0]:5", []string{"::ffff:192.0.2.2"}, "192.0.2.2"},
		{"@", []string{"192.0.2.2"}, "@"},
	} {
		if got := Client(test.peer, test.forwarded, proxies); got != test.want {
			t.Errorf("%s forwarding %q: got %s, want %s", test.peer, test.forwarded, got, test.want)
		}
	}
}

func TestUnixSocketPeerIsTrustedWithLoopback(t *testing.T) {
	for _, trusted := range []string{"127.0.0.1/32", "::1/128", "0.0.0.0/0"} {
		for _, peer := range []string{"@", "", "/run/nginx.sock"} {
			if got := Client(peer, []string{"192.0.2.2"}, []netip.Prefix{netip.MustParsePrefix(trusted)}); got != "192.0.2.2" {
				t.Errorf("%q, trusting %s: got %s", peer, trusted, got)
			}
		}
	}
}

func FuzzClientCannotBeForged(f *testing.F) {
	f.Add("10.0.0.2, 192.0.2.9")
	proxies := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, claim string) {
		if got := Client("10.0.0.1:5", []string{claim, claim + ", 192.0.2.1"}, proxies); got != "192.0.2.1" {
			t.Errorf("claiming %q made the client %s", claim, got)
		}
	})
}
