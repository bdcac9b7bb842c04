package file_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/datasource/datasourcetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDriverSuite(t *testing.T) {
	t.Parallel()
	datasourcetest.Run(t, func(t *testing.T) datasourcetest.Key {
		path := filepath.Join(t.TempDir(), "rules.json")
		return datasourcetest.Key{
			URL: path,
			Put: func(data []byte) error {
				return errors.Join(os.WriteFile(path+".new", data, 0o600), os.Rename(path+".new", path))
			},
			Delete: func() error { return os.Remove(path) },
		}
	})
}
