package core_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// A document of 16 MiB can hold 450,000 plain rules, so each must stay small.
func TestAPlainRuleTakesLittleMemory(t *testing.T) {
	const n = 20_000
	var rules core.Rules
	for i := range n {
		rules.Add(core.FlowRule{Resource: "/r/" + strconv.Itoa(i), Count: 5})
	}
	engine := core.New()
	defer engine.Close()

	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	require.NoError(t, engine.Load("large", rules))
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(rules)
	assert.Less(t, (int64(after.HeapAlloc)-int64(before.HeapAlloc))/n, int64(800), "bytes for each rule")
}
