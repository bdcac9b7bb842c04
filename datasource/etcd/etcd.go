// Package etcd is the driver for rules kept under one etcd key. Importing it
// lets datasource.Open take
//
//	etcd://user:password@host:2379,host:2379/KEY?namespace=PREFIX
//
// The key is all after the first slash, so etcd://host//a/b is /a/b. TLS is set
// by the parameters tls, tls-ca, tls-cert, tls-key and tls-server-name. What the
// URL leaves out comes from etcdctl's variables: ETCDCTL_ENDPOINTS, ETCDCTL_USER,
// ETCDCTL_PASSWORD, ETCDCTL_CACERT, ETCDCTL_CERT and ETCDCTL_KEY.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/internal/history"
	"github.com/sluice/sluice/internal/pause"
)

// A call that one member can't serve is tried on the others this often, and for this long.
const (
	otherMemberPause = 20 * time.Millisecond
	otherMemberWait  = 2 * time.Second
)

// A Driver reads, watches and writes one key. A revision is the key's ModRevision.
type Driver struct {
	name    string
	hosts   []string
	key     string
	link    link
	history *history.Tracker // shared by the drivers on one connection
}

// A link provides the client.
type link interface {
	client() (*clientv3.Client, error)
	// failed is told of a client that got no answer.
	failed(*clientv3.Client)
	close() error
}

// New returns a driver that uses the program's client, and never closes it. Give
// the whole key: the watch does not pass through a wrapper such as namespace.NewWatcher.
func New(client *clientv3.Client, key string) *Driver {
	hosts, _ := splitEndpoints(client.Endpoints())
	return newDriver(driver.Address{Scheme: "etcd", Hosts: hosts, Key: key}, new(history.Tracker), borrowed{client})
}

type borrowed struct{ shared *clientv3.Client }

func (b borrowed) client() (*clientv3.Client, error) { return b.shared, nil }
func (borrowed) failed(*clientv3.Client)             {}
func (borrowed) close() error                        { return nil }

// lent is a link that belongs to another driver, so closing it does nothing.
type lent struct{ link }

func (lent) close() error { return nil }

// Name returns the key's URL.
func (d *Driver) Name() string { return d.name }

// Close closes the client, unless the program supplied it.
func (d *Driver) Close() error { return d.link.close() }

// Read makes a linearizable read of the key.
func (d *Driver) Read(ctx context.Context) (driver.Document, error) { return d.read(ctx) }

func (d *Driver) read(ctx context.Context, options ...clientv3.OpOption) (doc driver.Document, err error) {
	err = d.call(ctx, func(client *clientv3.Client) error {
		observe := d.history.Begin()
		reply, err := client.Get(clientv3.WithRequireLeader(ctx), d.key, options...)
		if err != nil {
			return err
		}
		observe(uint64(reply.Header.Revision))
		if len(reply.Kvs) == 0 {
			return fmt.Errorf("%w: key %q", driver.ErrNotFound, d.key)
		}
		doc = documentOf(reply.Kvs[0])
		return nil
	})
	return doc, err
}

// ReadIfChanged fetches the value only if the key has left the given revision.
func (d *Driver) ReadIfChanged(ctx context.Context, revision string) (driver.Document, error) {
	doc, err := d.read(ctx, clientv3.WithKeysOnly())
	switch {
	case err != nil:
		return driver.Document{}, err
	case doc.Revision == revision:
		return driver.Document{}, driver.ErrUnchanged
	}
	return d.read(ctx)
}

// Write puts the key in a transaction that compares its revision. The key keeps its lease.
func (d *Driver) Write(ctx context.Context, data []byte, ifRevision string) (string, error) {
	var options []clientv3.OpOption
	if ifRevision != driver.Absent { // etcd refuses the option for a new key
		options = append(options, clientv3.WithIgnoreLease())
	}
	return d.commit(ctx, ifRevision, clientv3.OpPut(d.key, string(data), options...))
}

// Delete deletes the key in a transaction that compares its revision.
func (d *Driver) Delete(ctx context.Context, ifRevision string) error {
	_, err := d.commit(ctx, ifRevision, clientv3.OpDelete(d.key))
	return err
}

