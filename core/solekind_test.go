package core_test

import (
	"testing"

	"github.com/sluice/sluice/core"
)

func TestSoleKind(t *testing.T) {
	var rules core.Rules
	for i, step := range []struct {
		add  []core.Rule
		want core.Kind
	}{
		{nil, ""},
		{[]core.Rule{core.FlowRule{}, core.FlowRule{}}, core.KindFlow},
		{[]core.Rule{core.DegradeRule{}}, ""},
	} {
		rules.Add(step.add...)
		if got := rules.SoleKind(); got != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}
