package sluiceecho5_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/labstack/echo/v5"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluiceecho5"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestServer(t *testing.T) {
	adaptertest.Framework[*echo.Context]{
		Router: func(engine *core.Engine, options *sluiceecho5.Options, handler http.HandlerFunc) http.Handler {
			router := echo.New()
			router.Use(sluiceecho5.Middleware(engine, options))
			router.Any("/orders/:id", echo.WrapHandler(handler))
			router.Any("/files/*", echo.WrapHandler(handler))
			return router
		},
		OrdersRoute: "/orders/:id", FilesName: "/files/**",
		Header: func(c *echo.Context, name string) string { return c.Request().Header.Get(name) },
		Param:  (*echo.Context).Param,
	}.Run(t)
}

func TestReturnedErrors(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(0, "query"))
	_, refusal := engine.Enter(t.Context(), "query")
	router := echo.New()
	router.Use(sluiceecho5.Middleware(engine.Engine, &sluiceecho5.Options{IsFailure: func(c *echo.Context, status int) bool {
		err, _ := c.Get(sluiceecho5.ErrorKey).(error)
		return status >= http.StatusInternalServerError && !errors.Is(err, fs.ErrNotExist)
	}}))
	tests := map[string]struct {
		err    error
		status int
		failed int64
	}{
		"/client":  {echo.ErrBadRequest, http.StatusBadRequest, 0},
		"/server":  {echo.ErrBadGateway, http.StatusBadGateway, 1},
		"/plain":   {errors.New("broken"), http.StatusInternalServerError, 1},
		"/wrapped": {fmt.Errorf("querying: %w", echo.ErrNotFound), http.StatusNotFound, 0},
		"/inner":   {echo.ErrBadRequest.Wrap(echo.ErrBadGateway), http.StatusBadRequest, 0},
		"/excused": {fs.ErrNotExist, http.StatusInternalServerError, 0},
		"/nested":  {fmt.Errorf("querying: %w", refusal), http.StatusTooManyRequests, 0},
	}
	for path, test := range tests {
		router.GET(path, func(*echo.Context) error { return test.err })
	}
	server := httptest.NewServer(router)
	defer server.Close()
	for path, test := range tests {
		adaptertest.NewClient(t, server.URL).Want(test.status, path)
		engine.Ended(path, 1, test.failed)
	}
}

func TestOtherMethodsAreNoCallsOfARoute(t *testing.T) {
	router := echo.New()
	router.Use(sluiceecho5.Middleware(adaptertest.NewEngine(t, adaptertest.Limit(1, "/pay")).Engine, nil))
	router.POST("/pay", func(c *echo.Context) error { return c.NoContent(http.StatusOK) })
	var statuses []int
	for _, method := range []string{http.MethodGet, http.MethodOptions, http.MethodPost, http.MethodPost} {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, "/pay", nil))
		statuses = append(statuses, w.Code)
	}
	adaptertest.Equal(t, "statuses", fmt.Sprint(statuses), "[405 204 200 429]")
}
