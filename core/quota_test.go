package core_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// fields is a request. Its keys are a part's number and a name, such as "3X-Key".
type fields map[string]string

func (f fields) Field(part core.RequestPart, name string) (string, bool) {
	value, ok := f[fmt.Sprint(part, name)]
	return value, ok
}

func field(part core.RequestPart, name, value string) core.CallOption {
	return core.WithRequest(fields{fmt.Sprint(part, name): value})
}

func quotas(rules ...core.QuotaRule) core.Rules { return core.Rules{Quota: rules} }

func quota(limit int64, per core.Period, by ...core.Selector) core.QuotaRule {
	return core.QuotaRule{Resource: "a", Limit: limit, Per: per, By: by}
}

func TestQuotaCountsEachValueApart(t *testing.T) {
	for selector, with := range map[core.Selector]func(string) core.CallOption{
		"origin":       core.WithOrigin,
		"arg:0":        core.WithArg[string],
		"arg:-1":       core.WithArg[string],
		"arg:user":     func(v string) core.CallOption { return core.WithNamedArg("user", v) },
		"method":       func(v string) core.CallOption { return field(core.Method, "", v) },
		"host":         func(v string) core.CallOption { return field(core.HostHeader, "", v) },
		"header:X-Key": func(v string) core.CallOption { return field(core.Header, "X-Key", v) },
		"query:q":      func(v string) core.CallOption { return field(core.QueryParam, "q", v) },
		"cookie:c":     func(v string) core.CallOption { return field(core.Cookie, "c", v) },
		"path:id":      func(v string) core.CallOption { return field(core.PathVariable, "id", v) },
	} {
		t.Run(string(selector), func(t *testing.T) {
			rule := quota(1, core.PerDay, selector)
			rule.Overrides = []core.QuotaOverride{{Values: []string{"vip"}, Limit: 2}, {Values: []string{"banned"}}}
			r := newRig(t, quotas(rule))
			r.want("pass quota", "a", with("x"))
			r.want("pass quota", "a", with("y"))
			r.want("pass pass quota", "a", with("vip"))
			r.want("quota", "a", with("banned"))
			r.want("pass", "a")
			r.want("quota", "a", with(""))
		})
	}
}

func TestQuotaValuesHaveOneSpelling(t *testing.T) {
	ip := func(address string) core.CallOption { return field(core.ClientIP, "", address) }
	rule := quota(1, core.PerDay, "ip")
	rule.Overrides = []core.QuotaOverride{{Values: []string{"2001:DB8:0:7::/64"}, Limit: 2}}
	r := newRig(t, quotas(rule))
	r.want("pass", "a", ip("2001:db8:1:2::1"))
	r.want("quota", "a", ip("2001:db8:1:2:ffff::9"))
	r.want("pass pass quota", "a", ip("2001:db8:0:7::5"))
	r.want("pass", "a", ip("192.0.2.1"))
	r.want("quota", "a", ip("::ffff:192.0.2.1"))

	r = newRig(t, quotas(quota(1, core.PerDay, "host")))
	r.want("pass", "a", field(core.HostHeader, "", "shop.example"))
	r.want("quota", "a", field(core.HostHeader, "", "Shop.example.:8443"))

	r = newRig(t, quotas(quota(1, core.PerDay, "arg:0", "arg:1")))
	r.want("pass", "a", core.WithArg(7), core.WithArg("ab"))
	r.want("quota", "a", core.WithArg("7"), core.WithArg("ab"))
	r.want("pass", "a", core.WithArg("7a"), core.WithArg("b"))
}

func TestQuotaAppliesOnlyWhenItsConditionsHold(t *testing.T) {
	rule := quota(0, core.PerMinute)
	rule.When = []core.Condition{{Selector: "method", Value: "get"}, {Selector: "origin", Value: "free"}}
	r := newRig(t, quotas(rule))
	for method, want := range map[string]string{"GET": "quota", "HEAD": "quota", "POST": "pass"} {
		r.want(want, "a", field(core.Method, "", method), core.WithOrigin("free"))
		r.want("pass", "a", field(core.Method, "", method), core.WithOrigin("paid"))
	}
}

func TestSlidingQuotaHoldsInEveryStretch(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 3))
		r := newRig(t, quotas(quota(20, core.PerMinute)))
		var passes []int
		within := func(now, millis int) int { return len(passes) - sort.SearchInts(passes, now-millis+1) }
		for now := 0; now < 600_000; now += random.IntN(1 << random.IntN(15)) {
			if r.at(now).try("a") == "pass" {
				if passes = append(passes, now); within(now, 60_001) > 20 {
					t.Fatalf("seed %d: over the limit at %d ms", seed, now)
				}
			} else if within(now, 66_000) < 20 {
				t.Fatalf("seed %d: at %d ms, a unit is over a tenth of the period late", seed, now)
			}
		}
	}
}

func TestCalendarPeriodsBeginWithTheirFirstLocalDate(t *testing.T) {
	labels := map[core.Period]func(time.Time) string{
		core.PerDay:   func(t time.Time) string { return t.Format(time.DateOnly) },
		core.PerWeek:  func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) },
		core.PerMonth: func(t time.Time) string { return t.Format("2006-01") },
		core.PerYear:  func(t time.Time) string { return t.Format("2006") },
	}
	// Havana and Santiago change their clocks at midnight, and Lord Howe by half an hour.
	for _, name := range []string{"", "Asia/Shanghai", "America/New_York", "America/Havana", "America/Santiago", "Asia/Beirut", "Australia/Lord_Howe"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for per, label := range labels {
			limit, _ := core.SharedLimitOf(core.QuotaRule{Resource: "a", Per: per, TimeZone: name})
			for at := time.Date(2023, 12, 20, 0, 10, 0, 0, time.UTC); at.Year() < 2026; {
				start, end := limit.Calendar(at)
				own := label(at.In(zone))
				if label(start.In(zone)) != own || label(end.Add(-1).In(zone)) != own ||
					label(start.Add(-1).In(zone)) == own || label(end.In(zone)) == own {
					t.Fatalf("%s, %s: %v is in %v to %v", name, per, at.In(zone), start, end)
				}
				at = end
			}
		}
	}
}