func (d *Driver) commit(ctx context.Context, ifRevision string, op clientv3.Op) (revision string, err error) {
	var expected int64 // 0 is the revision of an absent key
	if ifRevision != driver.Absent {
		if expected, err = strconv.ParseInt(ifRevision, 10, 64); err != nil || expected <= 0 {
			return "", driver.ErrConflict
		}
	}
	err = d.call(ctx, func(client *clientv3.Client) error {
		unchanged := clientv3.Compare(clientv3.ModRevision(d.key), "=", expected)
		reply, err := client.Txn(clientv3.WithRequireLeader(ctx)).If(unchanged).Then(op).Commit()
		if err != nil {
			return err
		}
		if !reply.Succeeded {
			return driver.ErrConflict
		}
		revision = strconv.FormatInt(reply.Header.Revision, 10)
		return nil
	})
	return revision, err
}

// Watch follows the key from the present revision, so compaction cannot refuse it.
// It opens a stream of its own, because the client's Watcher reconnects without
// saying so and goes on using an expired token.
func (d *Driver) Watch(ctx context.Context, changed func(driver.Change)) error {
	return d.history.Watch(ctx, func(ctx context.Context) error {
		client, err := d.link.client()
		if err != nil {
			return err
		}
		var stream pb.Watch_WatchClient
		var reply *pb.WatchResponse
		err = d.onUsableMember(ctx, func() (err error) {
			if stream, err = openWatch(ctx, client, &pb.WatchCreateRequest{Key: []byte(d.key), PrevKv: true}); err == nil {
				reply, err = stream.Recv()
			}
			return err
		})
		for ; err == nil; reply, err = stream.Recv() {
			if reply.Canceled {
				return fmt.Errorf("the server ended the watch: %q", reply.CancelReason)
			}
			changed(lastChange(reply.Events))
		}
		return err
	})
}

func openWatch(ctx context.Context, client *clientv3.Client, create *pb.WatchCreateRequest) (pb.Watch_WatchClient, error) {
	stream, err := pb.NewWatchClient(client.ActiveConnection()).
		Watch(clientv3.WithRequireLeader(ctx), grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return nil, err
	}
	// If the stream has been refused already, Send gives io.EOF and Recv the reason.
	if err := stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return stream, nil
}

func lastChange(events []*mvccpb.Event) driver.Change {
	if len(events) == 0 {
		return driver.Change{}
	}
	last := events[len(events)-1]
	if last.Type != mvccpb.PUT || last.PrevKv == nil {
		return driver.Change{}
	}
	return driver.Change{Document: documentOf(last.Kv), Replaced: documentOf(last.PrevKv).Revision}
}

func documentOf(kv *mvccpb.KeyValue) driver.Document {
	return driver.Document{Data: kv.Value, Revision: strconv.FormatInt(kv.ModRevision, 10)}
}

// call runs do with the client, and puts its error in the driver's terms.
func (d *Driver) call(ctx context.Context, do func(*clientv3.Client) error) error {
	client, err := d.link.client()
	if err != nil {
		return err
	}
	err = d.onUsableMember(ctx, func() error { return do(client) })
	switch {
	case isAny(err, rpctypes.ErrAuthFailed, rpctypes.ErrPermissionDenied) || needsLogin(err):
		return fmt.Errorf("%w: %w", driver.ErrDenied, err)
	case isAny(err, rpctypes.ErrNoSpace, rpctypes.ErrTooManyRequests):
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), status.Code(err) == codes.ResourceExhausted:
		return fmt.Errorf("%w: etcd takes 1.5 MiB by default: %w", driver.ErrTooLarge, err)
	case errors.Is(err, context.DeadlineExceeded), status.Code(err) == codes.Unavailable:
		d.history.Break(err)
		d.link.failed(client)
		if cause, fromGRPC := status.FromError(err); fromGRPC {
			return errors.New(cause.Message()) // without the "rpc error: code = ..." before it
		}
	}
	return err
}

// onUsableMember repeats a call that reached a learner, or a member cut off from
// its leader. Both refuse a call before they act on it. The client takes the
// connected members in turn, and the others may need a moment to connect.
func (d *Driver) onUsableMember(ctx context.Context, call func() error) error {
	for until := time.Now().Add(otherMemberWait); ; {
		err := call()
		// The name of the learner's error differs between versions of the client.
		unusable := err != nil && (isAny(err, rpctypes.ErrNoLeader) || strings.Contains(err.Error(), "not supported for learner"))
		if !unusable || len(d.hosts) < 2 || time.Now().After(until) || !pause.For(ctx, otherMemberPause) {
			return err
		}
	}
}

// needsLogin reports whether err is cured by a new token.
func needsLogin(err error) bool {
	return isAny(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(rpctypes.Error(err), target) {
			return true
		}
	}
	return false
}
