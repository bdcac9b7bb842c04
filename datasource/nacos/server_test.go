package nacos_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
	"github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/testserver"
)

// The driver suite and the outages are in integration/stores.
func TestOpenServer(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	t.Parallel()
	server := testserver.Nacos(t)
	run(t, server, map[string]func(config){
		"ReadsBeyondTheThrottleAreFresh":    readsBeyondTheThrottleAreFresh,
		"FirstChangeComesAtOnce":            firstChangeComesAtOnce,
		"ChangeDuringSlowListenArrives":     changeDuringSlowListenArrives,
		"NamespacesAndGroupsAreApart":       namespacesAndGroupsAreApart,
		"PublicNamespaceIsNotified":         publicNamespaceIsNotified,
		"WriteToDeletedConfigConflicts":     writeToDeletedConfigConflicts,
		"ResentWriteIsNoConflict":           resentWriteIsNoConflict,
		"SizeAndEncodingLimits":             sizeAndEncodingLimits,
		"ContextEndsCallToFrozenServer":     contextEndsCallToFrozenServer,
		"ReconnectionEndsWatch":             reconnectionEndsWatch,
		"MovesToAnotherEndpoint":            movesToAnotherEndpoint,
		"GRPCPortCanBeGiven":                grpcPortCanBeGiven,
		"BorrowedClientIsSharedAndLeftOpen": borrowedClientIsSharedAndLeftOpen,
		"BorrowedSnapshotHidesNoOutage":     borrowedSnapshotHidesNoOutage,
		"TaggedReleaseIsNotSeen":            taggedReleaseIsNotSeen,
	})
	// A write is not retried as a read is, so these do not compete with the above.
	run(t, server, map[string]func(config){
		"WritesKeepMetadata":              writesKeepMetadata,
		"UnreadableDescriptionNeedsForce": unreadableDescriptionNeedsForce,
		"HistoryHasAuthorsAndDeletions":   historyHasAuthorsAndDeletions,
		"HistorySpansPages":               historySpansPages,
		"OneRacingWriterWins":             oneRacingWriterWins,
		"UnknownNamespaceIsRefused":       unknownNamespaceIsRefused,
		"BetaReleaseIsNamed":              betaReleaseIsNamed,
		"EncryptedDataIDIsRefused":        encryptedDataIDIsRefused,
		"SilentHostsAreSkipped":           silentHostsAreSkipped,
		"KindsShareOneConnection":         kindsShareOneConnection,
	})
}

var watchOnly = datasource.WithPollInterval(time.Hour)

func readsBeyondTheThrottleAreFresh(c config) {
	src, revision := c.direct(), datasource.Absent
	for n := range 12 {
		var err error
		revision, err = src.Write(c.Context(), limit(n), revision)
		c.must(err)
		for doc := (datasource.Document{}); doc.Revision != revision; {
			if doc, err = src.Read(c.Context()); !errors.Is(err, datasource.ErrNotFound) {
				c.must(err)
			}
		}
	}
}

// Left alone, the SDK tells the server of a new listener up to five seconds late.
func firstChangeComesAtOnce(c config) {
	c.eventually("a change to come within two seconds", func() error {
		c := newConfig(c.T, c.Server)
		d := c.driver(c.Server.Addr)
		if _, err := d.Read(c.Context()); !errors.Is(err, driver.ErrNotFound) {
			return err
		}
		changes, _ := c.watch(d)
		c.must(c.Put(limit(1)))
		select {
		case <-changes:
			return nil
		case <-time.After(2 * time.Second):
			return errors.New("none came")
		}
	})
}

// The SDK forgets a push that overtakes the reply to its listen request.
func changeDuringSlowListenArrives(c config) {
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	link.Delay(100 * time.Millisecond)
	c.seed(limit(0))
	f := c.follow(c.open(c.url(link.Addr)), watchOnly)
	for n := 1; n < 8; n += 2 {
		c.must(c.Put(limit(n)))
		time.Sleep(time.Duration(n) * 50 * time.Millisecond) // sweeps the SDK's round
		c.must(c.Put(limit(n + 1)))
		f.AwaitLimit(n + 1)
	}
}

