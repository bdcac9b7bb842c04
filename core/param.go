package core

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/core/internal/call"
)

// KindParamFlow is the kind of a [ParamFlowRule].
const KindParamFlow Kind = "param-flow"

// A ParamFlowRule limits each distinct value of one argument apart, so that a
// hot user or product cannot take a whole resource.
type ParamFlowRule struct {
	Resource string
	Regex    bool    // Resource is a pattern for whole names; each match is limited apart
	ParamIdx int     // the argument's position; -1 is the last
	ParamKey string  // a named argument, tried before ParamIdx
	Count    float64 // the limit for each value; above 1 its fraction is dropped
	Grade    Measure

	Duration        time.Duration // the period that Count applies to; default 1 s
	Burst           int64         // a value's bucket holds Count+Burst
	Behavior        Behavior
	MaxQueueingTime time.Duration

	Exceptions []ParamException // of two for one value, the later wins
	Capacity   int              // live values remembered; 0 is the engine's room

	ClusterMode bool
	Cluster     ClusterConfig

	LimitApp string // as in Java, it only tells rules apart: each applies to all callers
	Mode     Mode
	Extra    string
}

// A ParamException gives one value a limit of its own.
type ParamException struct {
	Value Value
	Count int64
	Extra string
}

// WithDefaults returns the rule with each unset field at its default.
func (r ParamFlowRule) WithDefaults() ParamFlowRule {
	r.LimitApp = cmp.Or(r.LimitApp, AllCallers)
	r.Duration = cmp.Or(r.Duration, time.Second)
	r.Cluster.setDefaults()
	return r
}

// Kind returns [KindParamFlow].
func (ParamFlowRule) Kind() Kind { return KindParamFlow }

// String explains the rule in a plain sentence.
func (r ParamFlowRule) String() string {
	r = r.WithDefaults()
	period := r.Duration
	if r.ClusterMode {
		r.Behavior = Reject // a shared limit has no queue
		r.Count, r.Duration = r.Cluster.inWindow(r.Count, r.Grade, period)
	}
	r.Count = wholeAboveOne(r.Count)
	argument := "argument " + strconv.Itoa(r.ParamIdx)
	if r.ParamIdx == -1 {
		argument = "the last argument"
	} else if r.ParamIdx < 0 {
		argument = fmt.Sprintf("argument %d from the end", -r.ParamIdx)
	}
	if r.ParamKey != "" {
		argument = "argument " + quote(r.ParamKey) + " (or else " + argument + ")"
	}

	s := describeResource(r.Resource, r.Regex) + " admits " +
		describeLimit(r.Count, r.Grade, r.Duration) + " for each value of " + argument
	if r.ClusterMode {
		s += r.Cluster.describe()
	}
	s += describeBucket(r.Count, r.Grade, r.Behavior, r.Burst, r.MaxQueueingTime)
	if len(r.Exceptions) > 0 {
		s += ", but " + listOf(r.Exceptions, "and", func(e ParamException) string {
			value := e.Value.String()
			if e.Value.Kind() == StringValue {
				value = quote(value)
			}
			count := float64(e.Count)
			if r.ClusterMode {
				count, _ = r.Cluster.inWindow(count, r.Grade, period)
			}
			return decimal(count) + " for " + value
		})
	}
	return s + r.Mode.describe()
}

// Faults is like [FlowRule.Faults].
func (r ParamFlowRule) Faults() []Fault { return r.check().faults }

