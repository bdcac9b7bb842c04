package adapter

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
)

// Headers returns the response headers that tell the client of its quotas, if any.
func (c *Call) Headers() map[string]string {
	if c.hideQuotas || !c.entry.HasQuotas() {
		return nil
	}
	return quotaHeaders(c.entry.Quotas())
}

func (g *Guard[C]) refusalHeaders(refusal *core.BlockError) map[string]string {
	headers := make(map[string]string)
	if !g.options.HideQuotas {
		maps.Copy(headers, quotaHeaders(refusal.Quotas()))
	}
	if wait := refusal.RetryAfter(); wait > 0 {
		headers["Retry-After"] = strconv.FormatInt(seconds(wait), 10)
	}
	return headers
}

// quotaHeaders follows the IETF's draft on RateLimit headers:
//
//	RateLimit-Policy: "second";q=20;w=1, "day";q=5000;w=86400
//	RateLimit: "day";r=12;t=7200
func quotaHeaders(quotas iter.Seq[core.Allowance]) map[string]string {
	var (
		policies  []byte
		names     []string
		least     core.Allowance
		leastName string
	)
	for quota := range quotas {
		rule, _ := quota.Rule.(core.QuotaRule)
		name := rule.PolicyName()
		for n := 2; slices.Contains(names, name); n++ { // so that RateLimit names just one
			name = rule.PolicyName() + "-" + strconv.Itoa(n)
		}
		if names = append(names, name); len(names) > 1 {
			policies = append(policies, ", "...)
		}
		policies = appendItem(policies, name, ";q=", quota.Limit, ";w=", quota.Period)
		if len(names) == 1 || quota.Remaining < least.Remaining || quota.Remaining == least.Remaining && quota.Reset > least.Reset {
			least, leastName = quota, name
		}
	}
	if len(names) == 0 {
		return nil
	}
	left := appendItem(nil, leastName, ";r=", least.Remaining, ";t=", least.Reset)
	return map[string]string{"RateLimit-Policy": string(policies), "RateLimit": string(left)}
}

// maxInteger is the largest that a structured header (RFC 9651) can hold.
const maxInteger = 999_999_999_999_999

// appendItem appends a name with a count, and with a time unless that is 0. The
// header's strings hold only printable ASCII, so other bytes are escaped as in a URL.
func appendItem(b []byte, name, countKey string, count int64, timeKey string, d time.Duration) []byte {
	b = append(b, '"')
	for _, c := range []byte(name) {
		switch {
		case c < ' ' || c > '~':
			b = fmt.Appendf(b, "%%%02X", c)
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		default:
			b = append(b, c)
		}
	}
	b = strconv.AppendInt(append(append(b, '"'), countKey...), min(max(count, 0), maxInteger), 10)
	if d > 0 {
		b = strconv.AppendInt(append(b, timeKey...), seconds(d), 10)
	}
	return b
}

// seconds rounds up, so that a client never comes back too early.
func seconds(d time.Duration) int64 { return int64((d-1)/time.Second) + 1 }
