package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// Plain structs with the fields that each document has.
type (
	plainFlow struct {
		Resource, LimitApp               string
		Count                            float64
		Grade, Strategy, ControlBehavior int
		ClusterMode                      bool
	}
	plainEntity struct {
		plainFlow
		ID, Port, GmtCreate, GmtModified int64
		App, IP                          string
		ClusterConfig                    struct {
			FallbackToLocalWhenFail                                bool
			SampleCount, Strategy, ThresholdType, WindowIntervalMs int
		}
	}
	plainGolang struct {
		Resource                                                  string
		Threshold                                                 float64
		TokenCalculateStrategy, ControlBehavior, StatIntervalInMs int
	}
	plainDegrade struct {
		Resource                                            string
		Count, SlowRatioThreshold                           float64
		Grade, TimeWindow, MinRequestAmount, StatIntervalMs int
	}
	plainParam struct {
		Resource                       string
		Count                          float64
		Grade, ParamIdx, DurationInSec int
		ParamFlowItemList              []struct {
			Object, ClassType string
			Count             int
		}
	}
)

// Rules as formats of a serial number and a limit.
const (
	flowRule   = `{"resource":"/api/v1/orders/%d","limitApp":"default","grade":1,"count":%d,"strategy":0,"controlBehavior":0,"clusterMode":false}`
	shortRule  = `{"resource":"/api/v1/orders/%d","count":%d}`
	golangRule = `{"resource":"/api/v1/orders/%d","threshold":%d,"tokenCalculateStrategy":0,"controlBehavior":0,"statIntervalInMs":1000}`
	entityRule = `{"app":"shop","clusterConfig":{"fallbackToLocalWhenFail":true,"sampleCount":10,"strategy":0,"thresholdType":0,` +
		`"windowIntervalMs":1000},"clusterMode":false,"controlBehavior":0,"count":%[2]d.0,"gmtCreate":1710000031676,` +
		`"gmtModified":1710000531676,"grade":1,"id":%[1]d,"ip":"192.0.2.14","limitApp":"default","port":8721,` +
		`"resource":"/api/v1/orders/%[1]d","strategy":0}`
	degradeRule = `{"resource":"/api/v1/orders/%d","grade":0,"count":%d,"slowRatioThreshold":0.5,"timeWindow":10,` +
		`"minRequestAmount":5,"statIntervalMs":1000}`
	paramRule = `{"resource":"/api/v1/orders/%d","grade":1,"count":%d,"paramIdx":0,"durationInSec":1,` +
		`"paramFlowItemList":[{"object":"42","classType":"long","count":900}]}`
)

// editions returns two documents that differ in the limit of one rule.
func editions(rule string, n int) (documents [2][]byte) {
	for edition := range documents {
		rules := make([]string, n)
		for i := range rules {
			rules[i] = fmt.Sprintf(rule, i, 100+i%900)
		}
		rules[n/2] = fmt.Sprintf(rule, n/2, 1+edition)
		documents[edition] = []byte("[" + strings.Join(rules, ",") + "]")
	}
	return documents
}

func indented(b *testing.B, documents [2][]byte) [2][]byte {
	b.Helper()
	for i, document := range documents {
		var out bytes.Buffer
		if err := json.Indent(&out, document, "", "  "); err != nil {
			b.Fatal(err)
		}
		documents[i] = out.Bytes()
	}
	return documents
}

// BenchmarkChangeOneRule times a document from bytes to enforced, as a binding
// applies it, against encoding/json merely unmarshalling it.
func BenchmarkChangeOneRule(b *testing.B) {
	timeChange[plainFlow](b, "flow-100", editions(flowRule, 100))
	timeChange[plainFlow](b, "flow-10000", editions(flowRule, 10_000))
	timeChange[plainFlow](b, "flow-100000", editions(flowRule, 100_000))
	timeChange[plainFlow](b, "indented-10000", indented(b, editions(flowRule, 10_000)))
	timeChange[plainFlow](b, "two-fields-10000", editions(shortRule, 10_000))
	timeChange[plainEntity](b, "dashboard-10000", editions(entityRule, 10_000))
	timeChange[plainGolang](b, "golang-10000", editions(golangRule, 10_000))
	timeChange[plainDegrade](b, "degrade-10000", editions(degradeRule, 10_000))
	timeChange[plainParam](b, "param-10000", editions(paramRule, 10_000))
}

func timeChange[Plain any](b *testing.B, name string, documents [2][]byte) {
	b.Helper()
	b.Run(name+"/sluice", func(b *testing.B) {
		engine := engineWith(b, core.Rules{})
		apply := func(document []byte) {
			rules, err := converter.Decode(document, converter.WithWarnings(func(p converter.Problem) { b.Error(p) }))
			if err == nil {
				err = engine.Load("bench", rules)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
		apply(documents[1])
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			apply(documents[i%2])
		}
	})
	b.Run(name+"/encoding-json", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			var rules []Plain
			if err := json.Unmarshal(documents[i%2], &rules); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkReadYAML times YAML to typed rules, against the parser alone filling plain structs.
func BenchmarkReadYAML(b *testing.B) {
	var document []byte
	for i := range 10_000 {
		document = fmt.Appendf(document, "- resource: /api/v1/orders/%d\n  count: %d\n", i, 100+i%900)
	}
	b.Run("sluice", func(b *testing.B) {
		for b.Loop() {
			if _, err := converter.Decode(document); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("go-yaml", func(b *testing.B) {
		for b.Loop() {
			var rules []plainFlow
			if err := yaml.Unmarshal(document, &rules); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkPatch times an edit of a document's text, of one rule and of all.
func BenchmarkPatch(b *testing.B) {
	for _, size := range []struct{ rules, edited int }{{100, 1}, {10_000, 1}, {10_000, 10_000}} {
		b.Run(fmt.Sprintf("%d-of-%d", size.edited, size.rules), func(b *testing.B) {
			document := indented(b, editions(flowRule, size.rules))[0]
			rules, err := converter.Decode(document)
			if err != nil {
				b.Fatal(err)
			}
			for i := range size.edited {
				rules.Flow[i].Count++
			}
			for b.Loop() {
				if _, err := converter.Patch(document, rules); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
