package converter

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluice/sluice/core"
)

// Hot-parameter rules.
var (
	paramDefaults = core.ParamFlowRule{}.WithDefaults()

	paramIdx    = declare("paramIdx", "ParamIdx", whole, required|marker|ownDialect, "the argument's position, from 0; -1 is the last")
	duration    = declare("durationInSec", "Duration", seconds, marker|javaLong, "the seconds that the limit applies to")
	paramShared = []field{
		declare("burstCount", "Burst", whole, marker, "calls allowed above the limit in a burst"),
		maxWait,
		declare("paramKey", "ParamKey", text{}, extension|marker, "a named argument, tried before the position"),
		declare("paramsMaxCapacity", "Capacity", whole, extension|marker, "how many values are remembered; 0 is automatic"),
		mode,
	}
	exceptions = declare("paramFlowItemList", "Exceptions", list{shape: javaException}, marker|ownDialect,
		"values with a limit of their own")

	javaParam = newShape(paramDefaults, slices.Concat([]field{
		resource, regex,
		unusedLimitApp.with(ownDialect),
		paramIdx, grade, count, duration, behavior,
	}, paramShared, []field{exceptions, clusterMode, clusterConfig(paramDefaults.Cluster)})...)

	golangParam = variants(len(measures), golangParamShape)

	paramFormat = newFormat(kindOf[core.ParamFlowRule]{
		shapes: []*shape{javaParam}, golang: golangParam,
		choose: func(d *decoder, golang bool) *shape {
			if golang {
				return d.variant(metricType.key, golangParam)
			}
			return javaParam
		},
		review: (*decoder).reviewParam, compareJava: (*decoder).compareParam, javaHasID: true,
	})
)

func golangParamShape(metric int) *shape {
	defaults := paramDefaults
	defaults.Grade = core.InFlight
	period := duration.with(zeroIsDefault)
	if metric == 1 {
		period = duration.with(required)
	}
	return newShape(defaults, slices.Concat([]field{
		resource, regex, metricType, period, golangBehavior(core.Reject, core.Queue),
		declare("paramIndex", "ParamIdx", whole, marker|ownDialect, paramIdx.about),
		declare(threshold.name, "Count", whole, threshold.traits, threshold.about),
		declare("specificItems", "Exceptions", list{shape: golangException}, marker|ownDialect, exceptions.about),
	}, paramShared)...)
}

// Exceptions.
var (
	exceptionValue = declare("object", "", scalar{}, required, "the value, as text").spelt(spellExceptionValue)
	exceptionClass = declare("classType", "", text{}, 0,
		"the value's Java type, such as int, long, double or boolean; any other is a string").spelt(spellExceptionClass)
	valStr  = declare("valStr", "", scalar{}, required, exceptionValue.about)
	valKind = declare("valKind", "", selector("int", "string", "bool", "float"), 0, "the value's type")

	javaException = relate(
		newShape(core.ParamException{}, exceptionValue, exceptionClass,
			declare(count.name, "Count", whole, required, "the value's limit")).then(finishJavaException),
		golangException)
	golangException = newShape(core.ParamException{}, valKind, valStr,
		declare(threshold.name, "Count", whole, required, "the value's limit")).then(finishGolangException)
)

// integerClasses gives the bits of Java's integer types.
var integerClasses = map[string]int{
	"byte": 8, "java.lang.Byte": 8, "short": 16, "java.lang.Short": 16,
	"int": 32, "java.lang.Integer": 32, "long": 64, "java.lang.Long": 64,
}

func finishJavaException(d *decoder, o *object) {
	var class string
	if v := o.find(exceptionClass.key); v != nil {
		class = d.string(v)
	}
	d.readExceptionValue(o, o.find(exceptionValue.key), class)
}

func finishGolangException(d *decoder, o *object) {
	classes := [...]string{"long", "java.lang.String", "boolean", "double"}
	var class string
	if kind, _ := d.integer(o.find(valKind.key)); kind >= 0 && kind < int64(len(classes)) {
		class = classes[kind]
	}
	v := o.find(valStr.key)
	if d.readExceptionValue(o, v, class); v == nil {
		return
	}
	if b, err := strconv.ParseBool(d.string(v)); err == nil && class == "boolean" {
		typed[core.ParamException](o).Value = core.ValueOf(b) // Go also takes 1 and t
	} else if written := quoteJSON(d.string(v)); written != spellExceptionValue(o.pointer()) {
		d.keep(exceptionValue.key, []byte(written))
	}
}

