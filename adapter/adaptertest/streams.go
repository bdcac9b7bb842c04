package adaptertest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/sluice/sluice/core"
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

func (f Framework[C]) stream(t *testing.T) {
	engine := NewEngine(t, core.Rules{Flow: []core.FlowRule{{Resource: orders, Grade: core.InFlight, Count: 1}}})
	client := f.serve(t, engine, nil, func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
			t.Error(err)
		}
		Ticker(w, r)
		panic(http.ErrAbortHandler) // as a reverse proxy does when its client leaves
	})
	hangUp := client.Follow("/orders/1")
	client.Want(refused, "/orders/2", "Upgrade: websocket")
	hangUp()
	engine.Ended(orders, 1, 0)
}

func (f Framework[C]) webSocket(t *testing.T) {
	engine := NewEngine(t, Limit(1, orders))
	client := f.serve(t, engine, nil, Echoer)
	conn := client.Dial("/orders/1")
	engine.Ended(orders, 1, 0)
	Echoes(t, conn)
	client.Want(refused, "/orders/1", "Connection: Upgrade", "Upgrade: websocket")
}

func (f Framework[C]) upload(t *testing.T) {
	spill := t.TempDir()
	t.Setenv("TMPDIR", spill)
	spilled := func() int { return len(Must(os.ReadDir(spill))) }
	client := f.serve(t, NewEngine(t, core.Rules{}), nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.ParseMultipartForm(1), spilled())
	})
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	Must(Must(form.CreateFormFile("file", "big")).Write(make([]byte, 1000)))
	form.Close()
	response, err := (&http.Client{Transport: client.transport}).Post(client.URL+"/orders/1", form.FormDataContentType(), &body)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	Equal(t, "error and files in the handler", string(Must(io.ReadAll(response.Body))), "<nil> 1")
	Eventually(t, "the temporary file to go", func() bool { return spilled() == 0 })
}

// A stream's response time is the time to its first reply, so its end trips no avgRt.
func (f Framework[C]) streamTime(t *testing.T) {
	for name, begin := range map[string]func(http.ResponseWriter){
		"flushed":  func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"download": func(w http.ResponseWriter) { _, _ = w.Write(make([]byte, 1<<20)) },
	} {
		engine := NewEngine(t, core.Rules{System: []core.SystemRule{{AvgRT: new(time.Second)}}})
		client := f.serve(t, engine, nil, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/orders/1" {
				engine.Advance(5 * time.Millisecond)
				begin(w)
				engine.Advance(5 * time.Minute)
			}
		})
		client.Want(ok, "/orders/1")
		engine.Ended(orders, 1, 0)
		Equal(t, name, engine.Stats(orders).ResponseTime, 5*time.Millisecond)
		client.Want(ok, "/files/a")
	}
}
