package etcd

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/sluice/sluice/datasource/driver"
)

// replayQuiet is the silence after which a watch from an old revision is taken to
// have sent all. The server serves such watches every 100 ms, and does not mark their end.
const replayQuiet = time.Second

// History returns the key's versions back to the last compaction. They have no
// author or time, which etcd does not keep.
func (d *Driver) History() driver.VersionReader { return &versionReader{driver: d} }

// A versionReader reads the key as it was just before each version that it has returned.
type versionReader struct {
	driver *Driver
	before int64 // the revision of the change last returned; 0 before the first
}

func (r *versionReader) Next(ctx context.Context) (version driver.Version, err error) {
	err = r.driver.call(ctx, func(client *clientv3.Client) error {
		// Revision 0 asks for the present.
		reply, err := client.Get(clientv3.WithRequireLeader(ctx), r.driver.key, clientv3.WithRev(max(r.before-1, 0)))
		if err != nil {
			return err
		}
		if len(reply.Kvs) > 0 {
			version.Document, r.before = documentOf(reply.Kvs[0]), reply.Kvs[0].ModRevision
			return nil
		}
		deleted, err := r.lastDeletion(ctx, client, 1)
		if err != nil {
			return err
		}
		if deleted == 0 {
			return io.EOF
		}
		r.before = deleted
		return nil
	})
	if isAny(err, rpctypes.ErrCompacted) {
		err = io.EOF
	}
	return version, err
}

// lastDeletion returns the revision of the last deletion before the change last
// returned, or 0 if there is none. Only a watch shows deletions, so it replays
// the key's changes from the given revision.
func (r *versionReader) lastDeletion(ctx context.Context, client *clientv3.Client, from int64) (deleted int64, err error) {
	replay, stop := context.WithCancel(ctx)
	defer stop()
	stream, err := openWatch(replay, client, &pb.WatchCreateRequest{Key: []byte(r.driver.key), StartRevision: from, Fragment: true})
	if err != nil {
		return 0, err
	}
	// The replay ends at the change last returned or, if there is none, in silence.
	end, quiet := r.before, time.AfterFunc(math.MaxInt64, stop)
	defer quiet.Stop()
	for {
		reply, err := stream.Recv()
		switch {
		case err != nil && replay.Err() != nil:
			return deleted, ctx.Err()
		case err != nil:
			return 0, err
		case reply.CompactRevision > from:
			return r.lastDeletion(ctx, client, reply.CompactRevision)
		case reply.Canceled:
			return 0, errors.New("the server ended the watch: " + reply.CancelReason)
		case end == 0:
			quiet.Reset(replayQuiet)
		}
		for _, event := range reply.Events {
			if end != 0 && event.Kv.ModRevision >= end {
				return deleted, nil
			}
			if event.Type == mvccpb.DELETE {
				deleted = event.Kv.ModRevision
			}
		}
	}
}
