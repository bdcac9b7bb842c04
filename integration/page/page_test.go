package page

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/admintest"
	"github.com/sluice/sluice/internal/testserver"
)

const patience = 30 * time.Second

// noteFaults runs before the page's own scripts.
const noteFaults = `window.faults = [];
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
	addEventListener(type, (e) => faults.push(String(e.message ?? e.reason ?? e.violatedDirective ?? e.type)), true)`

// A tab is the live page in Chromium.
type tab struct {
	t      *testing.T
	ctx    context.Context
	server *httptest.Server
}

func openPage(t *testing.T, h http.Handler) *tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testserver.Unavailable(t, "chromium", err)
	}
	mux := http.NewServeMux()
	mux.Handle("/debug/sluice/", h)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.WindowSize(1440, 1000), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)

	tab := &tab{t, ctx, server}
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: noteFaults})
	require.NoError(t, err)
	run(tab, chromedp.Navigate(server.URL+"/debug/sluice"))
	t.Cleanup(func() { assert.Empty(t, evaluate[[]string](tab, "faults")) })
	return tab
}

func run[T any](tab *tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(tab.t, err)
	return result
}

func evaluate[T any](tab *tab, script string) T {
	tab.t.Helper()
	return run(tab, chromedp.Evaluate[T](script))
}

// click finds and clicks in one step, since rows may move between two.
func (tab *tab) click(selector string) {
	tab.t.Helper()
	tab.await(fmt.Sprintf("document.querySelector(%q)?.dispatchEvent(new MouseEvent('click', {bubbles: true}))", selector))
}

func (tab *tab) await(condition string) {
	tab.t.Helper()
	for until := time.Now().Add(patience); !evaluate[bool](tab, "Boolean("+condition+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(until) {
			tab.t.Fatalf("never true: %s\nThe page says:\n%s", condition, evaluate[string](tab, "document.body.innerText"))
		}
	}
}

func (tab *tab) awaitText(selector, text string) {
	tab.t.Helper()
	tab.await(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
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
	tab := openPage(t, admin.New(p.Engine, admin.WithSources(file.Binding)))

	tab.awaitText("#rules", p.Engine.Rules()[0].Rule.String())
	tab.awaitText("#rules", "The nearest name seen is search")
	tab.awaitText("#breakers .badge", "open")
	tab.awaitText("#blocks", "over the limit")
	assert.Empty(t, evaluate[string](tab, `document.querySelector("#alerts").innerText`))

	tab.click(`[data-set="layout"][data-to="tree"]`)
	tab.await(`document.querySelector('tr:has([data-fold="checkout"]) + tr .nested')?.innerText === "db"`)
	tab.click(`[data-fold="checkout"]`)
	tab.await(`!document.querySelector('[data-set="chosen"][data-to="db"]')`)

	tab.click(`[data-set="chosen"][data-to="checkout"]`)
	tab.awaitText("#charts h2", "checkout")
	tab.await(`["passed", "blocked", "millis"].every((line) =>
		parseFloat(document.querySelector("#charts b." + line).innerText) > 0 &&
		document.querySelector("#charts .line." + line).getTotalLength() > 0)`)

	file.Publish(`[{"resource":"checkout","count":"many"}]`)
	tab.awaitText("#alerts", "Refused")
	tab.awaitText("#alerts pre", "count")
	assert.Less(t, evaluate[float64](tab, `scrollY + document.querySelector("#alerts").getBoundingClientRect().bottom`), 300.0)
	file.Publish(`[]`)
	tab.await(`!document.querySelector("#alerts").innerText`)

	assert.Empty(t, evaluate[[]string](tab,
		`performance.getEntriesByType("resource").map((r) => r.name).filter((url) => !url.startsWith(location.href))`))
	tab.server.Close()
	tab.awaitText("#alerts", "does not answer")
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
	tab := openPage(t, admin.New(p.Engine, admin.WithSources(file.Binding)))

	tab.awaitText("#alerts", "<script>")
	for _, panel := range []string{"#resources", "#rules", "#breakers", "#blocks"} {
		tab.awaitText(panel, admintest.HostileNames[0])
		tab.awaitText(panel, admintest.HostileNames[1])
		tab.awaitText(panel, `two\nsluice_forged`)
		tab.awaitText(panel, `\u001b[2J\u001b]0;owned\u0007\u202e`)
	}
	tab.click(`[data-set="layout"][data-to="tree"]`)
	tab.click(`[data-set="chosen"][data-to^="<script>"]`)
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
	tab := openPage(t, admin.New(p.Engine))

	tab.awaitText("#rules .pager", "1–15 of 5,000")
	tab.awaitText("#resources tbody tr", "/items/4321") // the busiest comes first
	assert.Less(t, evaluate[int](tab, `document.querySelectorAll("*").length`), 1000)

	tab.click(`#resources [aria-label="Next page"]`)
	tab.awaitText("#resources .pager", "16–30 of 5,000")
	run(tab, chromedp.SendKeys(chromedp.CSS("#filter"), "ITEMS/4999"))
	tab.await(`["#resources", "#rules"].every((id) => document.querySelectorAll(id + " tbody tr").length === 1)`)
	tab.awaitText("#resources tbody", "/items/4999")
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
