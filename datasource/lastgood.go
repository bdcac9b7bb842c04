package datasource

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sluice/sluice/datasource/internal/atomicfile"
)

// copyFormat is the version of copyFile. Fields may be added within a version.
const copyFormat = 1

// A copyFile is a last good copy as it is stored.
type copyFile struct {
	Format   int       `json:"format"`
	Source   string    `json:"source"`
	Revision string    `json:"revision"`
	Digest   string    `json:"digest"`
	SavedAt  time.Time `json:"savedAt"`
	// Gone says that the document has since been deleted. Its rules must not
	// come back by themselves, but it stays here for a person to recover.
	Gone     bool   `json:"gone,omitempty"`
	Document []byte `json:"document"`
	// Rejected is the digest of a later document, valid in itself, that the target refused.
	Rejected string `json:"rejected,omitempty"`
}

// lastGood keeps a source's last good document on disk. Its failures only warn.
type lastGood struct {
	source string
	path   string // "" if no copy is kept
	log    *slog.Logger

	file       copyFile // what the disk should hold; zero if nothing
	unreadable bool     // there was a file at the start, and it is of no use
	failure    error    // of the latest write
	warned     bool
}

// openLastGood finds a source's copy, and reads it if there is one.
func openLastGood(source string, o options, log *slog.Logger) *lastGood {
	c := &lastGood{source: source, log: log}
	if o.noCopy {
		return c
	}
	dir := o.copyDir
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			c.failure = err // save warns of it
			return c
		}
		dir = filepath.Join(cache, "sluice", "rules")
	}
	// Bindings that read one document in different ways each have their own last good one.
	key := source
	if o.name != "" && o.name != source {
		key += "\x00" + o.name
	}
	sum := sha256.Sum256([]byte(key))
	c.path = filepath.Join(dir, hex.EncodeToString(sum[:16])+".json")

	switch file, err := c.read(); {
	case err == nil:
		c.file = file
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
		c.unreadable = true
		log.Warn("the last good copy is unreadable", "file", c.path, "error", err)
	}
	return c
}

func (c *lastGood) read() (file copyFile, err error) {
	data, err := os.ReadFile(c.path)
	if err != nil {
		return file, err
	}
	err = json.Unmarshal(data, &file)
	switch {
	case file.Format > copyFormat:
		err = fmt.Errorf("it has format %d, from a later release", file.Format)
	case err == nil && (file.Source != c.source || file.Digest != Document{Data: file.Document}.Digest()):
		err = errors.New("it is damaged")
	}
	return file, err
}

func (c *lastGood) exists() bool { return c.file.Digest != "" }

// document returns the copy, which is an absent document if that was deleted.
func (c *lastGood) document() Document {
	if c.file.Gone {
		return Document{}
	}
	return Document{Data: c.file.Document, Revision: c.file.Revision}
}

func (c *lastGood) save(doc Document) {
	c.file = copyFile{
		Format:   copyFormat,
		Source:   c.source,
		Revision: doc.Revision,
		Digest:   doc.Digest(),
		SavedAt:  time.Now().UTC(),
		Document: doc.Data,
	}
	c.write()
}

func (c *lastGood) markGone() {
	if c.exists() && !c.file.Gone {
		c.file.Gone = true
		c.write()
	}
}

func (c *lastGood) markRejected(digest string) {
	if c.exists() && c.file.Rejected != digest {
		c.file.Rejected = digest
		c.write()
	}
}

// repair writes the copy again if the last write failed, or the cache has been
// cleaned since. It returns why the copy can't be kept, or "".
func (c *lastGood) repair() (problem string) {
	if !c.exists() {
		return ""
	}
	if _, err := os.Stat(c.path); err != nil || c.failure != nil {
		c.write()
	}
	if c.failure != nil {
		return c.failure.Error()
	}
	return ""
}

// checkWritable tries a write after a start on the copy. If it fails, those of the
// earlier run most likely did too, and the copy may be older than its last rules.
func (c *lastGood) checkWritable() {
	probe, err := os.CreateTemp(filepath.Dir(c.path), ".probe-")
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	c.record(err)
}

func (c *lastGood) write() {
	if c.path == "" {
		c.record(c.failure)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	c.record(c.replace(ctx, c.file))
}

// record notes the outcome of a write, and warns of the first failure in a row.
func (c *lastGood) record(err error) {
	if err != nil && !c.warned {
		c.log.Warn("cannot keep a last good copy; a restart during an outage would run older rules, or none", "error", err)
	}
	c.failure, c.warned = err, err != nil
}

func (c *lastGood) replace(ctx context.Context, file copyFile) error {
	data, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.path), 0o700); err != nil {
		return err
	}
	f, err := atomicfile.Lock(ctx, c.path)
	if err != nil {
		return err
	}
	defer f.Unlock()
	return f.Replace(data, 0o600)
}
