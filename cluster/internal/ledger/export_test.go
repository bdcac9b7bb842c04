package ledger

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// UseClockKey makes the scripts read the time from the list at key, as seconds
// and microseconds, until the test ends. Keys do not expire meanwhile.
func UseClockKey(t *testing.T, key string) {
	exchange, places, attend := exchangeScript, placesScript, attendScript
	t.Cleanup(func() { exchangeScript, placesScript, attendScript = exchange, places, attend })

	clock := strings.NewReplacer("call('TIME')", "call('LRANGE', '"+key+"', 0, 1)",
		", 'PX', ARGV[7]", "", ", 'PX', expiry", "", ", 'PX', ahead and string.format('%d', expiryIfLeasedAhead) or expiry", "",
		"redis.call('PEXPIRE', KEYS[1], ttl + memory)", "")
	exchangeScript, placesScript = newScript(clock.Replace(exchangeSource)), newScript(clock.Replace(placesSource))
	attendScript = redis.NewScript(clock.Replace(attendSource))
}
