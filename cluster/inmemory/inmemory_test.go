package inmemory_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/cluster/inmemory"
	"github.com/sluice/sluice/core"
)

func TestLimitsCountAsOnRedis(t *testing.T) {
	now := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	c := inmemory.New(func() time.Time { return now })
	share := func(rule core.Rule) core.Budget { limit, _ := core.SharedLimitOf(rule); return c.Share(limit) }
	a, b := core.ValueOf("a"), core.ValueOf("b")
	take := func(budget core.Budget, n int64, values ...core.Value) core.Grant {
		return budget.Take(t.Context(), n, values)
	}

	hot := share(core.ParamFlowRule{Count: 10, Burst: 5, Duration: time.Minute, Cluster: core.ClusterConfig{FlowID: 1}})
	grant := take(hot, 15, a)
	assert.True(t, grant.OK)
	assert.Equal(t, core.Grant{Limit: 15, Reset: time.Minute}, take(hot, 1, b, a))
	assert.Equal(t, int64(14), take(hot, 1, b, b).Remaining, "the refused call spent nothing")
	hot.Refund(3, []core.Value{a}, grant)
	hot.Charge(2, []core.Value{a})
	assert.Equal(t, int64(1), take(hot, 2, a).Remaining)
	now = now.Add(time.Minute)
	assert.Equal(t, int64(11), take(hot, 15, a).Remaining, "only the count comes back")

	exports := share(core.FlowRule{Grade: core.InFlight, Count: 1, Cluster: core.ClusterConfig{FlowID: 1}})
	grant = take(exports, 1)
	assert.False(t, take(exports, 1).OK)
	exports.Refund(1, nil, grant)
	assert.True(t, take(exports, 1).OK)
}
