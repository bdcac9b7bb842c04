package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// manualBlock matches a code block, and the file name that ends the text before it, if one does.
var manualBlock = regexp.MustCompile("(?s)(?:`([\\w./]+)`:\\s+)?```(\\w+)\n(.*?)```")

// The pages' examples are run as a reader would: each named block is saved, and
// each command must succeed with the output that is shown.
func TestExamplesOfRulesAndReplay(t *testing.T) {
	for _, page := range []string{"rules.md", "replay.md"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join("../../docs", page))
			require.NoError(t, err)
			dir, commands := t.TempDir(), 0
			t.Chdir(dir)
			for _, block := range manualBlock.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\r", ""), -1) {
				file, language, content := block[1], block[2], block[3]
				if file != "" {
					require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
					require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
				}
				if language != "console" {
					continue
				}
				for _, session := range strings.Split(content, "$ sluice ")[1:] {
					command, want, _ := strings.Cut(session, "\n")
					code, stdout, stderr := inspect(t, "", strings.Fields(command)...)
					assert.Equal(t, exitOK, code, stderr)
					assert.Equal(t, want, filepath.ToSlash(strings.ReplaceAll(stdout, dir, "/srv/shop")), command)
					commands++
				}
			}
			assert.GreaterOrEqual(t, commands, 3)
		})
	}
}
