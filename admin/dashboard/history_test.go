package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
)

// epoch is when a synctest bubble's clock starts, in milliseconds.
const epoch = 946684800000

// withHistory runs a test on a fake clock, 100 ms into the first second.
func withHistory(t *testing.T, test func(*testing.T, *admintest.Process, *history)) {
	synctest.Test(t, func(t *testing.T) {
		p, h := admintest.Start(t), new(history)
		h.start(p.Engine)
		go h.follow(t.Context())
		time.Sleep(100 * time.Millisecond)
		test(t, p, h)
	})
}

func linesOf(t *testing.T, h *history, from, to int64) []string {
	query := url.Values{"startTime": {strconv.FormatInt(epoch+from, 10)}, "endTime": {strconv.FormatInt(epoch+to, 10)}}
	lines, err := h.metricLines(query.Get)
	require.NoError(t, err)
	return strings.FieldsFunc(string(lines), func(r rune) bool { return r == '\n' || r == '\r' })
}

func TestMetricLines(t *testing.T) {
	withHistory(t, func(t *testing.T, p *admintest.Process, h *history) {
		p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "a|b", Count: 3}}})
		entry, _ := p.Engine.Enter(t.Context(), "a|b")
		p.Call(4, "a|b", nil)
		time.Sleep(time.Second + 1600*time.Microsecond)
		entry.Exit(errors.New("failed"))
		time.Sleep(2 * time.Second)
		p.Call(1, "a|b", nil)

		first, second := "946684800000|a_b|3|2|2|0|0|0|1|0", "946684801000|a_b|0|0|1|1|1002|0|0|0"
		assert.Equal(t, []string{first, second}, linesOf(t, h, 0, 6000), "only finished seconds with calls")
		assert.Equal(t, []string{first}, linesOf(t, h, 999, 999))
		assert.Equal(t, []string{second}, linesOf(t, h, 1000, 1000))

		time.Sleep(58 * time.Second)
		assert.Equal(t, []string{second}, linesOf(t, h, 0, 2000), "a minute is kept")
	})
}

func TestHostileNamesStayWithinTheirField(t *testing.T) {
	withHistory(t, func(t *testing.T, p *admintest.Process, h *history) {
		for _, name := range admintest.HostileNames {
			p.Call(1, name, nil)
		}
		time.Sleep(time.Second)
		lines := linesOf(t, h, 0, 0)
		require.Len(t, lines, len(admintest.HostileNames))
		for _, line := range lines {
			assert.Regexp(t, `^946684800000\|[^|]+\|1\|0\|1(\|0){5}$`, line)
		}
	})
}

func TestAFloodKeepsTheBusiest(t *testing.T) {
	withHistory(t, func(t *testing.T, p *admintest.Process, h *history) {
		for i := range 8000 {
			p.Call(1, strconv.Itoa(i), nil)
		}
		p.Call(2, "real", nil)
		time.Sleep(time.Second)
		lines := linesOf(t, h, 0, 0)
		assert.Len(t, lines, busiestKept)
		assert.Contains(t, lines[0], "|real|2|")
	})
}

func TestTreeAndList(t *testing.T) {
	withHistory(t, func(t *testing.T, p *admintest.Process, h *history) {
		describe := func(data []byte, err error) (rows []string) {
			require.NoError(t, err)
			var nodes []node
			require.NoError(t, json.Unmarshal(data, &nodes))
			paths := make(map[string]string)
			for _, n := range nodes {
				path := paths[n.ParentID] + "/" + n.Resource
				if n.ID != "" {
					paths[n.ID] = path
				}
				rows = append(rows, fmt.Sprint(path, " ", n.Passed, n.PassedInMinute))
			}
			return rows
		}
		p.Call(1, "idle", nil)
		time.Sleep(time.Minute)
		p.Call(5, "db", nil)
		time.Sleep(time.Second)
		p.Call(2, "db", nil, core.WithEntrance("checkout"))
		p.Call(1, "cache", nil, core.WithEntrance("checkout"))
		time.Sleep(time.Second)

		assert.Equal(t, []string{
			"/machine-root 0 0",
			"/machine-root/sentinel_default_context 0 5",
			"/machine-root/sentinel_default_context/db 0 5",
			"/machine-root/sentinel_default_context/idle 0 0",
			"/machine-root/checkout 3 3",
			"/machine-root/checkout/cache 1 1",
			"/machine-root/checkout/db 2 2",
		}, describe(h.tree()))
		assert.Equal(t, []string{"/cache 1 1", "/db 2 7", "/idle 0 0"}, describe(h.resourceList(false)))
		assert.Equal(t, []string{"/cache 1 1", "/db 2 7"}, describe(h.resourceList(true)))
	})
}
