package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/redis/go-redis/v9"
)

const (
	stateFormat = 1
	// maxSavedRecords keeps the file to a few megabytes.
	maxSavedRecords = 1 << 14
	// maxStateFiles is how many instances of one fleet can keep their state in one directory.
	maxStateFiles = 256
	// saveInterval is how often changed counts are saved while Redis has them too.
	// In an outage they are saved as often as the watcher runs.
	saveInterval = 30 * time.Second
	// sizeMemory is how long the fleet must have been smaller before that is saved, so
	// that the last instance of a shutdown does not remember a fleet of one.
	sizeMemory = 5 * time.Minute
)

// savedState is what an instance needs if it restarts while Redis is unreachable.
// It holds keys and counts, never a value.
type savedState struct {
	Format    int           `json:"format"`
	FleetSize int64         `json:"fleetSize,omitempty"`
	Records   []savedRecord `json:"records,omitempty"`
}

// A stateFile is one instance's file. Instances that share a directory each lock the
// first file that is free, so a restarted one takes over what a stopped one left,
// and no two report the same tokens.
type stateFile struct {
	path   string
	lock   *flock.Flock
	logger *slog.Logger

	fleetSize   int64
	fleetSeenAt time.Duration // when the fleet was last that large
	savedSize   int64
	savedAt     time.Duration
	took        time.Duration // the last save
	unreported  bool          // the file has tokens to report
	failing     bool
}

// addressOf tells one Redis from another.
func addressOf(client redis.UniversalClient) string {
	switch client := client.(type) {
	case *redis.Client:
		return fmt.Sprint(client.Options().Addr, "/", client.Options().DB)
	case *redis.ClusterClient:
		return fmt.Sprint(slices.Sorted(slices.Values(client.Options().Addrs)))
	default:
		return ""
	}
}

// openState returns a nil file, and says why, if no state can be kept.
func openState(dir, address, namespace string, logger *slog.Logger) (*stateFile, savedState) {
	f, first, err := lockStateFile(dir, address, namespace)
	if err != nil {
		logger.Warn("cannot keep the fleet's size and counts for a restart during an outage", "error", err)
		return nil, savedState{}
	}
	f.logger = logger
	saved, err := readState(f.path)
	if err != nil {
		logger.Warn("the saved state of the cluster is unreadable", "file", f.path, "error", err)
	}
	f.savedSize = saved.FleetSize
	if saved.FleetSize == 0 {
		other, _ := readState(first) // its owner warns of it
		saved.FleetSize = other.FleetSize
	}
	f.fleetSize = saved.FleetSize
	f.unreported = hasUnreported(saved.Records)
	return f, saved
}

// lockStateFile also returns the path of the directory's first file for the fleet.
func lockStateFile(dir, address, namespace string) (f *stateFile, first string, err error) {
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, "", err
		}
		dir = filepath.Join(cache, "sluice", "cluster")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", err
	}
	sum := sha256.Sum256([]byte(address + "\x00" + namespace))
	path := func(i int) string { return filepath.Join(dir, fmt.Sprintf("%x-%d.json", sum[:12], i)) }
	for i := range maxStateFiles {
		lock := flock.New(path(i) + ".lock")
		if locked, err := lock.TryLock(); err != nil {
			return nil, "", err
		} else if locked {
			return &stateFile{path: path(i), lock: lock}, path(0), nil
		}
	}
	return nil, "", fmt.Errorf("%d other instances use %s", maxStateFiles, dir)
}

func readState(path string) (savedState, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return savedState{}, nil
	}
	var saved savedState
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err == nil && (saved.Format != stateFormat || saved.FleetSize < 0) {
		err = fmt.Errorf("it is not of format %d", stateFormat)
	}
	if err != nil {
		return savedState{}, err
	}
	return saved, nil
}

func hasUnreported(records []savedRecord) bool {
	return slices.ContainsFunc(records, func(r savedRecord) bool { return len(r.Unreported) > 0 })
}

// saveIfDue saves the state if it has changed enough, for a twentieth of the time at most.
func (c *Cluster) saveIfDue() {
	f, now := c.state, c.now()
	if f == nil {
		return
	}
	c.noteFleetSize()
	interval := saveInterval
	if f.unreported || !c.Health().Connected {
		interval = 0
	}
	if since := now - f.savedAt; since >= 20*f.took && (f.fleetSize != f.savedSize || since >= interval && c.records.changed.Load()) {
		c.save()
	}
}

func (c *Cluster) noteFleetSize() {
	f, size, now := c.state, c.fleet.shares(), c.now()
	if f != nil && !c.fleet.assumed.Load() && (size >= f.fleetSize || now-f.fleetSeenAt > sizeMemory) {
		f.fleetSize, f.fleetSeenAt = size, now
	}
}

func (c *Cluster) save() {
	f, began := c.state, c.now()
	if f == nil {
		return
	}
	c.records.changed.Store(false)
	now, _ := c.fleet.route.link.Load().redisTime(began)
	saved := savedState{Format: stateFormat, FleetSize: f.fleetSize, Records: c.records.snapshot(maxSavedRecords, now+2*time.Second)}
	err := f.write(saved)
	if err != nil && !f.failing {
		f.logger.Warn("cannot keep the fleet's size and counts for a restart during an outage", "error", err)
	}
	f.failing, f.savedSize, f.unreported = err != nil, f.fleetSize, hasUnreported(saved.Records)
	f.savedAt, f.took = c.now(), c.now()-began
}

// write replaces the file in one step, so that a crash leaves the old or the new.
func (f *stateFile) write(saved savedState) error {
	data, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(f.path+".new", f.path)
}

func (f *stateFile) close() {
	if f != nil {
		_ = f.lock.Close() // the lock ends with the process in any case
	}
}
