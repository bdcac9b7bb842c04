package datasourcetest

import (
	"bytes"
	"errors"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/driver"
)

// Documents that were opened together stay apart, and each outlives the others.
func sharedConnection(t, other fixture) {
	if t.key.URL == "" {
		t.Skip("the key has no URL")
	}
	t.seed(Limit(1))
	other.seed(Limit(10))
	sources, err := datasource.OpenAll(t.Context(), t.key.URL, other.key.URL, other.key.URL)
	t.must(err)
	poll := time.Hour // only the watch can bring the changes
	if t.key.Polled {
		poll = 100 * time.Millisecond
	}
	followers := make([]*Follower, len(sources))
	for i, src := range sources {
		followers[i], err = Follow(t.T, src, datasource.WithPollInterval(poll), datasource.Optional())
		t.must(err)
	}
	lender, borrower, twin := followers[0], followers[1], followers[2]
	lender.AwaitLimit(1)
	borrower.AwaitLimit(10)
	twin.AwaitLimit(10)

	t.must(twin.Close())
	t.must(t.key.Put(Limit(2)))
	lender.AwaitLimit(2)
	t.must(lender.Close())
	t.must(other.key.Put(Limit(20)))
	borrower.AwaitLimit(20)
	lender.WantLimits(1, 2)
	borrower.WantLimits(10, 20)
}

func conditionalRead(t fixture) {
	if t.key.URL == "" {
		t.Skip("the key has no URL")
	}
	addr, err := driver.ParseAddress(t.key.URL)
	t.must(err)
	d, err := driver.Open(t.Context(), addr)
	t.must(err)
	defer func() { t.must(d.Close()) }()
	reader, ok := d.(driver.ConditionalReader)
	if !ok {
		t.Skip("the driver has no conditional read")
	}
	t.seed(Limit(1))
	first, err := reader.Read(t.Context())
	t.must(err)
	if _, err := reader.ReadIfChanged(t.Context(), first.Revision); !errors.Is(err, driver.ErrUnchanged) {
		t.Fatalf("ReadIfChanged of the current revision: %v, want ErrUnchanged", err)
	}

	second := t.seed(Limit(2))
	for range 2 { // the answer depends on the revision given, not on what was last read
		doc, err := reader.ReadIfChanged(t.Context(), first.Revision)
		if err != nil || doc.Revision != second.Revision || !bytes.Equal(doc.Data, second.Data) {
			t.Fatalf("ReadIfChanged of an old revision = %q at %q, %v; want %q at %q", doc.Data, doc.Revision, err, second.Data, second.Revision)
		}
	}

	t.must(t.key.Delete())
	t.awaitStored(nil)
	if _, err := reader.ReadIfChanged(t.Context(), second.Revision); !errors.Is(err, driver.ErrNotFound) {
		t.Fatalf("ReadIfChanged of a deleted document: %v, want ErrNotFound", err)
	}
}
