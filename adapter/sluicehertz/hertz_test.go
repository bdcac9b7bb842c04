package sluicehertz_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/cloudwego/hertz/pkg/app"
	"github.com/cloudwego/hertz/pkg/app/middlewares/server/recovery"
	"github.com/cloudwego/hertz/pkg/app/server"
	"github.com/cloudwego/hertz/pkg/common/hlog"
	"github.com/cloudwego/hertz/pkg/protocol/http1/resp"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehertz"
	"github.com/sluice/sluice/core"
)

func init() { hlog.SetOutput(io.Discard) }

// serve runs a server on the listener's address, which Hertz must open for itself.
func serve(t *testing.T, listener net.Listener, addRoutes func(*server.Hertz)) *adaptertest.Client {
	address := listener.Addr().String()
	h := server.New(server.WithHostPorts(address))
	h.Use(recovery.Recovery())
	addRoutes(h)
	listener.Close()
	stopped := make(chan error, 1)
	go func() { stopped <- h.Run() }()
	t.Cleanup(func() {
		h.Close()
		<-stopped
	})
	adaptertest.Eventually(t, "the server", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return adaptertest.NewClient(t, "http://"+address)
}

func TestServer(t *testing.T) {
	adaptertest.Framework[*app.RequestContext]{
		Start: func(t *testing.T, listener net.Listener, engine *core.Engine, options *sluicehertz.Options, handler http.HandlerFunc) {
			handle := func(ctx context.Context, c *app.RequestContext) {
				status, body := adaptertest.Record(ctx, handler, string(c.Request.Header.RequestURI()))
				c.Data(status, "text/plain", body)
			}
			serve(t, listener, func(h *server.Hertz) {
				h.Use(sluicehertz.Middleware(engine, options))
				h.Any("/orders/:id", handle)
				h.Any("/files/*path", handle)
			})
		},
		OrdersRoute: "/orders/:id", FilesName: "/files/{*path}",
		Header: func(c *app.RequestContext, name string) string { return c.Request.Header.Get(name) },
		Param:  (*app.RequestContext).Param,
	}.Run(t)
}

func TestErrorsAndStreams(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	client := serve(t, adaptertest.Must(net.Listen("tcp", "127.0.0.1:0")), func(h *server.Hertz) {
		h.Use(sluicehertz.Middleware(engine.Engine, nil))
		h.GET("/left", func(_ context.Context, c *app.RequestContext) { _ = c.Error(io.EOF) })
		h.GET("/answered", func(_ context.Context, c *app.RequestContext) { c.String(http.StatusOK, c.Error(io.EOF).Error()) })
		h.GET("/events", func(_ context.Context, c *app.RequestContext) {
			c.Response.HijackWriter(resp.NewChunkedBodyWriter(&c.Response, c.GetWriter()))
			_, _ = c.WriteString("tick")
			_ = c.Flush()
			engine.Advance(time.Hour)
		})
	})
	for path, failed := range map[string]int64{"/left": 1, "/answered": 0, "/events": 0} {
		client.Want(http.StatusOK, path)
		engine.Ended(path, 1, failed)
	}
	adaptertest.Equal(t, "the stream's response time", engine.Stats("/events").ResponseTime, 0)
}

func ExampleMiddleware() {
	engine := core.New()
	defer engine.Close()
	h := server.Default()
	h.Use(sluicehertz.Middleware(engine, nil))
}
