package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/admin/internal/traffic"
	"github.com/sluice/sluice/core"
)

// lineBreakers keeps a name within its field and its line.
var lineBreakers = strings.NewReplacer("|", "_", "\n", "_", "\r", "_")

// metricLines answers the Dashboard's poll with a line for each resource and
// finished second. Both bounds are inclusive, and compared as whole seconds.
func (h *history) metricLines(parameter func(string) string) ([]byte, error) {
	if parameter("startTime") == "" {
		return nil, nil
	}
	from, badStart := strconv.ParseInt(parameter("startTime"), 10, 64)
	to, badEnd := strconv.ParseInt(cmp.Or(parameter("endTime"), strconv.FormatInt(math.MaxInt64, 10)), 10, 64)
	if badStart != nil || badEnd != nil {
		return nil, errors.New("startTime and endTime are milliseconds since 1970")
	}
	only := parameter("identity")
	var lines []byte
	for _, s := range h.resources.all() {
		if s.began.Unix() < from/1000 || s.began.Unix() > to/1000 {
			continue
		}
		for _, a := range s.active {
			if only == "" || only == a.key {
				lines = fmt.Appendf(lines, "%d|%s|%d|%d|%d|%d|%d|0|%d|0\n", s.began.UnixMilli(), lineBreakers.Replace(traffic.Name(a.key)),
					a.Passed, a.Blocked, a.Completed, a.Failed, wholeMillis(a.MeanResponseTime()), a.inFlight)
			}
		}
	}
	return lines, nil
}

// wholeMillis rounds, since the Dashboard drops a line with a fraction in it.
func wholeMillis(d time.Duration) int64 { return d.Round(time.Millisecond).Milliseconds() }

// A node is a row of the Dashboard's resource list or tree.
type node struct {
	ID       string `json:"id,omitempty"`
	ParentID string `json:"parentId,omitempty"`
	Resource string `json:"resource"`

	InFlight        int64 `json:"threadNum"`
	Passed          int64 `json:"passQps"`
	Blocked         int64 `json:"blockQps"`
	Total           int64 `json:"totalQps"`
	Completed       int64 `json:"successQps"`
	Failed          int64 `json:"exceptionQps"`
	ResponseMillis  int64 `json:"averageRt"`
	PassedInMinute  int64 `json:"oneMinutePass"`
	BlockedInMinute int64 `json:"oneMinuteBlock"`
	FailedInMinute  int64 `json:"oneMinuteException"`
	TotalInMinute   int64 `json:"oneMinuteTotal"`
	Timestamp       int64 `json:"timestamp"`
}

func newNode(name string, inFlight int64, r recent) node {
	return node{
		Resource: traffic.Name(name), InFlight: inFlight, Timestamp: time.Now().UnixMilli(),
		Passed: r.second.Passed, Blocked: r.second.Blocked, Total: r.second.Passed + r.second.Blocked,
		Completed: r.second.Completed, Failed: r.second.Failed, ResponseMillis: wholeMillis(r.second.MeanResponseTime()),
		PassedInMinute: r.minute.Passed, BlockedInMinute: r.minute.Blocked, FailedInMinute: r.minute.Failed,
		TotalInMinute: r.minute.Passed + r.minute.Blocked,
	}
}

func byResource(a, b node) int { return cmp.Compare(a.Resource, b.Resource) }

func (h *history) resourceList(activeOnly bool) ([]byte, error) {
	nodes, sums := []node{}, h.resources.sums()
	for name, stats := range h.engine.Resources() {
		if n := newNode(name, stats.InFlight, sums[name]); n.TotalInMinute > 0 || !activeOnly {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, byResource)
	return json.Marshal(nodes)
}

// tree lists the root, and then each entrance followed by its resources. The
// Dashboard loses a node that comes before its parent.
func (h *history) tree() ([]byte, error) {
	type entrance struct {
		recent
		inFlight  int64
		resources []node
	}
	entrances, sums := make(map[string]entrance), h.routes.sums()
	for route, stats := range h.engine.Routes() {
		e := entrances[route.Entrance]
		e.add(sums[route])
		e.inFlight += stats.InFlight
		e.resources = append(e.resources, newNode(route.Resource, stats.InFlight, sums[route]))
		entrances[route.Entrance] = e
	}

	var nodes []node
	place := func(n node, parentID string) (id string) {
		n.ID, n.ParentID = "n"+strconv.Itoa(len(nodes)), parentID
		nodes = append(nodes, n)
		return n.ID
	}
	root := place(newNode("machine-root", 0, recent{}), "")
	for _, name := range slices.SortedFunc(maps.Keys(entrances), defaultFirst) {
		e := entrances[name]
		parent := place(newNode(name, e.inFlight, e.recent), root)
		slices.SortFunc(e.resources, byResource)
		for _, resource := range e.resources {
			place(resource, parent)
		}
	}
	return json.Marshal(nodes)
}

func defaultFirst(a, b string) int {
	return cmp.Compare(strings.TrimPrefix(a, core.DefaultEntrance), strings.TrimPrefix(b, core.DefaultEntrance))
}