func namespacesAndGroupsAreApart(c config) {
	otherNamespace, otherGroup := c, c
	otherNamespace.Namespace, otherGroup.Group = "staging", "SENTINEL_GROUP"
	c.seed(limit(1))
	err := c.readError(otherNamespace.direct())
	if !errors.Is(err, datasource.ErrNotFound) {
		c.Fatalf("Read in another namespace: %v", err)
	}
	wantError(c.T, err, c.DataID, "group=DEFAULT_GROUP", "namespace=staging")

	first, second, third := c.follow(c.direct()), c.follow(otherNamespace.direct(), watchOnly), c.follow(otherGroup.direct(), watchOnly)
	c.must(otherNamespace.Put(limit(2)))
	c.must(otherGroup.Put(limit(3)))
	second.AwaitLimit(2)
	third.AwaitLimit(3)
	first.WantLimits(1)
}

// A bare watch can lose a change or its connection, so it gets several tries.
func publicNamespaceIsNotified(c config) {
	c.eventually("two changes in a row", func() error {
		c := newConfig(c.T, c.Server)
		named := c
		named.Namespace = "public"
		changes, _ := c.watch(named.driver(c.Server.Addr))
		for n := range 2 { // the first may come with the listener's registration
			c.must(c.Put(limit(n)))
			select {
			case <-changes:
			case <-time.After(10 * time.Second):
				return errors.New("one did not come")
			}
		}
		return nil
	})
}

// Nacos itself would take any MD5 as a match, and bring the config back.
func writeToDeletedConfigConflicts(c config) {
	doc, src := c.seed(limit(1)), c.direct()
	c.must(src.Delete(c.Context(), doc.Revision))
	if _, err := src.Write(c.Context(), limit(2), doc.Revision); !errors.Is(err, datasource.ErrConflict) {
		c.Errorf("Write over a deleted config: %v, want ErrConflict", err)
	}
	if _, err := src.Write(c.Context(), limit(3), " "); !errors.Is(err, datasource.ErrConflict) {
		c.Errorf("Write with a blank revision: %v, want ErrConflict", err)
	}
}

func resentWriteIsNoConflict(c config) {
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	// Only the gRPC port loses its replies.
	old, src, witness := c.seed(limit(1)), c.open(c.url(c.Server.Addr)+c.grpcPortOf(link.Addr)), c.direct()
	c.awaitStored(src, limit(1))

	link.DropReplies()
	written := make(chan error)
	go func() {
		_, err := src.Write(c.Context(), limit(2), old.Revision, datasource.DiscardMetadata()) // so a slow admin API does not stop it
		written <- err
	}()
	c.awaitStored(witness, limit(2))
	link.Heal()
	c.must(<-written)
}

func sizeAndEncodingLimits(c config) {
	src := c.direct()
	padded := func(pad string, n int) []byte { return append([]byte("[]"), bytes.Repeat([]byte(pad), n)...) }
	for name, data := range map[string][]byte{"plain": padded(" ", 10<<20), "escaped": padded("\n", 6<<20)} {
		if _, err := src.Write(c.Context(), data, datasource.Absent); !errors.Is(err, datasource.ErrTooLarge) {
			c.Errorf("Write of a large %s document: %v, want ErrTooLarge", name, err)
		}
	}
	_, err := src.Write(c.Context(), []byte("\xff\xfe[\x00]\x00"), datasource.Absent)
	wantError(c.T, err, "UTF-8")
	_, err = src.Write(c.Context(), []byte(" \n"), datasource.Absent)
	wantError(c.T, err, "write []")

	data := append([]byte("\ufeff// 🚦 <&>\r\n"), padded(" ", 1<<20)...)
	revision, err := src.Write(c.Context(), data, datasource.Absent)
	c.must(err)
	c.awaitStored(src, data)
	_, err = src.Write(c.Context(), limit(1), revision) // the server computes the same MD5
	c.must(err)
}

func contextEndsCallToFrozenServer(c config) {
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	c.seed(limit(1))
	connected := c.open(c.url(link.Addr))
	c.awaitStored(connected, limit(1))
	link.Freeze()
	defer link.Heal()
	for _, src := range []*datasource.Source{connected, c.open(c.url(link.Addr))} {
		ctx, cancel := context.WithTimeout(c.Context(), 50*time.Millisecond)
		_, err := src.Read(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			c.Errorf("Read: %v, want the context's error", err)
		}
	}
}

