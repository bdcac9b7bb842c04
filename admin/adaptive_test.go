package admin_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
)

func TestAdaptiveLimitsAreReported(t *testing.T) {
	p := admintest.Start(t)
	p.FillAdaptiveLimit("db", 3)
	p.Load(core.Rules{System: []core.SystemRule{{Adaptive: true, Mode: core.Shadow}}})
	p.Call(1, "/page", nil, core.Inbound())
	h := admin.New(p.Engine)

	limits := make(map[string]admin.AdaptiveLimit)
	for _, l := range statusOf(t, h).Adaptive {
		limits[l.Resource] = l
	}
	require.Len(t, limits, 2)
	assert.True(t, limits[""].Estimate)
	assert.Equal(t, admin.ByPriority{Bulk: 3}, limits["db"].Refused)
	assert.Equal(t, []int64{1, 1}, []int64{limits["db"].Limit, limits["db"].InFlight})

	for _, served := range []http.Handler{h, throughRegistry(h)} {
		assert.Subset(t, strings.Split(get(t, served, "/metrics"), "\n"), []string{
			`sluice_adaptive_limit{mode="enforce",resource="db"} 1`,
			`sluice_adaptive_limiting{mode="shadow",resource="(inbound)"} 0`,
			`sluice_adaptive_blocked_total{priority="bulk",resource="db"} 3`,
			`sluice_adaptive_blocked_total{priority="critical",resource="db"} 0`,
		})
	}
}
