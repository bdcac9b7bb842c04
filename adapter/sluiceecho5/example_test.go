package sluiceecho5_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/adapter/sluiceecho5"
	"github.com/sluice/sluice/core"
)

func ExampleMiddleware() {
	engine := core.New()
	defer engine.Close()
	if err := engine.Load("example", core.Rules{Flow: []core.FlowRule{{Resource: "/orders/{id}", Count: 0}}}); err != nil {
		log.Fatal(err)
	}

	router := echo.New()
	router.Use(sluiceecho5.Middleware(engine, nil))
	router.GET("/orders/:id", func(c *echo.Context) error { return c.String(http.StatusOK, "an order") })

	w := httptest.NewRecorder()
	router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/orders/42", nil))
	fmt.Println(w.Code)
	// Output: 429
}
