package sluicefiber_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/recover"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicefiber"
	"github.com/sluice/sluice/core"
)

func serve(t *testing.T, listener net.Listener, app *fiber.App) {
	stopped := make(chan error)
	go func() { stopped <- app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}) }()
	t.Cleanup(func() {
		listener.Close()
		<-stopped
	})
}

func start(t *testing.T, app *fiber.App) *adaptertest.Client {
	listener := adaptertest.Must(net.Listen("tcp", "127.0.0.1:0"))
	serve(t, listener, app)
	return adaptertest.NewClient(t, "http://"+listener.Addr().String())
}

func TestOnRoutes(t *testing.T) {
	adaptertest.Framework[fiber.Ctx]{
		Start: func(t *testing.T, listener net.Listener, engine *core.Engine, options *sluicefiber.Options, handler http.HandlerFunc) {
			guard, handle := sluicefiber.Middleware(engine, options), func(c fiber.Ctx) error {
				status, body := adaptertest.Record(c.Context(), handler, c.OriginalURL())
				return c.Status(status).Send(body)
			}
			app := fiber.New(fiber.Config{ReadBufferSize: 64 << 10})
			app.Use(recover.New())
			app.All("/orders/:id", guard, handle)
			app.All("/files/*", guard, handle)
			app.Use(guard)
			serve(t, listener, app)
		},
		OrdersRoute: "/orders/:id", FilesName: "/files/**", NoRouteByPath: true,
		Header: func(c fiber.Ctx, name string) string { return c.Get(name) },
		Param:  func(c fiber.Ctx, name string) string { return c.Params(name) },
	}.Run(t)
}

func TestUseFindsRulesByTemplate(t *testing.T) {
	rules := adaptertest.Limit(1, "GET:/api/getUser/:id", "admin")
	rules.APIGroups = []core.APIGroup{{Name: "admin", Paths: []core.PathPattern{{Pattern: "/admin/**", Match: core.MatchPrefix}}}}
	engine := adaptertest.NewEngine(t, rules)
	app, mounted, answer := fiber.New(), fiber.New(), func(c fiber.Ctx) error { return c.SendString("ok") }
	app.Use(sluicefiber.Middleware(engine.Engine, nil))
	mounted.Get("/getUser/:id", answer)
	app.Use("/api", mounted)
	app.Get("/admin/users", answer)

	client := start(t, app)
	client.Want(http.StatusOK, "/api/getUser/1")
	client.Want(http.StatusOK, "/admin/users")
	// Fiber ignores letter case and a final slash, so these reach the same handlers.
	for _, target := range []string{"/api/getUser/2", "/API/GETUSER/3", "/api/getuser/4/", "HEAD /api/getUser/5", "/Admin/Users"} {
		client.Want(http.StatusTooManyRequests, target)
	}
	engine.Ended("GET:/api/getUser/:id", 1, 0)
}

func TestReturnedErrors(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(0, "query"))
	_, refusal := engine.Enter(t.Context(), "query")
	app := fiber.New()
	app.Use(sluicefiber.Middleware(engine.Engine, nil))
	tests := map[string]struct {
		err    error
		status int
		failed int64
	}{
		"/client":  {fiber.ErrBadRequest, http.StatusBadRequest, 0},
		"/wrapped": {fmt.Errorf("querying: %w", fiber.ErrBadGateway), http.StatusBadGateway, 1},
		"/plain":   {errors.New("broken"), http.StatusInternalServerError, 1},
		"/nested":  {fmt.Errorf("querying: %w", refusal), http.StatusTooManyRequests, 0},
	}
	for path, test := range tests {
		app.Get(path, func(fiber.Ctx) error { return test.err })
	}
	client := start(t, app)
	for path, test := range tests {
		client.Want(test.status, path)
		engine.Ended(path, 1, test.failed)
	}
}

func ExampleMiddleware() {
	engine := core.New()
	defer engine.Close()
	app := fiber.New()
	app.Use(sluicefiber.Middleware(engine, nil))
}
