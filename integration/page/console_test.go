package page

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/admin/console"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/etcd"
	_ "github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/admintest"
	"github.com/sluice/sluice/internal/testserver"
)

var (
	ana = console.User{Name: "ana", Token: "ana-0123456789abcdefghij", Editor: true}
	ben = console.User{Name: "ben", Token: "ben-0123456789abcdefghij", Editor: true}
	vic = console.User{Name: "vic", Token: "vic-0123456789abcdefghij"}
)

// A service is two instances that follow a {kind} source, and their console.
type service struct {
	t         *testing.T
	rules     string
	instances []*admintest.Process
	servers   []*httptest.Server
	console   *httptest.Server
	url       string
	logs      *admintest.Process
}

func startService(t *testing.T, rules, flowDocument string) *service {
	s := &service{t: t, rules: rules, logs: admintest.Start(t)}
	_, err := s.document("flow").Write(t.Context(), []byte(flowDocument), datasource.Absent)
	require.NoError(t, err)
	options := &console.Options{Writes: true, Users: []console.User{ana, ben, vic}, Logger: s.logs.Logger}
	for range 2 {
		p := admintest.Start(t)
		server, url := serve(t, admin.New(p.Engine, admin.WithSources(p.Follow(rules))))
		s.instances, s.servers, options.Instances = append(s.instances, p), append(s.servers, server), append(options.Instances, url)
	}
	c, err := console.New([]*datasource.Source{open(t, rules)}, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	s.console, s.url = serve(t, c)
	return s
}

func open(t *testing.T, url string) *datasource.Source {
	source, err := datasource.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func (s *service) document(kind string) *datasource.Source {
	return open(s.t, strings.Replace(s.rules, "{kind}", kind, 1))
}

func (s *service) stored(kind string) string {
	stored, err := s.document(kind).Read(s.t.Context())
	require.NoError(s.t, err)
	return string(stored.Data)
}

func (s *service) keepCalling(resources ...string) {
	keepCalling(s.t, func() {
		for _, p := range s.instances {
			for _, resource := range resources {
				p.Call(1, resource, nil)
			}
		}
	})
}

func (s *service) signIn(screen chromedp.Action[chromedp.Void], user console.User) *tab {
	tab := openTab(s.t, screen, s.url)
	tab.fill(`[name="token"]`, user.Token)
	run(tab, chromedp.KeyEvent(kb.Enter))
	tab.awaitText("#user", user.Name)
	return tab
}

func do(action string) string { return fmt.Sprintf("[data-do=%q]", action) }

func (tab *tab) editorText() string { return evaluate[string](tab, element("#text")+".value") }

func (tab *tab) awaitEditor(text string) {
	tab.t.Helper()
	tab.await(fmt.Sprintf("%s.value.includes(%q) && !%[1]s.readOnly", element("#text"), text))
}

// publish clicks through a review, and waits until both instances run the result.
func (tab *tab) publish() {
	tab.t.Helper()
	tab.click(do("publish") + `[aria-disabled="false"]`)
	tab.awaitText("#step", "on 2 of 2 instances")
}

// tabTo presses Tab until the focus is on an element that fits.
func (tab *tab) tabTo(selector string) {
	tab.t.Helper()
	tab.await(element(selector) + "?.checkVisibility()")
	for range 100 {
		if evaluate[bool](tab, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return
		}
		run(tab, chromedp.KeyEvent(kb.Tab))
	}
	tab.t.Fatalf("the keyboard cannot reach %s", selector)
}

func (tab *tab) press(selector string) {
	tab.t.Helper()
	tab.tabTo(selector)
	run(tab, chromedp.KeyEvent(kb.Enter))
}

const flowRules = `[
  // Agreed with the payments team.
  {"resource": "checkout", "count": 5}
]
`

func fileStore(t *testing.T) string { return filepath.Join(t.TempDir(), "{kind}.json") }

func needsCI(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("CI") == "" {
		t.Skipf("skipped without CI=1, since %s", why)
	}
}

func TestConsoleOnEtcd(t *testing.T) {
	t.Parallel()
	editAndRollBack(t, desktop, "etcd://"+testserver.Etcd(t).Addr+"/orders-{kind}-rules")
}

func TestConsoleOnNacos(t *testing.T) {
	needsCI(t, "Nacos is a large server")
	testserver.SkipIfNacosSDKRaces(t)
	t.Parallel()
	editAndRollBack(t, desktop, "nacos://"+testserver.Nacos(t).Addr+"/orders-{kind}-rules")
}

func TestConsoleOnAPhone(t *testing.T) {
	needsCI(t, "the browser tests would take too long")
	t.Parallel()
	editAndRollBack(t, phone, fileStore(t))
}

// editAndRollBack has two editors change one document at once, and then undo it.
func editAndRollBack(t *testing.T, screen chromedp.Action[chromedp.Void], rules string) {
	s := startService(t, rules, flowRules)
	s.keepCalling("checkout", "search")
	first, second := s.signIn(screen, ana), s.signIn(screen, ben)
	first.awaitText("#documents", "on 2 of 2 instances")
	first.awaitText("#blocks", "checkout")
	first.look("fleet")
	for _, tab := range []*tab{first, second} {
		tab.click("#documents " + do("edit"))
		tab.awaitEditor("payments team")
	}

	first.fill("#text", strings.Replace(flowRules, "5", `"many"`, 1))
	first.awaitText("#problems", "Line 3")
	assert.Equal(t, `"count"`, first.text("#marks mark"))
	first.look("editor-error")

	firstText, secondText := strings.Replace(flowRules, "5", "50", 1), strings.Replace(flowRules, "5", "70", 1)
	for tab, text := range map[*tab]string{first: firstText, second: secondText} {
		tab.fill("#text", text)
		tab.awaitText("#problems", "Valid, with 1 rule.")
		tab.click(do("review"))
		tab.awaitText("#step", `Before: "checkout" admits 5 calls a second`)
	}
	first.look("review")
	first.publish()
	first.awaitText("#history", "by ana")
	assert.Equal(t, !strings.Contains(rules, "://"), strings.Contains(first.text("#history"), "this console has seen"), "whose history it is")
	first.look("published")
	assert.Regexp(t, `msg=published author=ana .*50`, s.logs.Log())

	second.click(do("publish"))
	second.awaitText("#step", "Somebody else has published")
	second.awaitText("#step", "admits 50 calls")
	assert.Equal(t, secondText, second.editorText())
	assert.Equal(t, firstText, s.stored("flow"))
	second.look("conflict")
	second.click(do("takeTheirs"))
	second.awaitEditor("50")
	second.awaitText("#set-aside", "70")

	second.click(do("rollBack"))
	second.awaitText("#step", `Before: "checkout" admits 50 calls a second`)
	second.publish()
	assert.Equal(t, flowRules, s.stored("flow"))
	first.awaitEditor(`"count": 5}`) // an editor with no changes of their own follows the store
}

func TestAnEditOutlivesAnOutageOfTheStore(t *testing.T) {
	needsCI(t, "it waits for timeouts")
	t.Parallel()
	etcd := testserver.Etcd(t)
	s := startService(t, "etcd://"+etcd.Addr+"/orders-{kind}-rules", flowRules)
	tab := s.signIn(desktop, ana)
	tab.click("#documents " + do("edit"))
	tab.awaitEditor("checkout")
	text := strings.Replace(flowRules, "5", "50", 1)
	tab.fill("#text", text)
	tab.click(do("review"))
	tab.awaitText("#step", "1 rule changed")

	etcd.Kill()
	tab.click(do("publish"))
	tab.awaitText("#step", "That did not work")
	tab.awaitText("#document-head", "The console cannot read the store.")
	assert.Equal(t, text, tab.editorText())
	tab.look("outage")

	etcd.Start()
	tab.await(`!` + element("#document-head .alert"))
	tab.click(do("review"))
	tab.publish()
	assert.Equal(t, text, s.stored("flow"))
}

func TestAddAShadowRuleAndEnforceItByKeyboard(t *testing.T) {
	needsCI(t, "the browser tests would take too long")
	t.Parallel()
	s := startService(t, fileStore(t), "[\r\n  {\"resource\": \"checkout\",   \"count\": 5}\r\n]\r\n")
	s.keepCalling("search")
	tab := s.signIn(desktop, ana)

	tab.press(do("choose"))
	tab.press(do("addRuleFor"))
	tab.await(`document.activeElement.name === "kind"`)
	tab.awaitText("#resource-traffic", "on each of 2 instances")
	run(tab, chromedp.KeyEvent(kb.Tab+"1"+kb.Tab+" "+kb.Enter)) // one call a second, as a shadow rule
	tab.awaitText("#step", `"search" admits 1 call a second`)
	tab.press(do("publish")) // stops at the risk that Java would enforce it
	tab.await(`document.activeElement.id === "force"`)
	tab.look("risk")
	run(tab, chromedp.KeyEvent(" "))
	tab.press(do("publish"))
	tab.awaitText("#step", "on 2 of 2 instances")

	tab.press(do("showFleet"))
	tab.awaitText("#rules", "Lately")
	tab.look("shadow")
	tab.press(do("enforce"))
	tab.awaitText("#step", "1 rule changed")
	tab.press(do("publish"))
	tab.awaitText("#step", "on 2 of 2 instances")

	stored := s.stored("flow")
	assert.Contains(t, stored, `"checkout",   "count"`)
	assert.Equal(t, strings.Count(stored, "\n"), strings.Count(stored, "\r\n"))
	for _, p := range s.instances {
		assert.Equal(t, core.Enforce, p.Engine.Rules()[1].Mode)
	}
}

func TestTheFormPutsEachKindInItsDocument(t *testing.T) {
	needsCI(t, "the browser tests would take too long")
	t.Parallel()
	s := startService(t, fileStore(t), flowRules)
	tab := s.signIn(phone, ana)
	tab.click("#views " + do("edit"))
	tab.awaitEditor("checkout")
	tab.fill("#text", "[] // not finished")

	for _, c := range []struct{ choice, field, value, sentence string }{
		{"errors", "percent", "7", `"db" is cut off for 10 s when more than 7% of its calls fail`},
		{"slow", "millis", "250", "7% of its calls take over 250 ms"},
		{"quota", "limit", "1000", "1000 "},
	} {
		tab.fill(`[name="resource"]`, "db")
		tab.fill(`[name="kind"]`, c.choice)
		tab.fill(`[name="`+c.field+`"]`, c.value)
		tab.click("#rule-form button")
		tab.awaitText("#step", c.sentence)
		tab.publish()
	}
	assert.Len(t, s.instances[0].Engine.Rules(), 4)
	assert.Equal(t, flowRules, s.stored("flow"))

	tab.click("#document-head " + do("edit"))
	tab.awaitEditor("not finished")
	run(tab, chromedp.Reload())
	tab.awaitEditor("not finished")
}

func TestAViewerSeesTheFleetAndNamesStayText(t *testing.T) {
	t.Parallel()
	hostile := admintest.HostileNames[0]
	s := startService(t, fileStore(t), fmt.Sprintf(`[{"resource":%q,"count":0,"mode":"shadow"}]`, hostile))
	s.keepCalling(admintest.HostileNames...)
	s.instances[1].Load(core.Rules{Degrade: []core.DegradeRule{breakerOn("db")}})
	s.instances[1].Call(5, "db", errWork)
	for _, p := range s.instances {
		p.FillAdaptiveLimit("search", 3)
	}

	tab := openTab(t, phone, s.url)
	tab.fill(`[name="token"]`, "wrong")
	tab.click("#sign-in button")
	tab.awaitText("#sign-in", "That token is not known.")
	tab.look("sign-in")
	tab.fill(`[name="token"]`, vic.Token)
	tab.click("#sign-in button")
	tab.awaitText("#user", "vic, read-only")
	for _, panel := range []string{"#resources", "#rules", "#blocks"} {
		tab.awaitText(panel, "<script>")
	}
	tab.awaitText("#adaptive", "2 in flight of 2 allowed")
	tab.awaitText("#adaptive", "Refused: 6 bulk.")
	tab.awaitText("#breakers", "open on 1 instance")
	tab.awaitText("#rules", "It is on only 1 of 2 instances.")
	assert.Empty(t, tab.text(do("enforce")))

	healthy := s.servers[0].Listener.Addr().String()
	s.servers[1].Close()
	tab.awaitText("#fleet-alerts", "No answer from 1 of 2 instances.")
	tab.look("instance-down")
	tab.click(do("showInstance") + `[data-to^="` + healthy + `"]`)
	tab.awaitText("#fleet-alerts", "You see only this instance: "+healthy)
	tab.awaitText("#sources", "1 rule")
	tab.look("instance")
	evaluate[bool](tab, "history.back(), true")
	tab.awaitText("#fleet-alerts", "No answer from")

	tab.click("#documents " + do("edit"))
	tab.awaitText("#document-head", "You are a viewer.")
	tab.await(element("#text") + `.value.includes("<script>") && ` + element("#text") + ".readOnly")
	assert.Empty(t, tab.text(do("review")))
	assert.Zero(t, evaluate[int](tab, `document.querySelectorAll("body script, img").length`))
	tab.look("viewer")

	s.console.Close()
	tab.awaitText("#contact", "The console does not answer")
}

func TestConsoleWith200InstancesOf1000Resources(t *testing.T) {
	needsCI(t, "it keeps a core busy for a while")
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("200 instances need more than two cores under the race detector; make test runs it again without")
	}
	const alive, dead = 180, 20
	p, names := admintest.Start(t), numbered("GET:/api/v1/items/", 1000)
	var rules core.Rules
	for _, name := range names {
		rules.Flow = append(rules.Flow, core.FlowRule{Resource: name, Count: 1000})
	}
	p.Load(rules)
	for _, name := range names {
		p.Call(1, name, nil)
	}
	file := p.Bind("[]")
	options := new(console.Options)
	for i := range alive + dead {
		// The instances share an engine, which spares the test's memory but not the console.
		server, url := serve(t, admin.New(p.Engine, admin.WithSources(file.Binding)))
		if options.Instances = append(options.Instances, url); i >= alive {
			server.Close()
		}
	}
	c, err := console.New([]*datasource.Source{open(t, file.Path)}, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	_, url := serve(t, c)

	tab := openTab(t, desktop, url)
	tab.awaitText("#fleet-alerts", "No answer from 20 of 200 instances.")
	tab.awaitText("#charts", "180,000 passed")
	assert.Less(t, evaluate[int](tab, `document.querySelectorAll("*").length`), 1500)
	tab.fill("#filter", "items/999")
	tab.await(`document.querySelectorAll("#resources tbody tr").length === 1`)
	tab.look("large-fleet")
}
