package adapter

import (
	"os/exec"
	"strings"
	"testing"
)

// A program links only the framework that it uses.
func TestEachAdapterImportsOnlyItsOwnFramework(t *testing.T) {
	frameworks := map[string]string{"sluicegin": "gin-gonic/gin", "sluiceecho": "labstack/echo", "sluicegrpc": "google.golang.org/grpc"}
	for _, adapter := range []string{"sluicehttp", "proxy", "sluicegin", "sluiceecho", "sluicegrpc"} {
		imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./"+adapter).Output()
		if err != nil {
			t.Fatal(err)
		}
		for owner, framework := range frameworks {
			if linked := strings.Contains(string(imports), framework); linked != (owner == adapter) {
				t.Errorf("%s links %s: %v", adapter, framework, linked)
			}
		}
	}
}
