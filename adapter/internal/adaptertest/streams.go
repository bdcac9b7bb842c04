package adaptertest

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

// Ticker flushes one line, then holds the response open until its client leaves.
func Ticker(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, "tick\n")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

// Follow reads the first line of a [Ticker], and returns how to hang up.
func (c *Client) Follow(target string) (hangUp func()) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	response, err := c.Open(ctx, target) //nolint:bodyclose // hangUp closes it
	if err != nil {
		c.t.Fatal(err)
	}
	Equal(c.t, "first line", Must(bufio.NewReader(response.Body).ReadString('\n')), "tick\n")
	return func() {
		cancel()
		response.Body.Close()
	}
}

// Echoer is a WebSocket that repeats what it hears.
func Echoer(w http.ResponseWriter, r *http.Request) {
	websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }).ServeHTTP(w, r)
}

// Dial opens a WebSocket that ends with the test.
func (c *Client) Dial(target string) *websocket.Conn {
	c.t.Helper()
	conn, err := websocket.Dial("ws"+strings.TrimPrefix(c.URL, "http")+target, "", c.URL)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { conn.Close() })
	return conn
}

// Echoes checks that an [Echoer] is at the other end.
func Echoes(t *testing.T, conn *websocket.Conn) {
	t.Helper()
	var heard string
	if err := websocket.Message.Send(conn, "hello"); err != nil {
		t.Fatal(err)
	}
	if err := websocket.Message.Receive(conn, &heard); err != nil {
		t.Fatal(err)
	}
	Equal(t, "echo", heard, "hello")
}
