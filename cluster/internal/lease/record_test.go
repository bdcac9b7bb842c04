package lease

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/cluster/internal/ledger"
)

func window(length time.Duration, limit int64) *ledger.Window {
	return &ledger.Window{Width: length / 10, Buckets: 10, Limit: limit}
}

func spendAll(r *Record, w *ledger.Window, now time.Duration, p Portion) (spent int) {
	for {
		if _, ok := r.Allows(w, now, 1, p); !ok {
			return spent
		}
		r.Spend(w, now, 1, p)
		spent++
	}
}

func TestShareHoldsInEveryWindow(t *testing.T) {
	random, w := rand.New(rand.NewPCG(1, 0)), window(time.Second, 100)
	var r Record
	var passed []int64
	for now := time.Hour; now < time.Hour+time.Minute; now += time.Duration(random.IntN(60)) * ms {
		for range spendAll(&r, w, now, Portion{Members: 1, Fleet: 8}) {
			passed = append(passed, w.Bucket(now))
		}
	}
	for i := 12; i < len(passed); i++ {
		require.GreaterOrEqual(t, passed[i]-passed[i-12], w.Buckets)
	}
	assert.Greater(t, len(passed), 12*55)
	assert.LessOrEqual(t, len(r.Unreported), 11, "old charges are dropped")
}

func TestShareIsAPortionOfWhatWasLeft(t *testing.T) {
	const now = 100 * time.Hour
	w, quarter := window(time.Hour, 100), Portion{Members: 1, Fleet: 4}
	for used, want := range map[int64]int{0: 25, 12: 22, 90: 3, 100: 0, 130: 0} {
		r := Record{Known: ledger.Counter{Charges: []ledger.Charge{{At: now - 30*time.Minute, Tokens: used}}}}
		assert.Equal(t, want, spendAll(&r, w, now, quarter), "with %d used", used)
		assert.Zero(t, spendAll(&r, w, now+29*time.Minute, quarter))
		assert.Equal(t, 25-want, spendAll(&r, w, now+30*time.Minute, quarter), "when those have left the window")
	}
}

func TestValueGetsAtLeastOneCall(t *testing.T) {
	w, p := window(time.Second, 5), Portion{Members: 1, Fleet: 50, PerValue: true}
	var r Record
	_, ok := r.Allows(w, time.Hour, 3, p)
	assert.True(t, ok, "even one that weighs more than the share")
	assert.Equal(t, 1, spendAll(&r, w, time.Hour, p))

	spent := Record{Known: ledger.Counter{Charges: []ledger.Charge{{At: time.Hour, Tokens: 5}}}}
	assert.Zero(t, spendAll(&spent, w, time.Hour, p), "but a spent value stays spent")
}

func TestReportIsRepeatedUntilItIsAnswered(t *testing.T) {
	w, half := window(time.Hour, 100), Portion{Members: 1, Fleet: 2}
	var r Record
	require.Equal(t, 50, spendAll(&r, w, time.Hour, half))
	want := []ledger.Entry{{Bucket: 10, Spent: 50}}

	first, second := ledger.Request{Window: *w}, ledger.Request{Window: *w}
	r.Abandon(w, r.Report(&first))
	r.Apply(1, r.Report(&second), ledger.Counter{Charges: []ledger.Charge{{At: time.Hour, Tokens: 50}}}, true)
	assert.Equal(t, want, first.Entries)
	assert.Equal(t, want, second.Entries)
	assert.Empty(t, r.Unreported)
	assert.Zero(t, spendAll(&r, w, time.Hour, half), "the other half may be spent, and not yet reported")

	r.Apply(2, nil, r.Known, false)
	assert.Equal(t, 25, spendAll(&r, w, time.Hour, half))
}

func TestFractionalSharesArePacedAndOutOfPhase(t *testing.T) {
	const instances, limit = 100, 10
	perSecond, w := make([]int, 30), window(time.Second, limit)
	for i := range instances {
		var r Record
		p := Portion{Members: 1, Fleet: instances, Phase: (float64(i) + 0.5) / instances}
		for now := time.Duration(0); now < 30*time.Second; now += 10 * ms {
			perSecond[now/time.Second] += spendAll(&r, w, time.Hour+now, p)
		}
	}
	for second, passed := range perSecond {
		assert.Equal(t, limit, passed, "in second %d", second)
	}
}
