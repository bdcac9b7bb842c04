// Package driver defines what a store must provide to serve as a rule source.
//
// A driver deals in bytes and revisions. Deadlines, retries, ordering, polling,
// status and the last good copy belong to package datasource, which is the one
// that programs use. Package datasourcetest checks a driver.
//
// Every store implements [Driver]. One that can do more also implements
// [Writer], [ConditionalReader] or [Sharer].
package driver

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

// MaxSize is the size in bytes of the largest document that is read or written.
// Most stores set a lower limit of their own.
const MaxSize = 16 << 20

// The errors that drivers wrap. Any other error means that the store could not be reached.
var (
	// ErrNotFound says that the store answered, and holds no such document.
	ErrNotFound = errors.New("no such document")
	// ErrVanished is an ErrNotFound from a store that loses documents by accident,
	// as Redis does by eviction and a web server by a wrong route. It never counts
	// as a deletion, so the rules stay in force.
	ErrVanished = fmt.Errorf("%w", ErrNotFound)
	// ErrUnchanged is the answer of a [ConditionalReader] that has nothing new.
	ErrUnchanged = errors.New("the document has not changed")
	// ErrDenied says that the store refused the credentials, or the access.
	ErrDenied = errors.New("access denied")
	// ErrTooLarge says that a document is over the store's limit, or over MaxSize.
	ErrTooLarge = errors.New("document too large")
	// ErrConflict says that a write was refused because the revision is not the one given.
	ErrConflict = errors.New("someone else changed the document")
	// ErrNotStored says that a write certainly failed, for a reason not listed above.
	ErrNotStored = errors.New("nothing was stored")
	// ErrUncertain says that a write may or may not have been stored.
	ErrUncertain = errors.New("the write may or may not have been stored")
)

// Absent is the revision of a document that does not exist.
const Absent = ""

// A Document is what a store holds under one key.
type Document struct {
	Data []byte
	// Revision is the store's name for this version, and never [Absent].
	// Revisions have no order: after a restore, one may come round again.
	Revision string
}

// Digest returns a short fingerprint of the data, the same in every store.
func (d Document) Digest() string {
	sum := sha256.Sum256(d.Data)
	return hex.EncodeToString(sum[:8])
}

// A Change is a watch's notice. The zero value, which is always right, has the
// document read again. A watch that delivers documents in order can save that
// read, by giving the new document and the revision that it replaced.
type Change struct {
	Document
	Replaced string
}

// A Driver reads and watches one document. Its methods are called concurrently,
// and return promptly once their context ends. No name or error holds a secret.
type Driver interface {
	// Name identifies the document, usually as a URL without credentials. It
	// spells out all that selects the document, defaults included.
	Name() string

	// Read returns what the store holds now, never a cached value. An empty
	// document is a document; an absent one is ErrNotFound or ErrVanished. An
	// error that also wraps [io/fs.ErrNotExist] marks an absence that is always a
	// mistake, as a file's is: it fails a start and never clears rules.
	Read(ctx context.Context) (Document, error)

	// Watch calls changed once when it is in place, and then whenever the
	// document may have changed. Calls may be spurious, concurrent or lost, and
	// never block. A store without notifications makes the first call and waits:
	// it is then polled, and a document that a poll finds missing keeps its rules.
	//
	// Watch returns when ctx ends, and as soon as it learns that the connection
	// broke or the store lost history. It must not hide that by reconnecting: an
	// unbroken watch is how a deletion is told from a store rebuilt empty.
	Watch(ctx context.Context, changed func(Change)) error

	// Close releases what the driver made itself. It is called once.
	Close() error
}

// A ConditionalReader is a driver that can tell that its document is unchanged
// without fetching it. A binding polls that way, so that a thousand instances do
// not each fetch a large document every five seconds.
type ConditionalReader interface {
	Driver

	// ReadIfChanged returns ErrUnchanged if the document is still at revision, and
	// otherwise does as Read does. The revision is never [Absent]. It comes from
	// this driver, and neither a read nor the watch has failed since.
	ReadIfChanged(ctx context.Context, revision string) (Document, error)
}

// A Sharer is a driver whose connection can serve other documents too, such as
// those of a URL with {kind}. Without it each document is opened by itself.
type Sharer interface {
	Driver

	// Share returns a driver for the document at addr, without contacting the
	// store. The address differs from this driver's only in its Key and in the
	// parameters that [Opener.DocumentParams] lists; it may be the same.
	//
	// The new driver borrows the connection, so its Close must leave that open.
	// This driver is closed last, after all that borrow from it.
	Share(addr Address) (Driver, error)
}

// A Writer is a driver that can change its document.
//
// Both methods act only if the document is at the given revision, and otherwise
// return ErrConflict. That, ErrDenied, ErrTooLarge and ErrNotStored promise that
// nothing changed; any other error is settled by reading back. If the client
// resends requests, so that a write can conflict with itself, wrap ErrUncertain
// beside ErrConflict.
type Writer interface {
	Driver

	// Write stores data, which is never blank. With [Absent] it creates the
	// document. It returns the new revision, or "" if the store does not tell.
	Write(ctx context.Context, data []byte, ifRevision string) (revision string, err error)

	// Delete removes the document. The revision is never [Absent].
	Delete(ctx context.Context, ifRevision string) error
}