// readExceptionValue reads a value's text as the Java type class.
func (d *decoder) readExceptionValue(o *object, v value, class string) {
	e := typed[core.ParamException](o)
	e.Value = core.ValueOf("") // so that an error is not reported twice
	if v == nil {
		return
	}
	content := d.string(v)
	switch bits := integerClasses[class]; {
	case strings.TrimSpace(content) == "":
		d.refuse(o, v, "a value that is not blank")
	case bits > 0:
		n, err := strconv.ParseInt(content, 10, bits)
		if err != nil {
			d.refuse(o, v, "a whole number of up to "+strconv.Itoa(bits)+" bits, as its type says")
		}
		e.Value = core.ValueOf(n)
	case class == "double", class == "float", class == "java.lang.Double", class == "java.lang.Float":
		n, ok := parseDecimal(content)
		if !ok {
			d.refuse(o, v, "a finite number, as its type says")
		}
		e.Value = core.ValueOf(n)
	case class == "boolean", class == "java.lang.Boolean":
		e.Value = core.ValueOf(strings.EqualFold(content, "true"))
	case class == "char":
		e.Value = core.ValueOf(string([]rune(content)[:1]))
	default:
		e.Value = core.ValueOf(content)
	}
}

func spellExceptionValue(exception any) string {
	e, _ := exception.(*core.ParamException)
	return quoteJSON(e.Value.String())
}

func spellExceptionClass(exception any) string {
	switch e, _ := exception.(*core.ParamException); e.Value.Kind() {
	case core.IntValue:
		if _, err := strconv.ParseInt(e.Value.String(), 10, 32); err != nil {
			return `"long"`
		}
		return `"int"`
	case core.RealValue:
		return `"double"`
	case core.BoolValue:
		return `"boolean"`
	default:
		return `"java.lang.String"`
	}
}

// quoteJSON leaves invalid UTF-8 as it is, for Encode's last check to refuse.
func quoteJSON(s string) string {
	quoted, err := jsontext.AppendQuote(nil, s)
	if err != nil {
		return `"` + s + `"`
	}
	return string(quoted)
}

func (d *decoder) reviewParam(r *core.ParamFlowRule) {
	d.reviewResource(r.Resource, r.Regex)
	d.reviewLimit(r.Count, r.Grade, r.Behavior)
	d.reviewUnusedCallers()
	switch {
	case r.Grade == core.Rate && r.ClusterMode:
		d.reviewShared("Behavior", r.Behavior != core.Reject)
		if r.Cluster.Window > r.Duration && r.Count != math.Floor(r.Count) {
			d.warnField("Count", fmt.Sprintf("is for each %v, as are the exceptions, and is rounded down over the window", r.Duration),
				`give a whole count, and its period as "durationInSec"`)
		}
	case r.Grade == core.Rate:
		d.reviewBucket(r.Count, r.Behavior, r.Burst, r.MaxQueueingTime)
	case d.rule.golang && d.rule.find(metricType.key) == nil:
		d.warnField("Grade", "is absent, so calls in flight are limited, not their rate", "add it")
	}
	if len(r.Exceptions) < 2 {
		return
	}
	seen := make(map[core.Value]bool, len(r.Exceptions))
	for i, e := range r.Exceptions {
		if seen[e.Value] {
			d.warnItem("Exceptions.Count", i, "replaces an earlier limit for "+quote(e.Value.String()), "keep one")
		}
		seen[e.Value] = true
	}
}

func (d *decoder) compareParam(r *core.ParamFlowRule) {
	if r.Grade == core.Rate && !r.ClusterMode {
		d.compareBucket(r.Count, r.Duration, r.Behavior)
	}
	for i, e := range r.Exceptions {
		if r.Grade == core.Rate && r.Behavior == core.Queue {
			d.comparePace("Exceptions.Count", i, float64(e.Count), r.Duration)
		}
		if e.Value.Kind() == core.IntValue || e.Value.Kind() == core.RealValue || strings.Contains(e.Extra, `"classType":"char"`) {
			d.noteDifference("Exceptions", `in Java an exception applies only to an argument of exactly its "classType": "long" misses an int`)
		}
	}
	if r.ParamIdx < 0 {
		d.noteDifference("ParamIdx", "Java turns a negative position into a fixed one at the first call, which is wrong for calls with more or fewer arguments")
	}
	if all := d.rules.ParamFlow; earlierRule(d, all, r.Resource) != nil || len(all) > 1 && (r.Regex || all[0].Regex) {
		d.noteDifference("Resource", spendsWhenRefused)
	}
	if !r.ClusterMode {
		return
	}
	if fallback := d.locate("Cluster.PassWhenDown", 0); fallback.member == nil {
		d.noteDifference("Cluster", `while its token server is unreachable Java admits every call, unless "fallbackToLocalWhenFail" is written out`)
	}
	if r.Grade == core.Rate && (r.Duration != time.Second || r.Burst > 0) {
		d.noteDifference("ClusterMode", `Java's own token server ignores "durationInSec" and "burstCount", and admits the count each second`)
	}
}
