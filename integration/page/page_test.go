package page

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
)

// serve mounts a handler under a prefix, and returns its server and its address.
func serve(t *testing.T, h http.Handler) (*httptest.Server, string) {
	mux := http.NewServeMux()
	mux.Handle("/debug/sluice/", h)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server, server.URL + "/debug/sluice/"
}

func openPage(t *testing.T, screen chromedp.Action[chromedp.Void], h http.Handler) *tab {
	t.Helper()
	_, url := serve(t, h)
	return openTab(t, screen, url)
}

// keepCalling makes calls until the test ends.
func keepCalling(t *testing.T, call func()) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			call()
		}
	}()
}

func TestPageFollowsAService(t *testing.T) {
	t.Parallel()
	p := admintest.Start(t)
	file := p.Bind(`[{"resource":"checkout","count":5},{"resource":"serach","count":5}]`)
	p.Load(core.Rules{Degrade: []core.DegradeRule{breakerOn("db")}})
	keepCalling(t, func() {
		p.Call(2, "checkout", nil)
		p.Call(1, "search", nil)
		p.Call(1, "db", errWork, core.WithEntrance("checkout"))
	})
	server, url := serve(t, admin.New(p.Engine, admin.WithSources(file.Binding)))
	tab := openTab(t, desktop, url)

	tab.awaitText("#rules", p.Engine.Rules()[0].Rule.String())
	tab.awaitText("#rules", "The nearest name seen is search")
	tab.awaitText("#breakers .badge", "open")
	tab.awaitText("#blocks", "over the limit")
	assert.Empty(t, evaluate[string](tab, `document.querySelector("#alerts").innerText`))

	tab.click(`[data-do="layout"][data-to="tree"]`)
	tab.await(`document.querySelector('tr:has([data-do="fold"][data-to="checkout"]) + tr .nested')?.innerText === "db"`)
	tab.click(`[data-do="fold"][data-to="checkout"]`)
	tab.await(`!document.querySelector('[data-do="choose"][data-to="db"]')`)

	tab.click(`[data-do="choose"][data-to="checkout"]`)
	tab.awaitText("#charts h2", "checkout")
	tab.await(`["passed", "blocked", "millis"].every((line) =>
		parseFloat(document.querySelector("#charts b." + line).innerText) > 0 &&
		document.querySelector("#charts .line." + line).getTotalLength() > 0)`)

	file.Publish(`[{"resource":"checkout","count":"many"}]`)
	tab.awaitText("#alerts", "Refused")
	tab.awaitText("#alerts pre", "count")
	assert.Less(t, evaluate[float64](tab, `scrollY + document.querySelector("#alerts").getBoundingClientRect().bottom`), 300.0)
	tab.look("page")
	file.Publish(`[]`)
	tab.await(`!document.querySelector("#alerts").innerText`)

	assert.Empty(t, evaluate[[]string](tab,
		`performance.getEntriesByType("resource").map((r) => r.name).filter((url) => !url.startsWith(location.href))`))
	server.Close()
	tab.awaitText("#contact", "This instance does not answer")
	tab.awaitText("#contact", "The connection failed.")
	assert.Contains(t, evaluate[string](tab, "document.title"), "No contact")
	tab.look("page-lost")
}

func TestHostileNamesStayTextInThePage(t *testing.T) {
	t.Parallel()
	p := admintest.Start(t)
	var rules core.Rules
	for _, name := range admintest.HostileNames[:5] {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: name}, core.FlowRule{Resource: name + "x"})
		rules.Degrade = append(rules.Degrade, breakerOn(name))
	}
	p.Load(rules)
	file := p.Bind(`[]`)
	file.Publish(`[{"resource":"a","count":"<script>1</script>"}]`)
	for _, name := range admintest.HostileNames {
		p.Call(1, name, nil, core.WithOrigin(name), core.WithEntrance(name))
	}
	tab := openPage(t, desktop, admin.New(p.Engine, admin.WithSources(file.Binding)))

	tab.awaitText("#alerts", "<script>")
	for _, panel := range []string{"#resources", "#rules", "#breakers", "#blocks"} {
		tab.awaitText(panel, admintest.HostileNames[0])
		tab.awaitText(panel, admintest.HostileNames[1])
		tab.awaitText(panel, `two\nsluice_forged`)
		tab.awaitText(panel, `\u001b[2J\u001b]0;owned\u0007\u202e`)
	}
	tab.click(`[data-do="layout"][data-to="tree"]`)
	tab.click(`[data-do="choose"][data-to^="<script>"]`)
	tab.awaitText("#charts h2", admintest.HostileNames[0])
	assert.Zero(t, evaluate[int](tab, `document.querySelectorAll("body script, img").length`))
	assert.NotEqual(t, "owned", evaluate[string](tab, "document.title"))
}

