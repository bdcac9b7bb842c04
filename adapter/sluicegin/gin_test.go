package sluicegin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicegin"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	goleak.VerifyTestMain(m)
}

func TestServer(t *testing.T) {
	adaptertest.Framework[*gin.Context]{
		Router: func(engine *core.Engine, options *sluicegin.Options, handler http.HandlerFunc) http.Handler {
			router := gin.New()
			router.Use(sluicegin.Middleware(engine, options))
			router.Any("/orders/:id", gin.WrapF(handler))
			router.Any("/files/*path", gin.WrapF(handler))
			return router
		},
		OrdersRoute: "/orders/:id", FilesName: "/files/{*path}",
		Header: (*gin.Context).GetHeader,
		Param:  (*gin.Context).Param,
	}.Run(t)
}

func TestPanicCountsOnEitherSideOfRecovery(t *testing.T) {
	engine := adaptertest.NewEngine(t, core.Rules{})
	guard, recovery := sluicegin.Middleware(engine.Engine, nil), gin.RecoveryWithWriter(io.Discard)
	crash := func(*gin.Context) { panic("asked to") }
	router := gin.New()
	router.GET("/inner/user_:name", recovery, guard, crash)
	router.GET("/outer", guard, recovery, crash)
	server := httptest.NewServer(router)
	defer server.Close()

	client := adaptertest.NewClient(t, server.URL)
	client.Want(http.StatusInternalServerError, "/inner/user_ann")
	engine.Ended("/inner/user_{name}", 1, 1)
	client.Want(http.StatusInternalServerError, "/outer")
	engine.Ended("/outer", 1, 1)
}

func TestErrorsLeftToOuterMiddleware(t *testing.T) {
	engine := adaptertest.NewEngine(t, adaptertest.Limit(0, "query"))
	_, refusal := engine.Enter(t.Context(), "query")
	router := gin.New()
	router.Use(sluicegin.Middleware(engine.Engine, nil))
	for path, test := range map[string]struct {
		handle gin.HandlerFunc
		failed int64
	}{
		"/left":     {func(c *gin.Context) { _ = c.Error(io.EOF) }, 1},
		"/answered": {func(c *gin.Context) { c.String(http.StatusOK, c.Error(io.EOF).Error()) }, 0},
		"/missing":  {func(c *gin.Context) { _ = c.Error(io.EOF); c.Status(http.StatusNotFound) }, 0},
		"/unbound":  {func(c *gin.Context) { _ = c.Error(io.EOF).SetType(gin.ErrorTypeBind) }, 0},
		"/nested":   {func(c *gin.Context) { _ = c.Error(refusal) }, 0},
	} {
		router.GET(path, test.handle)
		router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		engine.Ended(path, 1, test.failed)
	}
}
