package model

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

func TestAFloodOfKeysRefillsNoSpentLimit(t *testing.T) {
	var m Redis
	now, forgotten := time.Hour, 0
	take := func(key string, n int64) int64 {
		reply := m.Exchange(now, ledger.Request{Key: key, Window: ledger.Window{Width: time.Minute, Buckets: 1, Limit: 10, Quota: true}, Need: n, Least: n})
		forgotten += m.Trim(now, 100)
		return reply.Granted
	}
	take("spent", 10)
	for i := range 1000 {
		take(strconv.Itoa(i), 1)
	}
	assert.LessOrEqual(t, len(m.counters), 100)
	assert.Equal(t, 1001, forgotten+len(m.counters))
	assert.Zero(t, take("spent", 1))

	now, forgotten = now+time.Minute, 0
	for i := range 70 {
		take("later"+strconv.Itoa(i), 1)
	}
	assert.Zero(t, forgotten, "counters of a past window go first")
}
