package ledger

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// UseClockKey makes the scripts read the time from the list at key, as seconds
// and microseconds, until the test ends. Keys do not expire meanwhile.
func UseClockKey(t *testing.T, key string) {
	source, hash, script := exchangeSource, exchangeHash, attendScript
	t.Cleanup(func() { exchangeSource, exchangeHash, attendScript = source, hash, script })

	clock := strings.NewReplacer("redis.call('TIME')", "redis.call('LRANGE', '"+key+"', 0, 1)",
		", 'PX', ARGV[7]", "", "redis.call('PEXPIRE', KEYS[1], ttl + memory)", "")
	exchangeSource = clock.Replace(exchangeSource)
	exchangeHash = redis.NewScript(exchangeSource).Hash()
	attendScript = redis.NewScript(clock.Replace(attendSource))
}
