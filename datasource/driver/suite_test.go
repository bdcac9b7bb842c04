package driver_test

import (
	"crypto/rand"
	"os"
	"testing"

	"github.com/sluice/sluice/datasource/datasourcetest"
)

// The example's driver is the least that a third party could write.
func TestVariable(t *testing.T) {
	datasourcetest.Run(t, func(t *testing.T) datasourcetest.Key {
		name := "RULES_" + rand.Text()
		return datasourcetest.Key{
			URL:    "env:///" + name,
			Put:    func(data []byte) error { return os.Setenv(name, string(data)) },
			Delete: func() error { return os.Unsetenv(name) },
			Polled: true,
		}
	})
}