// However brief the break, the server behind it may be a new and empty one.
func reconnectionEndsWatch(c config) {
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	d := c.driver(link.Addr)
	c.eventually("a connection", func() error {
		if _, err := d.Read(c.Context()); !errors.Is(err, driver.ErrNotFound) {
			return err
		}
		return nil
	})
	_, ended := c.watch(d)
	link.Cut()
	link.Heal()
	c.receive(ended)
}

func movesToAnotherEndpoint(c config) {
	first, second := testserver.NewNacosProxy(c.T, c.Server.Addr), testserver.NewNacosProxy(c.T, c.Server.Addr)
	c.seed(limit(1))
	second.Cut()
	f := c.follow(c.open(c.url(first.Addr+","+second.Addr)), datasource.Optional())
	f.AwaitLimit(1)
	second.Heal()
	first.Cut()
	c.must(c.Put(limit(2)))
	f.AwaitLimit(2)
	f.WantLimits(1, 2)
}

func grpcPortCanBeGiven(c config) {
	c.seed(limit(1))
	c.awaitStored(c.withoutMainPort(), limit(1))
}

func borrowedClientIsSharedAndLeftOpen(c config) {
	c.Namespace = "borrowed"
	client := programsClient(c.T, c.Server.Addr, c.Namespace)
	borrow := func() *datasource.Source {
		d, err := nacos.New(client, c.DataID, "")
		c.must(err)
		return datasource.New(d)
	}
	if got, want := borrow().Name(), c.direct().Name(); got != want {
		c.Errorf("Name = %q, want %q", got, want)
	}
	c.seed(limit(1))
	first, second := c.follow(borrow(), watchOnly), c.follow(borrow())
	c.must(c.Put(limit(2)))
	first.AwaitLimit(2)
	second.AwaitLimit(2)
	c.must(second.Close())
	c.must(c.Delete())
	first.AwaitHealth(datasource.Missing)
	first.WantLimits(1, 2, datasourcetest.NoRules)

	c.must(first.Close())
	_, err := client.PublishConfig(vo.ConfigParam{DataId: c.DataID, Content: "[]"})
	c.must(err)
}

func borrowedSnapshotHidesNoOutage(c config) {
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	d, err := nacos.New(programsClient(c.T, link.Addr, ""), c.DataID, "")
	c.must(err)
	c.seed(limit(1))
	f := c.follow(datasource.New(d))
	link.Cut()
	f.AwaitHealth(datasource.Unreachable)
	link.Heal()
	f.AwaitLimit(1)
	f.WantLimits(1)
}

func taggedReleaseIsNotSeen(c config) {
	c.seed(limit(1))
	client := programsClient(c.T, c.Server.Addr, "")
	_, err := client.PublishConfig(vo.ConfigParam{DataId: c.DataID, Content: string(limit(9)), Tag: "canary"})
	c.must(err)
	c.seed(limit(2))
}

func (c config) driver(hosts string) driver.Driver {
	c.Helper()
	addr, err := driver.ParseAddress(c.url(hosts))
	c.must(err)
	d, err := driver.Open(c.Context(), addr)
	c.must(err)
	c.Cleanup(func() { _ = d.Close() })
	return d
}

// watch returns once a watch is in place.
func (c config) watch(d driver.Driver) (changes, ended <-chan struct{}) {
	c.Helper()
	calls, done := make(chan struct{}, 100), make(chan struct{})
	go func() {
		defer close(done)
		err := d.Watch(c.Context(), func(driver.Change) { calls <- struct{}{} })
		if strings.Contains(err.Error(), "hides its reconnections") {
			c.Error(err)
		}
	}()
	c.Cleanup(func() { <-done })
	c.receive(calls)
	return calls, done
}

func (c config) receive(from <-chan struct{}) {
	c.Helper()
	select {
	case <-from:
	case <-time.After(time.Minute):
		c.Fatal("gave up waiting for the watch")
	}
}
