package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster/internal/lease"
	"github.com/sluice/sluice/cluster/internal/ledger"
)

// A process can be paused between reading a reply and handing it to the account.
func TestCallMadeAfterAReplyDoesNotSpendAnEndedBucket(t *testing.T) {
	const repliedAt = 1090 * time.Millisecond
	var a account
	a.lease.Window = ledger.Window{Width: 100 * time.Millisecond, Buckets: 10, Limit: 1000}
	a.lease.Start(repliedAt)
	call := a.lease.Request(repliedAt, lease.TopUp, 0, 0)
	a.lease.Apply(repliedAt, &call, &ledger.Reply{Now: repliedAt, Leased: [ledger.Span]int64{5}})

	inTime := &claim{n: 1, madeAt: repliedAt + time.Millisecond, answered: make(chan struct{})}
	inNextBucket := &claim{n: 1, madeAt: repliedAt + 20*time.Millisecond, answered: make(chan struct{})}
	a.serveLocked(repliedAt, []*claim{inTime, inNextBucket})

	require.True(t, inTime.grant.OK)
	require.Equal(t, waiting, inNextBucket.state)
}