func TestQuotaComesBackAtLocalMidnight(t *testing.T) {
	rule := quota(1, core.PerDay)
	rule.TimeZone = "Asia/Shanghai" // where it is 06:14 at the epoch
	r := newRig(t, quotas(rule))
	r.want("pass", "a")
	wait := r.refusal("a").RetryAfter()
	equal(t, "wait", wait, 17*time.Hour+46*time.Minute)
	r.at(int(wait.Milliseconds())-1).want("quota", "a")
	r.at(int(wait.Milliseconds())).want("pass quota", "a")
}

func TestQuotaEditsKeepTheCounts(t *testing.T) {
	rule := quota(2, core.PerDay, "header:X-Key")
	r, key := newRig(t, quotas(rule)), field(core.Header, "X-Key", "k")
	r.want("pass pass quota", "a", key)
	rule.Limit, rule.Name, rule.TimeZone = 3, "free", "UTC"
	r.load(quotas(rule))
	r.want("pass quota", "a", key)
	rule.Overrides = []core.QuotaOverride{{Values: []string{"k"}, Limit: 4}}
	shadow := quota(1, core.PerDay, "header:X-Key")
	shadow.Mode = core.Shadow
	r.load(quotas(shadow, rule))
	r.want("pass quota", "a", key)
	rule.Per = core.PerWeek
	r.load(quotas(rule))
	r.want("pass pass pass pass quota", "a", key)
}

func TestChargeOverdraws(t *testing.T) {
	var j jar
	j.tokens.Store(100)
	for name, options := range map[string][]core.Option{"alone": nil, "shared": {core.WithCluster(&j)}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, quotas(quota(100, core.PerHour, "origin")), options...)
			first := r.enter("a")
			first.Exit(nil)
			first.Charge(60)
			nested, err := r.Enter(r.enter("a").Context(), "model")
			require.NoError(t, err)
			core.Charge(nested.Context(), 60)
			r.want("quota", "a")
		})
	}
	equal(t, "tokens", j.tokens.Load(), -22)
}

func TestVerdictsListTheirQuotas(t *testing.T) {
	shadow := quota(9, core.PerDay)
	shadow.Mode = core.Shadow
	r := newRig(t, quotas(quota(1, core.PerMinute), quota(5, core.PerMonth), shadow))
	describe := func(all iter.Seq[core.Allowance]) (s string) {
		for a := range all {
			s += fmt.Sprintf("%s: %d of %d in %v, more in %v; ", a.Rule.(core.QuotaRule).PolicyName(), a.Remaining, a.Limit, a.Period, a.Reset)
		}
		return s
	}
	const want = "month: 4 of 5 in 720h0m0s, more in 385h46m0s; minute: 0 of 1 in 1m0s, more in 1m6s; "
	equal(t, "pass", describe(r.enter("a").Quotas()), want)
	equal(t, "refusal", describe(r.refusal("a").Quotas()), want)
	equal(t, "status", r.Rules()[0].Unshared, "the engine has no cluster")
}

// These name counters in Redis, so no release may change them.
func TestQuotaNamesInAClusterAreStable(t *testing.T) {
	rule := quota(1, core.PerDay, "ip", "header:X-Api-Key")
	rule.When = []core.Condition{{Selector: "origin", Value: "free"}, {Selector: "method", Value: "post"}}
	limit, _ := core.SharedLimitOf(rule)
	equal(t, "name", limit.Name, `"a" day UTC ["ip" "header:x-api-key"] ["method=POST" "origin=free"] false`)
	digest := sha256.Sum256([]byte("192.0.2.1\x00\x00\x00\x09k\x00\x00\x00\x01"))
	equal(t, "key", rule.Key("192.0.2.1", "k"), core.ValueOf(binary.BigEndian.Uint64(digest[:])))
}

func TestQuotaFaults(t *testing.T) {
	for field, edit := range map[string]func(*core.QuotaRule){
		"Limit":            func(r *core.QuotaRule) { r.Limit = -1 },
		"Per":              func(r *core.QuotaRule) { r.Per = "fortnight" },
		"TimeZone":         func(r *core.QuotaRule) { r.TimeZone = "Local" },
		"By":               func(r *core.QuotaRule) { r.By = []core.Selector{"header:"} },
		"When.Selector":    func(r *core.QuotaRule) { r.When = []core.Condition{{Selector: "user"}} },
		"When.Value":       func(r *core.QuotaRule) { r.When = []core.Condition{{Selector: "ip", Value: "10.0.0.0/8"}} },
		"Overrides":        func(r *core.QuotaRule) { r.By, r.Overrides = nil, []core.QuotaOverride{{}} },
		"Overrides.Values": func(r *core.QuotaRule) { r.Overrides = []core.QuotaOverride{{}} },
	} {
		rule := quota(1, core.PerDay, "ip")
		edit(&rule)
		if faults := rule.Faults(); len(faults) != 1 || faults[0].Field != field {
			t.Errorf("%s: got %v", field, faults)
		}
	}
	require.ErrorContains(t, quotas(quota(1, core.PerDay), quota(2, core.PerDay)).Validate(), "rule 1 counts the same calls")
	require.ErrorContains(t, newRig(t, quotas(quota(1, core.PerDay))).Load("second", quotas(quota(2, core.PerDay))), "counts the same calls")
}
