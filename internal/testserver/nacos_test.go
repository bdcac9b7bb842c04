package testserver

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/net"
)

func TestNacosListensOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	s := Nacos(t, WithAuth())
	form := url.Values{"username": {s.User}, "password": {s.Password}}
	reply, err := s.call(t.Context(), http.MethodPost, "/nacos/v1/auth/users/login", form.Encode())
	if err != nil || !strings.Contains(reply, "accessToken") {
		t.Errorf("login gave %q, %v", reply, err)
	}

	local, ok := s.process.(*localProcess)
	if !ok {
		return
	}
	sockets, err := net.ConnectionsPid("inet", int32(local.Pid))
	if err != nil || len(sockets) < 4 {
		t.Fatalf("found %d sockets, %v", len(sockets), err)
	}
	for _, socket := range sockets {
		if socket.Laddr.IP != loopback {
			t.Errorf("Nacos has a socket on %s", socket.Laddr)
		}
	}
}
