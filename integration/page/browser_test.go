package page

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testserver"
)

const waitLimit = time.Minute

// noteErrors runs before the page's own scripts. It also keeps the browser from
// asking whether to leave a page with unpublished text.
const noteErrors = `window.errors = [];
addEventListener("beforeunload", (e) => e.stopImmediatePropagation());
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
	addEventListener(type, (e) => errors.push(String(e.message ?? e.reason ?? e.violatedDirective ?? e.type)), true)`

var closeBrowser = func() {}

// browser starts the one Chromium that all tests share.
var browser = sync.OnceValues(func() (context.Context, error) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	ctx, cancel := chromedp.NewContext(ctx)
	closeBrowser = func() { cancel(); stop() }
	return ctx, chromedp.Do(ctx, chromedp.Navigate("about:blank"))
})

func TestMain(m *testing.M) {
	defer func() { closeBrowser() }()
	m.Run()
}

// The screens that tests use.
var (
	desktop = chromedp.EmulateViewport(1440, 1000)
	phone   = chromedp.EmulateViewport(390, 800, chromedp.EmulateMobile, chromedp.EmulateTouch)
)

// A tab is one page in Chromium. A script error in it fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, screen chromedp.Action[chromedp.Void], url string) *tab {
	t.Helper()
	ctx, err := browser()
	if err != nil {
		testserver.Unavailable(t, "chromium", err)
	}
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)

	tab := &tab{t, ctx}
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: noteErrors})
	require.NoError(t, err)
	// Each tab then behaves as the one in front.
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	run(tab, screen)
	run(tab, chromedp.Navigate(url))
	t.Cleanup(func() { assert.Empty(t, evaluate[[]string](tab, "errors")) })
	return tab
}

func run[T any](tab *tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, waitLimit)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(tab.t, err)
	return result
}

func evaluate[T any](tab *tab, script string) T {
	tab.t.Helper()
	return run(tab, chromedp.Evaluate[T](script))
}

func (tab *tab) await(condition string) {
	tab.t.Helper()
	for until := time.Now().Add(waitLimit); !evaluate[bool](tab, "Boolean("+condition+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(until) {
			tab.t.Fatalf("never true: %s\nThe page says:\n%s", condition, tab.text("body"))
		}
	}
}

// element returns a script's expression for the first element that fits.
func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

func (tab *tab) text(selector string) string {
	tab.t.Helper()
	return evaluate[string](tab, element(selector)+`?.innerText ?? ""`)
}

func (tab *tab) awaitText(selector, text string) {
	tab.t.Helper()
	tab.await(fmt.Sprintf("%s?.checkVisibility() && %[1]s.innerText.includes(%q)", element(selector), text))
}

// click finds and clicks in one step, since rows may move between two.
func (tab *tab) click(selector string) {
	tab.t.Helper()
	tab.await(fmt.Sprintf("%s?.checkVisibility() && (%[1]s.click(), true)", element(selector)))
}

// fill replaces a field's text, as pasting does.
func (tab *tab) fill(selector, text string) {
	tab.t.Helper()
	tab.await(fmt.Sprintf(`((field) => field?.checkVisibility() && (field.value = %q, field.dispatchEvent(new Event("input", {bubbles: true}))))(%s)`, text, element(selector)))
}

// look checks that the page fits the screen's width. If SLUICE_TEST_SCREENSHOTS
// names a directory, it saves a picture there for a person to look at.
func (tab *tab) look(name string) {
	tab.t.Helper()
	assert.LessOrEqual(tab.t, evaluate[int](tab, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), 0, "%s scrolls sideways", name)
	if dir := os.Getenv("SLUICE_TEST_SCREENSHOTS"); dir != "" {
		name = fmt.Sprintf("%s-%d.png", name, evaluate[int](tab, "innerWidth"))
		require.NoError(tab.t, os.WriteFile(filepath.Join(dir, name), run(tab, chromedp.FullScreenshot(100)), 0o600))
	}
}
