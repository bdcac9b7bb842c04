package adapter

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzQueryValueAgreesWithNetURL(f *testing.F) {
	f.Add("a=1&a=2", "a")
	f.Add("a=%zz&a=1;b&%61=x+y", "a")
	f.Add("b&a", "a")
	f.Fuzz(func(t *testing.T, query, name string) {
		if name == "" || strings.Count(query, "&") > 1000 {
			return
		}
		values, err := url.ParseQuery(query)
		if err != nil && !values.Has(name) {
			return // it may be in a pair that Go skips
		}
		if got, ok := queryValue(query, name); got != values.Get(name) || ok != values.Has(name) {
			t.Errorf("got %q, %v; want the first of %q", got, ok, values[name])
		}
	})
}
