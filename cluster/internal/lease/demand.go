package lease

import (
	"math"
	"time"
)

// demand estimates how fast calls arrive. A slow average keeps chance out of
// the estimate; a fast one overrules it when they differ by more than chance.
type demand struct {
	calls, tokens int64         // since the last update
	at            time.Duration // of the last update
	slow, fast    float64       // calls a second
	weight        float64       // tokens a call
}

func (d *demand) update(now, period time.Duration) {
	elapsed := max(now-d.at, time.Microsecond).Seconds()
	calls := float64(d.calls)
	fastMemory, slowMemory := period.Seconds()/3, period.Seconds()*4
	d.fast += (d.fast - calls/elapsed) * math.Expm1(-elapsed/fastMemory)
	d.slow += (d.slow - calls/elapsed) * math.Expm1(-elapsed/slowMemory)
	if chance := math.Sqrt(max(d.fast, d.slow) / (2 * fastMemory)); math.Abs(d.fast-d.slow) > 3*chance {
		d.slow = d.fast
	}

	switch {
	case calls == 0:
	case d.weight == 0:
		d.weight = float64(d.tokens) / calls
	default:
		d.weight += (float64(d.tokens) - d.weight*calls) / (calls + 8)
	}
	d.calls, d.tokens, d.at = 0, 0, now
}

// forecast returns the tokens that calls are expected to ask for over span,
// and the standard deviation of that number if they arrive independently.
func (d *demand) forecast(span time.Duration) (mean, deviation float64) {
	calls := d.slow * span.Seconds()
	return calls * d.weight, math.Sqrt(calls) * d.weight
}