func TestPageStaysSmallWith5000Resources(t *testing.T) {
	t.Parallel()
	p := admintest.Start(t)
	names := numbered("/items/", 5000)
	var rules core.Rules
	for _, name := range names {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: name, Count: 1000})
	}
	p.Load(rules)
	for _, name := range names {
		p.Call(1, name, nil)
	}
	keepCalling(t, func() { p.Call(1, "/items/4321", nil) })
	tab := openPage(t, desktop, admin.New(p.Engine))

	tab.awaitText("#rules .pager", "1–15 of 5,000")
	tab.awaitText("#resources tbody tr", "/items/4321") // the busiest comes first
	assert.Less(t, evaluate[int](tab, `document.querySelectorAll("*").length`), 1000)

	tab.click(`#resources [aria-label="Next page"]`)
	tab.awaitText("#resources .pager", "16–30 of 5,000")
	run(tab, chromedp.SendKeys(chromedp.CSS("#filter"), "ITEMS/4999"))
	tab.await(`["#resources", "#rules"].every((id) => document.querySelectorAll(id + " tbody tr").length === 1)`)
	tab.awaitText("#resources tbody", "/items/4999")
}

func TestFilter(t *testing.T) {
	t.Parallel()
	p := admintest.Start(t)
	p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "shut"}}})
	p.Call(1, "shut", nil)
	p.Call(1, "open", nil)
	_, url := serve(t, admin.New(p.Engine))
	tab := openTab(t, desktop, url)
	tab.awaitText("#blocks", "shut")

	run(tab, chromedp.SendKeys(chromedp.CSS("#filter"), " open "))
	tab.awaitText("#blocks", "No refusal fits the filter.")
	tab.awaitText("#resources tbody", "open")

	tab.click(`a[href="metrics"]`)
	require.Eventually(t, func() bool {
		at, _ := chromedp.Run(tab.ctx, chromedp.Location())
		return at == url+"metrics"
	}, waitLimit, 50*time.Millisecond)
	run(tab, chromedp.NavigateBack())
	tab.await(`document.querySelector("#filter")?.value === " open "`)
	tab.awaitText("#blocks", "No refusal fits the filter.")
	assert.NotContains(t, tab.text("#resources tbody"), "shut")
}

func TestRowsFollowTheFiguresShownAndKeepTheFocus(t *testing.T) {
	t.Parallel()
	p := admintest.Start(t)
	p.Load(core.Rules{Flow: []core.FlowRule{{Resource: "/shut"}}})
	names := numbered("/items/", 20)
	for _, name := range names {
		p.Call(1000, name, nil)
	}
	var phase atomic.Int32
	keepCalling(t, func() {
		for _, name := range [][]string{{"/first"}, {"/shut"}, names}[phase.Load()] {
			p.Call(1, name, nil)
		}
	})
	tab := openPage(t, desktop, admin.New(p.Engine))
	tab.awaitText("#resources tbody tr", "/first")

	run(tab, chromedp.Focus(chromedp.CSS(`[data-to="inFlight"]`)))
	run(tab, chromedp.KeyEvent(kb.Tab))
	assert.Equal(t, "/first", tab.text(":focus"))
	phase.Store(1)
	tab.awaitText("#resources tbody tr", "/shut")
	assert.Equal(t, "/first", tab.text(":focus"))
	phase.Store(2) // twenty busier rows would push it to the next page
	tab.awaitText("#resources tbody tr:nth-child(16)", "/first")
	run(tab, chromedp.KeyEvent(kb.Enter))
	tab.awaitText("#charts h2", "/first")
}

