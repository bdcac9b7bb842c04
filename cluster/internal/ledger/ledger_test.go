package ledger_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/cluster/internal/ledger"
	"github.com/sluice/sluice/cluster/internal/ledger/model"
	"github.com/sluice/sluice/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms = time.Millisecond
	// start is a whole second with as many digits as a real time has.
	start = 1_800_000_000 * time.Second
)

// A rig is a real Redis whose scripts read a clock that the test sets.
type rig struct {
	t *testing.T
	*ledger.Redis
}

func newRig(t *testing.T) rig {
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	t.Cleanup(func() { client.Close() })
	ledger.UseClockKey(t, "clock")
	return rig{t, &ledger.Redis{Client: client}}
}

func (r rig) setClock(now time.Duration) {
	require.NoError(r.t, r.Client.LPush(r.t.Context(), "clock", (now%time.Second).Microseconds(), int64(now/time.Second)).Err())
}

func (r rig) exchange(now time.Duration, request ledger.Request) ledger.Reply {
	r.setClock(now)
	replies, err := r.Exchange(r.t.Context(), now, []ledger.Request{request})
	require.NoError(r.t, err)
	return replies[0]
}

func TestWindowSlides(t *testing.T) {
	r := newRig(t)
	tenths := ledger.Window{Width: 100 * ms, Buckets: 10, Limit: 10}
	raised := ledger.Window{Width: 100 * ms, Buckets: 10, Limit: 12}
	halves := ledger.Window{Width: 500 * ms, Buckets: 2, Limit: 12}
	for _, step := range []struct {
		at                   time.Duration
		window               ledger.Window
		need, least, granted int64
	}{
		{0, tenths, 6, 6, 6},
		{550 * ms, tenths, 5, 5, 0},
		{550 * ms, tenths, 5, 1, 4},
		{999 * ms, tenths, 1, 1, 0},
		{1000 * ms, tenths, 9, 1, 6},
		{1001 * ms, raised, 9, 1, 2},
		{1499 * ms, halves, 9, 1, 0},
		{1500 * ms, halves, 9, 1, 4},
		{-time.Hour, tenths, 1, 1, 0},                 // the clock steps back: the count stands,
		{-time.Hour + time.Second, tenths, 99, 1, 10}, // for one window
	} {
		reply := r.exchange(start+step.at, ledger.Request{Key: "k", Window: step.window, Need: step.need, Least: step.least})
		assert.Equal(t, step.granted, reply.Granted, "at %v", step.at)
	}
}

func TestLeaseCountsInOneMoreWindowUntilCleared(t *testing.T) {
	r := newRig(t)
	request := func(entries ...ledger.Entry) ledger.Request {
		return ledger.Request{Key: "k", Window: ledger.Window{Width: time.Second, Buckets: 1, Limit: 100}, Entries: entries}
	}
	bucket := int64(start / time.Second)

	reply := r.exchange(start, request(ledger.Entry{Bucket: bucket, Want: 60}))
	assert.Equal(t, [3]int64{60, 0, 0}, reply.Leased)
	assert.Equal(t, [3]int64{40, 40, 100}, reply.Room)

	reply = r.exchange(start+time.Second, request(ledger.Entry{Bucket: bucket, Unused: 10, Cleared: 55}))
	assert.Equal(t, int64(95), reply.Room[0], "five may have been spent late")
}

func TestExpiredMembersCountAsMissing(t *testing.T) {
	r := newRig(t)
	for _, step := range []struct {
		what     string
		at       time.Duration
		instance string
		members  int
		want     ledger.Census
	}{
		{"a joins", 0, "a", 1, ledger.Census{Size: 1, Joined: 1}},
		{"b joins", 0, "b", 3, ledger.Census{Size: 4, Joined: 3}},
		{"none has expired", 999 * ms, "a", 1, ledger.Census{Size: 4}},
		{"b has expired", 1000 * ms, "a", 1, ledger.Census{Size: 1, Missing: 3}},
		{"c replaces one of b's", 1500 * ms, "c", 1, ledger.Census{Size: 2, Joined: 1, Missing: 2}},
		{"c leaves", 1600 * ms, "c", 0, ledger.Census{Size: 1, Missing: 2}},
		{"a returns to its own place", 10_999 * ms, "a", 1, ledger.Census{Size: 1, Joined: 1, Missing: 2}},
		{"b is forgotten", 11_000 * ms, "a", 1, ledger.Census{Size: 1}},
	} {
		r.setClock(start + step.at)
		census, err := r.Attend(t.Context(), ledger.Presence{
			Key: "k", Instance: step.instance, Members: step.members, Previous: 1, TTL: time.Second, Memory: 10 * time.Second,
		})
		require.NoError(t, err)
		assert.Equal(t, step.want, census, step.what)
	}
}

// unevenPeriods is a calendar whose periods last one second and two in turn.
type unevenPeriods struct{}

func (unevenPeriods) Bucket(at time.Duration) int64 {
	return 2*int64(at/(3*time.Second)) + min(1, int64(at%(3*time.Second)/time.Second))
}

func (unevenPeriods) Start(bucket int64) time.Duration {
	return time.Duration(bucket/2*3+bucket%2) * time.Second
}