func (r ParamFlowRule) check() checker {
	var c checker
	c.resource(r.Resource, r.Regex, r.Mode)
	c.between("ParamIdx", int64(r.ParamIdx), -maxSetting, maxSetting)
	if r.ParamKey != "" && r.ParamIdx > 0 {
		c.conflict("ParamKey", "ParamIdx", "left out when the position is above 0")
	}
	c.limit(r.Count, r.Grade, r.Behavior)
	c.period("Duration", r.Duration)
	c.between("Burst", r.Burst, 0, maxBurst)
	c.wait("MaxQueueingTime", r.MaxQueueingTime)
	c.between("Capacity", int64(r.Capacity), 0, maxSetting)
	for i, exception := range r.Exceptions {
		from, value := len(c.faults), exception.Value
		isNaN := value.kind == RealValue && math.IsNaN(math.Float64frombits(value.bits))
		c.need("Exceptions.Value", value.kind != NullValue && value.kind != ListValue && !isNaN, "a string, number or boolean")
		c.need("Exceptions.Count", exception.Count >= 0, "0 or more")
		c.inItem(from, i)
	}
	if r.Regex {
		c.plainForRegex(r.Behavior, r.ClusterMode)
	}
	if r.ClusterMode {
		c.cluster(&r.Cluster)
	}
	return c
}

func (r ParamFlowRule) normal() ParamFlowRule { return r.WithDefaults() }

func (r ParamFlowRule) clone() ParamFlowRule {
	r.Exceptions = slices.Clone(r.Exceptions)
	return r
}

func (r ParamFlowRule) header() header {
	h := header{resource: r.Resource, regex: r.Regex, mode: r.Mode, period: periodOf(r.Grade, r.Duration)}
	if r.ClusterMode {
		h.shared.flowID = r.Cluster.FlowID
	}
	return h
}

func (r ParamFlowRule) identity(seed maphash.Seed) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	maphash.WriteComparable(&h, [...]uint64{r.subject(seed), uint64(r.Behavior), uint64(r.Mode), uint64(r.Capacity)})
	maphash.WriteComparable(&h, [...]int64{int64(math.Float64bits(r.Count)), int64(r.Duration), r.Burst, int64(r.MaxQueueingTime)})
	if r.ClusterMode {
		maphash.WriteComparable(&h, r.Cluster)
	}
	for _, e := range r.Exceptions {
		maphash.WriteComparable(&h, ParamException{Value: e.Value, Count: e.Count})
	}
	return h.Sum64()
}

func (r ParamFlowRule) subject(seed maphash.Seed) uint64 {
	type subject struct {
		resource, limitApp, key string
		index                   int
		regex, queues           bool
		grade                   Measure
	}
	return maphash.Comparable(seed, subject{r.Resource, r.LimitApp, r.ParamKey, r.ParamIdx, r.Regex, r.Behavior == Queue, r.Grade})
}

func (r ParamFlowRule) sharedLimit() (SharedLimit, bool) {
	return r.limit(), r.ClusterMode
}

// limit describes the rule's limit, whether it is shared or not.
func (r ParamFlowRule) limit() SharedLimit {
	limit := SharedLimit{
		Kind: KindParamFlow, Resource: r.Resource, Grade: r.Grade, Count: r.Count, PerValue: true,
		Exceptions: make(map[Value]int64, len(r.Exceptions)), Capacity: r.Capacity, Config: r.Cluster,
	}
	if r.Grade == Rate {
		limit.Period, limit.Burst = r.Duration, r.Burst
	}
	for _, e := range r.Exceptions {
		limit.Exceptions[e.Value] = e.Count
	}
	return limit
}

func (r ParamFlowRule) compile(c *compiler) error {
	argument := argumentPicker{index: r.ParamIdx, key: r.ParamKey, keyHash: c.path.Hash(r.ParamKey)}
	c.add(call.Step{Checker: c.limitEachValue(argument, r.limit(), r.Behavior, r.MaxQueueingTime)})
	return nil
}

// An argumentPicker picks the argument of a hot-parameter rule.
type argumentPicker struct {
	index   int
	key     string
	keyHash uint64
}

func (p argumentPicker) pick(c *call.Call) (values []Value, source uint64) {
	args := argumentsOf(c)
	if p.key != "" {
		if values = args.byName(p.key); values != nil {
			return values, p.keyHash
		}
	}
	position := p.index
	if position < 0 {
		position += len(args.positional)
	}
	return args.at(p.index), uint64(position)
}
