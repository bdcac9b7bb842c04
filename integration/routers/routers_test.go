package routers

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/rest"

	"github.com/sluice/sluice/adapter/adaptertest"
	"github.com/sluice/sluice/adapter/sluicehttp"
	"github.com/sluice/sluice/core"
)

func answer(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery == "fail" {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func chiRoutes(r chi.Router) {
	r.Get("/orders/{id}", answer)
	r.Get("/orders/list", answer)
	r.Post("/login", answer)
}

func gorillaRouter(middleware mux.MiddlewareFunc) http.Handler {
	router := mux.NewRouter()
	router.Use(middleware)
	api := router.PathPrefix("/api").Subrouter()
	api.HandleFunc("/orders/{id:[0-9]+}", answer).Methods(http.MethodGet)
	api.HandleFunc("/orders/list", answer).Methods(http.MethodGet)
	api.HandleFunc("/login", answer).Methods(http.MethodPost)
	return router
}

// Each router serves /api/orders/{id}, /api/orders/list and POST /api/login.
var routers = map[string]struct {
	knowsRoutes bool
	build       func(*testing.T, *core.Engine) http.Handler
}{
	"chi, Use at the top": {false, func(_ *testing.T, engine *core.Engine) http.Handler {
		router := chi.NewRouter()
		router.Use(sluicehttp.Middleware(engine, nil))
		router.Route("/api", chiRoutes)
		return router
	}},
	"chi, Use in a sub-router": {false, func(_ *testing.T, engine *core.Engine) http.Handler {
		router := chi.NewRouter()
		router.Route("/api", func(r chi.Router) {
			r.Use(sluicehttp.Middleware(engine, nil))
			chiRoutes(r)
		})
		return router
	}},
	"chi, With": {true, func(_ *testing.T, engine *core.Engine) http.Handler {
		router := chi.NewRouter()
		router.Route("/api", func(r chi.Router) { chiRoutes(r.With(sluicehttp.Middleware(engine, nil))) })
		return router
	}},
	"chi at / of a ServeMux": {false, func(_ *testing.T, engine *core.Engine) http.Handler {
		router, outer := chi.NewRouter(), http.NewServeMux()
		router.Use(sluicehttp.Middleware(engine, nil))
		router.Route("/api", chiRoutes)
		outer.Handle("/", router)
		return outer
	}},
	"chi under StripPrefix": {true, func(_ *testing.T, engine *core.Engine) http.Handler {
		router := chi.NewRouter()
		chiRoutes(router.With(sluicehttp.Middleware(engine, nil)))
		return http.StripPrefix("/api", router)
	}},
	"gorilla": {false, func(_ *testing.T, engine *core.Engine) http.Handler {
		return gorillaRouter(sluicehttp.Middleware(engine, nil))
	}},
	"gorilla, told its routes": {true, func(_ *testing.T, engine *core.Engine) http.Handler {
		return gorillaRouter(sluicehttp.Middleware(engine, &sluicehttp.Options{
			Route: func(r *http.Request) string {
				route, _ := mux.CurrentRoute(r).GetPathTemplate()
				return route
			},
		}))
	}},
	"go-zero": {false, func(t *testing.T, engine *core.Engine) http.Handler {
		server := rest.MustNewServer(rest.RestConf{})
		logx.Disable()
		server.Use(rest.ToMiddleware(sluicehttp.Middleware(engine, nil)))
		server.AddRoutes([]rest.Route{
			{Method: http.MethodGet, Path: "/orders/:id", Handler: answer},
			{Method: http.MethodGet, Path: "/orders/list", Handler: answer},
			{Method: http.MethodPost, Path: "/login", Handler: answer},
		}, rest.WithPrefix("/api"))
		handler, err := rest.NewServerless(server)
		if err != nil {
			t.Fatal(err)
		}
		return http.HandlerFunc(handler.Serve)
	}},
}

func TestRulesFindTheirRequests(t *testing.T) {
	const ok, refused = http.StatusOK, http.StatusTooManyRequests
	for name, router := range routers {
		t.Run(name, func(t *testing.T) {
			engine := adaptertest.NewEngine(t, core.Rules{})
			server := httptest.NewServer(router.build(t, engine.Engine))
			defer server.Close()
			client := adaptertest.NewClient(t, server.URL)

			for _, rule := range []string{"/api/login", "POST:/api/login"} {
				engine.Set(adaptertest.Limit(0, rule))
				client.Want(refused, "POST /api/login")
				client.Want(ok, "/api/orders/1")
			}
			for _, rule := range []string{"GET:/api/orders/:id", "/api/orders/{id}"} {
				engine.Set(adaptertest.Limit(1, rule))
				client.Want(ok, "/api/orders/1")
				client.Want(refused, "/api/orders/2")
				client.Want(map[bool]int{true: ok, false: refused}[router.knowsRoutes], "/api/orders/list")
				engine.Advance(time.Minute)
			}

			engine.Set(adaptertest.Breaker("/api/orders/{id}"))
			client.Want(http.StatusInternalServerError, "/api/orders/1?fail")
			client.Want(http.StatusInternalServerError, "/api/orders/2?fail")
			client.Want(refused, "/api/orders/3")
		})
	}
}
