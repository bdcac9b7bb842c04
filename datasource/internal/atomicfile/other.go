//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

func lockFor(path string) *flock.Flock { return flock.New(sibling(path, ".sluice-lock")) }

func keepOwner(*os.File, fs.FileInfo) {}
