package converter_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// Rules that are valid but for what a test adds, and their closing brace.
const (
	flow    = `{"resource":"a","count":1`
	degrade = `{"resource":"a","count":1,"timeWindow":5`
	param   = `{"resource":"a","count":1,"paramIdx":0`
	gateway = `{"resource":"a","count":1,"resourceMode":0`
	goFlow  = `{"resource":"a","threshold":1`
	goBreak = `{"resource":"a","threshold":1,"retryTimeoutMs":2000,"statIntervalMs":1000`
	goParam = `{"resource":"a","threshold":1,"paramIndex":0`
	memory  = `"lowMemUsageThreshold":9,"highMemUsageThreshold":2,"memLowWaterMarkBytes":1,"memHighWaterMarkBytes":5`
)

// TestAccepted gives one rule, and some of what Encode must write of it; null
// is a key that it must not write.
func TestAccepted(t *testing.T) {
	for _, c := range []struct {
		kind       core.Kind
		rule, want string
	}{
		// Values.
		{"", "// a\r" + flow + "} // b\r", `{"count":1}`},
		{"", `/* a */ {"RESOURCE":"a","c\u006funt":"0.5",} // b`, `{"resource":"a","count":0.5}`},
		{"", flow + `,"controlBehavior":"2.0","maxQueueingTimeMs":5e2,"regex":"false"}`, `{"controlBehavior":2,"maxQueueingTimeMs":500}`},
		{"", flow + `,"limitApp":" ","grade":null,"timeWindow":null,"threshold":null}`, `{"limitApp":"default","grade":1,"timeWindow":null}`},
		{"", `{"resource":" //a/*b*/ ","count":1}`, `{"resource":" //a/*b*/ "}`},
		{"", flow + `,"id":{"a":1,"a":2},"port":"x","system":"billing","passCount":3}`, `{"port":"x","system":"billing","passCount":3}`},
		{"", flow + `,"control_behavior":0,"maxQueuingTimeMs":500,"cuont":null}`, `{"controlBehavior":0}`},

		// What is not in effect is not checked, and stays as written.
		{"", flow + `,"warmUpPeriodSec":0,"maxQueueingTimeMs":-1}`, `{"warmUpPeriodSec":0,"maxQueueingTimeMs":-1}`},
		{"", flow + `,"grade":0,"controlBehavior":3,"warmUpPeriodSec":0,"maxQueueingTimeMs":0}`, `{"controlBehavior":3,"allowZeroWait":null}`},
		{"", flow + `,"clusterConfig":{"thresholdType":7,"strategy":1,"sampleCount":0,"flowId":-1,"x":1}}`,
			`{"clusterConfig":{"thresholdType":7,"strategy":1,"sampleCount":0,"flowId":-1,"x":1}}`},
		{"", flow + `,"clusterMode":true,"clusterConfig":{"flowId":1,"resourceTimeout":0}}`,
			`{"clusterConfig":{"resourceTimeout":0,"clientOfflineTime":2000,"fallbackToLocalWhenFail":true}}`},
		{"", degrade + `,"grade":2,"slowRatioThreshold":9,"limitApp":"web"}`, `{"slowRatioThreshold":9,"limitApp":"web"}`},

		// Extensions in Java's dialect.
		{"", flow + `,"statIntervalInMs":1000,"warmUpColdFactor":0,"mode":"shadow"}`, `{"statIntervalInMs":1000,"warmUpColdFactor":0,"mode":"shadow"}`},
		{"", flow + `,` + memory + `}`, `{` + memory + `}`},
		{"", degrade + `,"retryTimeoutMs":3000,"timeoutMs":80}`, `{"timeWindow":5,"retryTimeoutMs":3000,"timeoutMs":80,"opensAtThreshold":null}`},

		// Hot parameters.
		{"", param + `,"clusterMode":true,"clusterConfig":{"flowId":3}}`, `{"limitApp":"default","clusterConfig":{"fallbackToLocalWhenFail":true}}`},
		{"", param + `,"controlBehavior":3,"warmUpPeriodSec":"any"}`, `{"controlBehavior":3,"maxQueueingTimeMs":0,"paramFlowItemList":[]}`},
		{"", param + `,"paramFlowItemList":[{"object":7,"classType":"java.lang.Long","count":"2"},{"object":true,"count":0},` +
			`{"object":"xy","classType":"char","count":1},{"object":"1.50","classType":"float","count":1}]}`,
			`{"paramFlowItemList":[{"object":"7","classType":"java.lang.Long","count":2},{"object":"true"},` +
				`{"object":"xy","classType":"char"},{"object":"1.50","classType":"float"}]}`},

		// System, authority and gateway rules.
		{"", `{"qps":-5,"resource":"x"}`, `{"qps":-5,"avgRt":-1,"strategy":null}`},
		{"", `{"avgLoad":4}`, `{"highestSystemLoad":4,"avgLoad":null}`},
		{"", `{"avgLoad":-2}`, `{"highestSystemLoad":-1}`},
		{"authority", `{"resource":"a","limitApp":"default"}`, `{"limitApp":"default","strategy":0}`},
		{"", gateway + `,"interval":2,"intervalUnit":3}`, `{"intervalSec":172800,"interval":null}`},
		{"", gateway + `,"intervalSec":7,"interval":"x","intervalUnit":9}`, `{"intervalSec":7}`},
		{"", gateway + `,"paramItem":{"index":0}}`, `{"paramItem":{"parseStrategy":0,"matchStrategy":0}}`},
		{"", `{"apiName":"g","predicateItems":[]}`, `{"predicateItems":[]}`},

		// Entities.
		{"", `{"id":1,"count":2.0,"grade":null,"rule":{"id":2,"resource":"a","count":"2","grade":0}}`, `{"id":1,"count":2,"grade":0,"rule":null}`},
		{"", `{"clusterConfig":{"$ref":"$[0].rule.clusterConfig"},"rule":` + param + `,"clusterConfig":{"sampleCount":5}}}`,
			`{"clusterConfig":{"sampleCount":5}}`},

		// sentinel-golang.
		{"", goFlow + `,"tokenCalculateStrategy":1,"warmUpPeriodSec":4}`, `{"controlBehavior":1,"warmUpPeriodSec":4}`},
		{"", goFlow + `,"tokenCalculateStrategy":1,"controlBehavior":1,"warmUpPeriodSec":4}`, `{"controlBehavior":3,"maxQueueingTimeMs":0}`},
		{"", goFlow + `,"tokenCalculateStrategy":2,"controlBehavior":1,` + memory + `}`, `{"controlBehavior":2,` + memory + `}`},
		{"", goFlow + `,` + memory + `}`, `{"lowMemUsageThreshold":null}`},
		{"", goFlow + `,"relationStrategy":1,"refResource":"b","metricType":9}`, `{"strategy":1,"refResource":"b","grade":1,"metricType":null}`},
		{"", goFlow + `,"maxQueuingTimeMs":0}`, `{"grade":1,"maxQueuingTimeMs":null}`},
		{"isolation", goFlow + `}`, `{"grade":0,"count":1,"maxQueueingTimeMs":500}`},
		{"", goBreak + `,"strategy":2,"maxAllowedRtMs":9,"minRequestAmount":0}`,
			`{"grade":2,"count":1,"timeWindow":2,"retryTimeoutMs":null,"minRequestAmount":1,"opensAtThreshold":true}`},
		{"", goParam + `,"durationInSec":0,"paramKey":"uid"}`, `{"grade":0,"durationInSec":1,"paramKey":"uid"}`},
		{"", goParam + `,"specificItems":[{"valStr":5,"threshold":1},{"valKind":2,"valStr":"t","threshold":1},{"valKind":3,"valStr":"2.0","threshold":1}]}`,
			`{"paramFlowItemList":[{"object":"5","classType":"int"},{"object":"true","classType":"boolean"},{"object":"2.0","classType":"double"}]}`},
		{"", `{"metricType":1,"triggerCount":20.2,"strategy":-1}`, `{"avgRt":21,"highestSystemLoad":-1,"strategy":-1}`},
		{"", `{"metricType":2,"triggerCount":0.1}`, `{"maxThread":1}`},
		{"", `{"triggerCount":3}`, `{"highestSystemLoad":3,"strategy":0}`},
	} {
		t.Run(c.rule, func(t *testing.T) {
			rules, err := converter.Decode([]byte(c.rule), converter.WithKind(c.kind))
			require.NoError(t, err)
			assertSubset(t, parse(t, []byte("["+c.want+"]")), parse(t, requireRoundTrip(t, rules, c.kind)))
		})
	}
}

