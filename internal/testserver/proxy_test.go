package testserver

import (
	"bufio"
	"net"
	"testing"
	"time"
)

func TestProxyFaults(t *testing.T) {
	t.Parallel()
	s := Redis(t)
	p := NewProxy(t, s.Addr)
	conn, err := net.Dial("tcp", p.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	read := func(wait time.Duration) string {
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		line, _ := replies.ReadString('\n')
		return line
	}
	expect := func(want string, wait time.Duration) {
		t.Helper()
		if _, err := conn.Write([]byte("INCR n\r\n")); err != nil {
			t.Fatal(err)
		}
		if got := read(wait); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	const long, short = time.Minute, 100 * time.Millisecond

	expect(":1\r\n", long)
	p.Delay(short)
	start := time.Now()
	expect(":2\r\n", long)
	if took := time.Since(start); took < short {
		t.Errorf("a delayed call took %v", took)
	}

	p.Freeze()
	expect("", short)
	p.Heal()
	if got := read(long); got != ":3\r\n" {
		t.Fatalf("the held request gave %q", got)
	}

	p.DropReplies()
	expect("", short)
	s.await(s.redisSays("4", "GET", "n"))
	if p.Connections() != 1 || p.Writes() != 4 {
		t.Errorf("counted %d connections and %d writes, want 1 and 4", p.Connections(), p.Writes())
	}

	p.Cut()
	through := &Server{Addr: p.Addr}
	if through.redisSays("PONG", "PING")(t.Context()) == nil {
		t.Error("a cut proxy answered")
	}
	p.Heal()
	if err := through.redisSays("PONG", "PING")(t.Context()); err != nil {
		t.Errorf("after healing: %v", err)
	}
}