func TestScriptsAgreeWithTheModel(t *testing.T) {
	r := newRig(t)
	for seed := range uint64(36) {
		random := rand.New(rand.NewPCG(seed, 0))
		var twin model.Redis
		now, key := start, "k"+strconv.FormatUint(seed, 10)
		scale := []int64{10, 1000, 1 << 46}[seed%3]
		window := ledger.Window{Width: 500 * ms, Buckets: []int64{1, 2, 3, 10}[seed%4], Limit: scale, Quota: seed/12 == 1}
		if seed/12 == 2 {
			window.Burst = scale / 4
		}
		if window.Quota && window.Buckets == 1 && seed != 12 {
			window.Calendar = unevenPeriods{}
		}
		some := func() int64 { return random.Int64N(2) * random.Int64N(scale/3) }
		var seen [3]ledger.Counter // by three instances

		for step := range 100 {
			now += time.Duration(random.IntN(400_000)) * time.Microsecond
			switch event := random.IntN(40); {
			case event == 0:
				now -= time.Duration(random.IntN(5000)) * ms
			case event == 1 && !window.Quota:
				window.Width = time.Duration(3+random.IntN(5)) * 100 * ms
			case event == 2:
				window.Limit = scale/2 + random.Int64N(scale)
			case event < 6:
				require.NoError(t, r.Client.FlushAll(t.Context()).Err())
				twin = model.Redis{}
			}
			known := &seen[random.IntN(len(seen))]
			request := ledger.Request{Key: key, Window: window, Need: some(), Leasing: random.IntN(2) == 0, Known: *known, Clear: random.IntN(60) == 0}
			if random.IntN(5) == 0 { // a key that is new, or hardly used
				known = new(ledger.Counter)
				request.Key, request.Need, request.Known = key+":"+strconv.Itoa(step/10), 4*request.Need, *known
			}
			sparse := seed%5 == 4 // hardly any leases, as with most values
			if sparse {
				request.Need, request.Leasing = min(request.Need, 1+scale/10), false
			}
			request.Least = random.Int64N(request.Need + 1)
			for ahead := int64(-2); ahead <= ledger.Span; ahead++ {
				if request.Key == key && random.IntN(2) == 0 && (!sparse || step%25 == 0) {
					request.Entries = append(request.Entries, ledger.Entry{
						Bucket: window.Bucket(now) + ahead, Unused: some(), Cleared: some(), Want: some(), Spare: some(), Spent: some() * (random.Int64N(3) - 1) / 2,
					})
				}
			}
			reply := r.exchange(now, request)
			require.Equal(t, twin.Exchange(now, request), reply, "seed %d, step %d: %+v", seed, step, request)
			*known = reply.Counter

			if seed >= 12 {
				continue
			}
			request = ledger.Request{Key: key + "places", Window: ledger.Window{Limit: scale}, Need: some(), Least: some(), Places: &ledger.Places{
				Holder: strconv.Itoa(random.IntN(4)), Keep: some(), Spare: some(), TTL: time.Second,
			}}
			require.Equal(t, twin.Exchange(now, request), r.exchange(now, request), "seed %d, step %d: %+v", seed, step, request)

			presence := ledger.Presence{
				Key: key + "fleet", Instance: strconv.Itoa(random.IntN(8)), Members: random.IntN(3), Previous: random.IntN(3),
				TTL: time.Second, Memory: 2 * time.Second,
			}
			census, err := r.Attend(t.Context(), presence)
			require.NoError(t, err)
			require.Equal(t, twin.Attend(now, presence), census, "seed %d, step %d: %+v", seed, step, presence)
		}
	}
}

// By default go-redis sends a command again when its reply is lost.
func TestRequestRunsOnceThoughItsReplyIsLost(t *testing.T) {
	server := testserver.Redis(t)
	proxy := testserver.NewProxy(t, server.Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr, MaxRetries: 3})
	defer client.Close()
	direct := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer direct.Close()
	room := func(client *redis.Client, need int64) (int64, error) {
		request := ledger.Request{Key: "k", Window: ledger.Window{Width: time.Hour, Buckets: 2, Limit: 100}, Need: need}
		replies, err := (&ledger.Redis{Client: client}).Exchange(t.Context(), start, []ledger.Request{request})
		if err != nil {
			return 0, err
		}
		return replies[0].Room[0], nil
	}
	_, err := room(client, 0)
	require.NoError(t, err)

	proxy.DropReplies()
	failed := make(chan error)
	go func() {
		_, err := room(client, 10)
		failed <- err
	}()
	require.Eventually(t, func() bool { left, _ := room(direct, 0); return left == 90 }, 10*time.Second, 5*ms)
	proxy.Heal() // closes the connection, which go-redis takes as a cue to try again

	require.Error(t, <-failed)
	left, err := room(direct, 0)
	require.NoError(t, err)
	assert.Equal(t, int64(90), left)
}

// Instances of different releases must find the same counters.
func TestKeysAreStable(t *testing.T) {
	assert.Equal(t, "sluice:v1:{orders:fleet}", ledger.FleetKey("orders"))
	assert.Equal(t, "sluice:v1:{a%7D%3Aflow%3A1+%7B:flow:7}", ledger.RuleKey("a}:flow:1 {", "flow", "7"))
	assert.Equal(t, "sluice:v1:{orders:param:7}:0b4d2db17dae5887034a05c0e5ac4202",
		ledger.ValueKey(ledger.RuleKey("orders", "param", "7"), []byte("\x01u1")))
	key, shard := ledger.QuotaKey(ledger.RuleKey("orders", "quota", "x"), []byte("\x01u1"))
	assert.Equal(t, "sluice:q1:{b0}FTSDxQPdTI_kjQWu", key)
	assert.Equal(t, ledger.Tagged(key), ledger.ShardKey(shard))
}