func decode(t *testing.T, document string) core.Rules {
	t.Helper()
	rules, err := converter.Decode([]byte(document))
	require.NoError(t, err)
	return rules
}

// Windows PowerShell's ">" and Notepad's "Unicode" write UTF-16.
func TestUTF16ReadsAsUTF8Does(t *testing.T) {
	const document = "// 限流\r\n[{\"resource\": \"订单/🛒\", \"count\": 5}]\r\n"
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		saved, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(document)
		require.NoError(t, err)
		require.Equal(t, decode(t, document), decode(t, saved))
	}
}

func TestFlowIDKeepsAllItsBits(t *testing.T) {
	for _, id := range []string{`9223372036854775807`, `"9223372036854775807"`, `9223372036854775807.0`} {
		rules := decode(t, flow+`,"clusterMode":true,"clusterConfig":{"flowId":`+id+`}}`)
		require.EqualValues(t, int64(1<<63-1), rules.Flow[0].Cluster.FlowID)
		require.Contains(t, string(requireRoundTrip(t, rules, "")), `"flowId": 9223372036854775807,`)
	}
}

func TestExceptionsAreTyped(t *testing.T) {
	for class, want := range map[string]core.Value{
		"short": core.ValueOf(17), "java.lang.Float": core.ValueOf(17.0), "boolean": core.ValueOf(false),
		"char": core.ValueOf("1"), "Integer": core.ValueOf("17"),
	} {
		rules := decode(t, param+`,"paramFlowItemList":[{"object":"17","classType":"`+class+`","count":1}]}`)
		require.Equal(t, want, rules.ParamFlow[0].Exceptions[0].Value, class)
	}
}

func TestBundle(t *testing.T) {
	shared := flow + `,"clusterMode":true,"clusterConfig":{"flowId":1}}`
	rules := decode(t, `{"$schema":"x", "Flow":[`+shared+`,`+shared+`], "isolation":[`+goFlow+`}],
		"gw-flow":[`+flow+`}], "degrade":[], "system":null}`)
	require.Equal(t, 4, rules.Len(), "repeats are kept")
	require.Equal(t, core.InFlight, rules.Flow[2].Grade)
	assertSubset(t, parse(t, []byte(`{"flow":[{},{},{}],"gw-flow":[{}],"degrade":null}`)), parse(t, requireRoundTrip(t, rules, "")))

	require.Zero(t, decode(t, `{"flow":[]}`))
}
