package start

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin/fleet"
	"github.com/sluice/sluice/datasource"
	_ "github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/testserver"
)

const (
	waitLimit = time.Minute
	tick      = 20 * time.Millisecond
)

// documents are the five that a Spring Cloud Alibaba service usually has, by rule-type.
var documents = map[string]string{
	"flow":       `[{"resource": "/orders/{id}", "count": 0}]`,
	"degrade":    `[{"resource": "stock", "grade": 1, "count": 0.5, "timeWindow": 10}]`,
	"param-flow": `[{"resource": "order", "paramIdx": 0, "count": 10}]`,
	"authority":  `[{"resource": "/admin", "limitApp": "ops", "strategy": 0}]`,
	"system":     `[{"qps": 5000}]`,
}

func dataID(server *testserver.Server, kind string) testserver.NacosConfig {
	return testserver.NacosConfig{Server: server, Group: "SENTINEL_GROUP", DataID: "orders-" + kind + "-rules"}
}

func rulesAt(host string) string {
	return "nacos://" + host + "/orders-{kind}-rules?group=SENTINEL_GROUP"
}

func TestNacos(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	server := testserver.Nacos(t)
	for kind, text := range documents {
		require.NoError(t, dataID(server, kind).Put([]byte(text)))
	}
	t.Run("TheDeploymentInTheDocs", func(t *testing.T) { deployment(t, server) })
	t.Run("FiveDataIDsThroughOutages", func(t *testing.T) { fiveDataIDs(t, server) })
}

func start(t *testing.T, options sluice.Options) *sluice.Guard {
	t.Helper()
	options.Admin, options.Logger = "0", slog.New(slog.NewTextHandler(t.Output(), nil))
	began := time.Now()
	guard, err := sluice.Start(t.Context(), &options)
	require.NoError(t, err)
	t.Logf("started in %v", time.Since(began))
	t.Cleanup(func() { assert.NoError(t, guard.Close()) })
	return guard
}

func await(t *testing.T, guard *sluice.Guard, what string, ok func(datasource.Status) bool) {
	t.Helper()
	require.Eventually(t, func() bool { return ok(guard.Sources()[0].Status()) }, waitLimit, tick, what)
}

func fiveDataIDs(t *testing.T, server *testserver.Server) {
	link := testserver.NewNacosProxy(t, server.Addr)
	options := sluice.Options{Rules: []string{rulesAt(link.Addr)}, CopyDir: t.TempDir(), StartUnready: true}
	first := start(t, options)
	await(t, first, "five documents", func(s datasource.Status) bool { return s.Rules == 5 && s.Health == datasource.OK })
	require.NoError(t, dataID(server, "system").Put([]byte(`[{"qps": 1}, {"maxThread": 1}]`)))
	await(t, first, "a change", func(s datasource.Status) bool { return s.Rules == 6 })
	assert.Equal(t, 1, link.Connections())
	require.NoError(t, first.Close())

	// The time that a start takes is logged here, and checked on a fake clock in the root package.
	redis := testserver.NewProxy(t, testserver.Redis(t).Addr)
	options.StartUnready, options.App, options.Redis = false, "orders", "redis://"+redis.Addr
	for name, fail := range map[string]func(*testserver.Proxy){"down": (*testserver.Proxy).Cut, "frozen": (*testserver.Proxy).Freeze} {
		t.Log("Nacos and Redis are", name)
		fail(link)
		fail(redis)
		guard := start(t, options)
		assert.Len(t, guard.Engine().Rules(), 6, name)
		link.Heal()
		redis.Heal()
		await(t, guard, "recovery", func(s datasource.Status) bool { return s.Health == datasource.OK && !s.FromCopy })
		require.NoError(t, guard.Close())
	}

	for kind := range documents { // what an instance finds when Nacos has come back empty
		require.NoError(t, dataID(server, kind).Delete())
	}
	fresh := start(t, sluice.Options{Rules: options.Rules, CopyDir: t.TempDir(), StartUnready: true})
	await(t, fresh, "no documents", func(s datasource.Status) bool { return s.Health == datasource.Missing && s.Rules == 0 })
	restarted := start(t, options)
	await(t, restarted, "the copies", func(s datasource.Status) bool { return s.Health == datasource.Missing })
	assert.Len(t, restarted.Engine().Rules(), 6)

	var addresses []*url.URL
	for _, guard := range []*sluice.Guard{restarted, fresh} {
		address, err := fleet.ParseAddress(guard.AdminURL())
		require.NoError(t, err)
		addresses = append(addresses, address)
	}
	report := fleet.Survey(t.Context(), http.DefaultClient, addresses)
	assert.False(t, report.Agree)
	assert.True(t, report.Instances[0].Current, "the protected instance")
	assert.False(t, report.Instances[1].Current, "the instance with no limits")
}

// container is the part of the documented Deployment that reaches the program.
type container struct {
	Env            []struct{ Name, Value string }
	ReadinessProbe struct {
		HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	} `yaml:"readinessProbe"`
	VolumeMounts []struct {
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

func documentedContainer(t *testing.T) container {
	page, err := os.ReadFile("../../docs/start.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```yaml\n(apiVersion: apps/v1.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	var manifest struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(block[1], &manifest))
	return manifest.Spec.Template.Spec.Containers[0]
}

// deployment runs examples/orders with the documented settings, at local addresses.
func deployment(t *testing.T, server *testserver.Server) {
	program := filepath.Join(t.TempDir(), "orders")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", program, "./examples/orders").CombinedOutput()
	require.NoError(t, err, "%s", output)

	spec, link := documentedContainer(t), testserver.NewNacosProxy(t, server.Addr)
	service, admin, volume := testserver.FreeAddr(t), testserver.FreeAddr(t), t.TempDir()
	local := strings.NewReplacer("nacos:8848", link.Addr, "redis:6379", testserver.Redis(t).Addr,
		":"+spec.ReadinessProbe.HTTPGet.Port, admin, spec.VolumeMounts[0].MountPath, volume)
	awaitStatus := func(url string, status int) {
		t.Helper()
		require.Eventually(t, func() bool {
			response, err := http.Get(url)
			return err == nil && response.Body.Close() == nil && response.StatusCode == status
		}, waitLimit, tick, "%s never gave %d", url, status)
	}
	runPod := func(orderStatus int) {
		t.Helper()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		pod := exec.CommandContext(ctx, program, "-listen", service)
		pod.Stderr, pod.Env = t.Output(), []string{"HOME=" + t.TempDir()}
		for _, variable := range spec.Env {
			pod.Env = append(pod.Env, variable.Name+"="+local.Replace(variable.Value))
		}
		require.NoError(t, pod.Start())
		awaitStatus("http://"+admin+spec.ReadinessProbe.HTTPGet.Path, http.StatusOK)
		awaitStatus("http://"+service+"/orders/7", orderStatus)
		require.NoError(t, pod.Process.Signal(syscall.SIGTERM))
		require.NoError(t, pod.Wait())
	}

	link.Cut()
	runPod(http.StatusOK) // a new pod in an outage runs on the baseline
	link.Heal()
	runPod(http.StatusTooManyRequests)
	link.Cut()
	runPod(http.StatusTooManyRequests) // a restarted container runs on the copy in its volume
}
