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
	// Gone says that the document has since left the store. Its rules must not
	// come back by themselves, but it stays here for a person to recover.
	Gone     bool   `json:"gone,omitempty"`
	Document []byte `json:"document"`
	// Rejected is the digest of a later document, sound in itself, that the target refused.
	Rejected string `json:"rejected,omitempty"`
}

// lastGood keeps a source's last good document on disk. Its failures only warn.
type lastGood struct {
	source  string
	path    string // "" if no copy is kept
	log     *slog.Logger
	failing bool // the last write failed, and was warned of
}

func newLastGood(source string, o options, log *slog.Logger) *lastGood {
	c := &lastGood{source: source, log: log}
	if o.noCopy {
		return c
	}
	dir := o.copyDir
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			log.Warn("cannot keep a last good copy", "error", err)
			return c
		}
		dir = filepath.Join(cache, "sluice", "rules")
	}
	// Bindings that read one document in different ways each have their own last good one.
	key := source
	if o.name != source {
		key += "\x00" + o.name
	}
	sum := sha256.Sum256([]byte(key))
	c.path = filepath.Join(dir, hex.EncodeToString(sum[:16])+".json")
	return c
}

// load returns the copy, which is an absent document if that is what the store last held.
func (c *lastGood) load() (doc Document, savedAt time.Time, ok bool) {
	file, err := c.read()
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			c.log.Warn("the last good copy is unreadable", "file", c.path, "error", err)
		}
		return Document{}, time.Time{}, false
	}
	if !file.Gone {
		doc = Document{Data: file.Document, Revision: file.Revision}
	}
	return doc, file.SavedAt, true
}

func (c *lastGood) read() (file copyFile, err error) {
	if c.path == "" {
		return file, fs.ErrNotExist
	}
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

func (c *lastGood) save(doc Document) {
	c.write(copyFile{
		Format:   copyFormat,
		Source:   c.source,
		Revision: doc.Revision,
		Digest:   doc.Digest(),
		SavedAt:  time.Now().UTC(),
		Document: doc.Data,
	})
}

// behind reports whether the last write failed, or the cache has been cleaned since.
func (c *lastGood) behind() bool {
	if c.path == "" {
		return false
	}
	_, err := os.Stat(c.path)
	return c.failing || err != nil
}

func (c *lastGood) markGone() {
	if file, err := c.read(); err == nil && !file.Gone {
		file.Gone = true
		c.write(file)
	}
}

func (c *lastGood) markRejected(digest string) {
	if file, err := c.read(); err == nil && file.Rejected != digest {
		file.Rejected = digest
		c.write(file)
	}
}

func (c *lastGood) rejected() (digest string) {
	if file, err := c.read(); err == nil {
		return file.Rejected
	}
	return ""
}

func (c *lastGood) write(file copyFile) {
	if c.path == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	err := c.replace(ctx, file)
	if err != nil && !c.failing {
		c.log.Warn("cannot keep a last good copy", "error", err)
	}
	c.failing = err != nil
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
