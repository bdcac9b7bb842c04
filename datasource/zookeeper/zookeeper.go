// Package zookeeper is the driver for rules kept in one ZooKeeper node, where Java
// Sentinel's ZooKeeper data source reads them. Importing it lets datasource.Open take
//
//	zookeeper://user:password@host:2181,host:2181/PATH
//
// The user and password are for digest authentication. TLS is set by the parameters
// tls, tls-ca, tls-cert, tls-key and tls-server-name.
//
// A revision is the ID of the transaction that last changed the node. Unlike the
// node's version, it does not start again when the node is deleted and created.
package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/feed"
)

// maxSize leaves room for the rest of a request under the server's default limit
// of 1 MiB. Past that limit the server just closes the connection.
const maxSize = 1_048_000

// A node is the driver for one ZooKeeper node.
type node struct {
	ensemble     *ensemble
	ownsEnsemble bool
	name, path   string
}

func (d *node) Name() string { return d.name }

func (d *node) Close() error {
	if d.ownsEnsemble {
		d.ensemble.close()
	}
	return nil
}

func (d *node) Read(ctx context.Context) (driver.Document, error) {
	return d.ReadIfChanged(ctx, driver.Absent)
}

// ReadIfChanged sets no watch, since the client can't remove one and would pile them up.
func (d *node) ReadIfChanged(ctx context.Context, revision string) (driver.Document, error) {
	s, err := d.ensemble.session(ctx)
	if err != nil {
		return driver.Document{}, err
	}
	var doc driver.Document
	err = s.call(ctx, func() error {
		if revision != driver.Absent {
			if exists, stat, err := s.conn.Exists(d.path); err == nil && exists && revisionOf(stat) == revision {
				return driver.ErrUnchanged
			}
		}
		data, stat, err := s.conn.Get(d.path)
		if err == nil {
			doc = driver.Document{Data: data, Revision: revisionOf(stat)}
		}
		return err
	})
	if errors.Is(err, zk.ErrNoNode) {
		return driver.Document{}, fmt.Errorf("%w: node %q", driver.ErrNotFound, d.path)
	} else if err != nil {
		return driver.Document{}, err
	}
	return doc, nil
}

func revisionOf(stat *zk.Stat) string { return strconv.FormatInt(stat.Mzxid, 10) }

// Watch sets a new watch after each event, since a ZooKeeper watch fires only once.
func (d *node) Watch(ctx context.Context, changed func(driver.Change)) error {
	s, err := d.ensemble.session(ctx)
	if err != nil {
		return err
	}
	for next := feed.Changes(changed); ; {
		var doc driver.Document
		var fired <-chan zk.Event
		err := s.call(ctx, func() (err error) {
			doc, fired, err = d.readAndWatch(s.conn)
			return err
		})
		if err != nil {
			return err
		}
		next(doc)
		select {
		case <-fired:
		case <-s.ended.Done():
			return context.Cause(s.ended)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// readAndWatch returns the zero Document for an absent node, on which GetW sets no watch.
func (d *node) readAndWatch(conn *zk.Conn) (driver.Document, <-chan zk.Event, error) {
	for {
		data, stat, fired, err := conn.GetW(d.path)
		if err == nil {
			return driver.Document{Data: data, Revision: revisionOf(stat)}, fired, nil
		} else if !errors.Is(err, zk.ErrNoNode) {
			return driver.Document{}, nil, err
		}
		if created, _, fired, err := conn.ExistsW(d.path); !created || err != nil {
			return driver.Document{}, fired, err
		}
	}
}

// Write creates the node, and any missing nodes above it, if ifRevision is Absent.
func (d *node) Write(ctx context.Context, data []byte, ifRevision string) (string, error) {
	if len(data) > maxSize {
		return "", fmt.Errorf("%w: %d bytes, and a node holds %d", driver.ErrTooLarge, len(data), maxSize)
	}
	var revision string // the server does not tell that of a new node
	err := d.change(ctx, ifRevision, func(conn *zk.Conn, version int32) error {
		if ifRevision == driver.Absent {
			return d.create(conn, d.path, data)
		}
		stat, err := conn.Set(d.path, data, version)
		if err == nil {
			revision = revisionOf(stat)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return revision, nil
}

func (d *node) Delete(ctx context.Context, ifRevision string) error {
	return d.change(ctx, ifRevision, func(conn *zk.Conn, version int32) error { return conn.Delete(d.path, version) })
}

// change checks the revision, and calls write with the node's version, which is all
// that the server can compare. So a write still passes if, within that one round
// trip, the node is deleted, created again and brought to the same version.
func (d *node) change(ctx context.Context, ifRevision string, write func(conn *zk.Conn, version int32) error) error {
	s, err := d.ensemble.session(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	err = s.call(ctx, func() error {
		exists, stat, err := s.conn.Exists(d.path)
		if err != nil {
			return err
		}
		if exists != (ifRevision != driver.Absent) || exists && revisionOf(stat) != ifRevision {
			return driver.ErrConflict
		}
		if err := ctx.Err(); err != nil {
			return err // the caller has gone
		}
		return write(s.conn, stat.Version)
	})
	switch {
	case errors.Is(err, zk.ErrBadVersion), errors.Is(err, zk.ErrNodeExists), errors.Is(err, zk.ErrNoNode):
		return driver.ErrConflict
	case errors.Is(err, zk.ErrNotEmpty), errors.Is(err, zk.ErrNoChildrenForEphemerals), errors.Is(err, zk.ErrInvalidPath):
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return err
}

// create makes a node, after any that are missing above it.
func (d *node) create(conn *zk.Conn, nodePath string, data []byte) error {
	parent := path.Dir(nodePath)
	parentACL, _, err := conn.GetACL(parent)
	if errors.Is(err, zk.ErrNoNode) {
		if err = d.create(conn, parent, []byte{}); err == nil || errors.Is(err, zk.ErrNodeExists) {
			parentACL, _, err = conn.GetACL(parent)
		}
	}
	if err != nil && !errors.Is(err, zk.ErrNoAuth) { // a user may be allowed to create and not to look
		return err
	}
	_, err = conn.Create(nodePath, data, zk.FlagPersistent, d.childACL(parentACL))
	return err
}

// childACL returns the ACL of a new node; ZooKeeper has no inheritance. A user who
// logged in is the only one who may change the node. Others may read it, and create
// nodes under it, if everyone may do so on the parent.
func (d *node) childACL(parent []zk.ACL) []zk.ACL {
	if d.ensemble.credentials == nil {
		return zk.WorldACL(zk.PermAll)
	}
	acl := zk.AuthACL(zk.PermAll)
	for _, entry := range parent {
		if public := entry.Perms & (zk.PermRead | zk.PermCreate); entry.Scheme == "world" && public != 0 {
			acl = append(acl, zk.WorldACL(public)...)
		}
	}
	return acl
}
