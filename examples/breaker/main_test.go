package main

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/testserver"
)

func TestWithRulesFromEtcd(t *testing.T) {
	url := "etcd://" + testserver.Etcd(t).Addr + "/orders/degrade"
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	rules, err := os.ReadFile("rules.json")
	if err != nil {
		t.Fatal(err)
	}
	src, err := datasource.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer src.Close()
	if _, err := src.Write(t.Context(), rules, datasource.Absent); err != nil {
		t.Fatal(err)
	}

	var out strings.Builder
	err = run(t.Context(), url, &out)
	const want = `The product service takes 1.2 s.
  the breaker is open
  customers see an order for a product (details later)
The product service is quick again.
  the breaker is half-open
  the breaker is closed
  customers see an order for a teapot
`
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
