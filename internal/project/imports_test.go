package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/sluice/sluice/"
	root   = "../.."
)

func goList(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = root
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return string(out)
}

func TestImportsRunOneWay(t *testing.T) {
	// Besides its own packages, each folder may import only these folders and packages.
	allowed := map[string][]string{
		"core":       {"internal/prose"},
		"converter":  {"core", "internal/prose"},
		"datasource": {"core", "converter", "internal"},
		"cluster":    {"core", "internal"},
		"adapter":    {"core", "internal/peer"},
		"admin":      {"core", "converter", "datasource", "internal"},
	}
	folder := func(path string) string { return strings.Split(strings.TrimPrefix(path, module), "/")[0] }
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := strings.Fields(line)
		own := folder(paths[0])
		for _, path := range paths[1:] {
			may, limited := allowed[own]
			inModule, ours := strings.CutPrefix(path, module)
			if limited && ours && folder(path) != own && !slices.Contains(may, folder(path)) && !slices.Contains(may, inModule) {
				t.Errorf("%s imports %s", paths[0], path)
			}
			if own == "core" && (strings.HasPrefix(path, "net") && path != "net/netip" || strings.Contains(path, "json")) {
				t.Errorf("%s imports %s, but the engine knows neither the network nor JSON", paths[0], path)
			}
		}
	}
}

func TestProgramsLinkOnlyWhatTheyUse(t *testing.T) {
	linked := goList(t, "-deps", "./core", "./datasource", "./datasource/file", "./adapter/sluicehttp")
	for _, heavy := range []string{"nacos", "etcd", "consul", "redis", "grpc", "gin-gonic", "labstack", "prometheus", "testcontainers"} {
		if strings.Contains(linked, heavy) {
			t.Errorf("a net/http service with a rule file links %s", heavy)
		}
	}
	if linked := goList(t, "-deps", "./cmd/sluice"); strings.Contains(linked, "testserver") {
		t.Error("the command links test code")
	}
}

// Whatever the root module requires, importing Sluice raises a user's version of.
func TestTheRootModuleRequiresNoFramework(t *testing.T) {
	modules := filesEnding(t, "go.mod")
	for _, heavy := range []string{
		"gin-gonic", "labstack", "gofiber", "cloudwego", "connectrpc", "kratos", "go-chi", "gorilla", "zeromicro",
		"opentelemetry", "testcontainers", "docker", "moby", "k8s.io", "chromedp", "\nreplace",
	} {
		if strings.Contains(modules["go.mod"], heavy) {
			t.Errorf("go.mod has %q", heavy)
		}
	}
}

func TestAdapterModulesCanBeFetched(t *testing.T) {
	for name, text := range filesEnding(t, "go.mod") {
		if strings.HasPrefix(name, "adapter/") && strings.Contains(text, "/sluice v0.0.0\n") {
			t.Errorf("%s requires a version of the root that does not exist; run make pin", name)
		}
	}
}

func TestEveryPackageSaysWhatItIsFor(t *testing.T) {
	if silent := strings.TrimSpace(goList(t, "-f", `{{if and .GoFiles (not .Doc)}}{{.ImportPath}}{{end}}`, "./...")); silent != "" {
		t.Errorf("no package comment:\n%s", silent)
	}
}