func TestPageOnAPhone(t *testing.T) {
	t.Parallel()
	const long = "/api/v1/organizations/customers/1001/subscriptions/current/"
	p := admintest.Start(t)
	rules := core.Rules{Flow: []core.FlowRule{{Resource: "/shut"}}}
	for _, name := range numbered("/items/", 20) {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: name})
	}
	rules.Flow = append(rules.Flow, core.FlowRule{Resource: "unlike any"})
	p.Load(rules)
	for _, name := range append(numbered("/items/", 20), long+"orders", long+"invoices") {
		p.Call(1, name, nil)
	}
	var shut atomic.Bool
	keepCalling(t, func() {
		p.Call(1, long+"orders", errWork)
		if shut.Load() {
			p.Call(1, "/shut", nil)
		}
	})
	tab := openPage(t, phone, admin.New(p.Engine))

	tab.awaitText("#rules", "unlike any") // on the first page, before twenty rules that refuse calls
	tab.awaitText("#resources td.failed", "")
	tab.awaitText("#resources thead", "In flight")
	assert.True(t, evaluate[bool](tab, `[...document.querySelectorAll("#resources code")].every((name) =>
		name.scrollWidth <= name.clientWidth && name.getBoundingClientRect().right <= innerWidth)`), "a name is cut")

	run(tab, chromedp.Tap(chromedp.CSS(`#resources tbody tr:nth-child(14) button`)))
	tab.await(`(({top, bottom, height} = {}) => height > 100 && top >= 0 && bottom <= innerHeight + 1)(document.querySelector(".detail")?.getBoundingClientRect())`)
	shut.Store(true)
	tab.awaitText("#resources tbody tr", "/shut") // a tap does not hold the order
	tab.look("page")
}

// The page's modules are called with readings and a clock made for the purpose.
func TestFiguresOnThePage(t *testing.T) {
	t.Parallel()
	tab := openPage(t, desktop, admin.New(admintest.Start(t).Engine))
	figures := func(script string) []float64 {
		return run(tab, chromedp.Evaluate[[]float64](`(async () => {
			const { History } = await import("./history.js"), { sumBlocks } = await import("./panels.js");
			const history = new History();
			const read = (second, ...resources) => {
				performance.now = () => second * 1000;
				history.update({ started: 1, millis: second * 1000, resources, routes: [] });
				delete performance.now;
			};
			`+script+`})()`, chromedp.EvalAwaitPromise))
	}

	assert.Equal(t, []float64{10, 20}, figures(`read(1);
		read(2, { name: "/a", passed: 10, blocked: 20 }, { name: "group", passed: 10, blocked: 20, joinedPassed: 10, joinedBlocked: 20 });
		return [history.all.now.passed, history.all.now.blocked]`), "a group's calls count once")

	assert.Equal(t, []float64{5, 7}, figures(`read(1); read(2, { name: "a", passed: 5 }); read(22, { name: "a", passed: 145 });
		return [history.all.passed[39], history.all.passed[59]]`), "a pause keeps the chart")

	assert.Equal(t, []float64{3, 30}, figures(`const [sum] = sumBlocks([30, 12, 1].map((second) =>
			({ rule: "r", resource: "a", count: 1, time: new Date(second * 1000).toISOString() })));
		return [sum.count, sum.seconds]`), "blocks are summed over the time that they span")
}

var errWork = errors.New("the work failed")

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, prefix+strconv.Itoa(i))
	}
	return names
}

func breakerOn(resource string) core.DegradeRule {
	return core.DegradeRule{Resource: resource, Grade: core.ErrorCount, Count: 1, MinRequests: 2, StatInterval: time.Hour, OpenFor: time.Hour}
}
