package core

import (
	"errors"
	"fmt"
	"math"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/pathmatch"
)

// Bounds that keep the engine's sums from overflowing and its windows small.
const (
	maxDuration = math.MaxInt32 * time.Second // Java's longest, about 68 years
	maxSetting  = math.MaxInt32
	maxBurst    = 1 << 53
	maxBuckets  = 1000
)

// The memory that compiled patterns may take. An everyday pattern takes about 10 KB.
const (
	maxPatternBytes  = 8 << 20
	maxPatternsBytes = 192 << 20 // all of one source's together
)

// A checker gathers the faults of one rule.
type checker struct {
	faults []Fault

	patternBytes int64  // the memory that its patterns will take
	patternField string // one of them
}

func (c *checker) need(field string, ok bool, want string) {
	if !ok {
		c.conflict(field, "", want)
	}
}

func (c *checker) conflict(field, with, want string) {
	c.faults = append(c.faults, Fault{Field: field, With: with, Want: want})
}

// inItem marks the faults from position first on as belonging to one item of a list.
func (c *checker) inItem(first, index int) {
	for i := first; i < len(c.faults); i++ {
		c.faults[i].Item = index
	}
}

func (c *checker) known(field string, ok bool) { c.need(field, ok, "one of its type's constants") }

func (c *checker) amount(field string, n float64) {
	c.need(field, n >= 0 && n <= math.MaxFloat64, "a finite number, 0 or more")
}

func (c *checker) ratio(field string, n float64) {
	c.need(field, n >= 0 && n <= 1, "a share from 0 to 1, such as 0.8 for 80%")
}

func (c *checker) period(field string, d time.Duration) {
	c.need(field, d >= time.Millisecond && d <= maxDuration, "a time from 1 ms to 68 years")
}

func (c *checker) wait(field string, d time.Duration) {
	c.need(field, d >= 0 && d <= maxDuration, "a time from 0 to 68 years")
}

func (c *checker) between(field string, n, least, most int64) {
	if n < least || n > most {
		c.outside(field, least, most)
	}
}

// outside is apart so that between is inlined.
func (c *checker) outside(field string, least, most int64) {
	c.conflict(field, "", fmt.Sprintf("from %d to %d", least, most))
}

func (c *checker) resource(name string, regex bool, mode Mode) {
	c.need("Resource", !blank(name), "a name")
	c.known("Mode", mode <= Off)
	if regex {
		c.regex("Resource", name)
	}
}

func (c *checker) limit(count float64, grade Measure, behavior Behavior) {
	c.amount("Count", count)
	c.known("Grade", grade <= InFlight)
	c.known("Behavior", behavior <= WarmUpQueue)
}

func (c *checker) regex(field, pattern string) {
	bytes, err := pathmatch.RegexSize(pattern)
	c.pattern(field, bytes, err)
}

// pattern notes the size of a pattern, or why it cannot be compiled.
func (c *checker) pattern(field string, bytes int64, err error) {
	switch bad, isSyntax := errors.AsType[*syntax.Error](err); {
	case isSyntax:
		c.conflict(field, "", fmt.Sprintf("a regex in Go's syntax (%s: %s)", bad.Code, quote(bad.Expr)))
	case err != nil:
		c.conflict(field, "", "a valid pattern ("+err.Error()+")")
	case bytes > maxPatternBytes:
		c.conflict(field, "", fmt.Sprintf("a simpler pattern: this one needs %d MiB of memory, and one may have %d", bytes>>20, maxPatternBytes>>20))
	default:
		c.patternBytes, c.patternField = c.patternBytes+bytes, field
	}
}

func (c *checker) plainForRegex(behavior Behavior, clusterMode bool) {
	if behavior != Reject {
		c.conflict("Behavior", "Regex", "plain rejection in a regex rule")
	}
	if clusterMode {
		c.conflict("ClusterMode", "Regex", "false in a regex rule")
	}
}

func (c *checker) cluster(config *ClusterConfig) {
	if config.FlowID <= 0 {
		c.conflict("Cluster.FlowID", "ClusterMode", "a number above 0 that no other rule of the kind has")
	}
	c.sharedWindow(config)
}

func (c *checker) sharedWindow(config *ClusterConfig) {
	c.between("Cluster.SampleCount", int64(config.SampleCount), 1, maxBuckets)
	c.period("Cluster.Window", config.Window)
	if n := config.SampleCount; n > 0 && n <= maxBuckets && config.Window%(time.Duration(n)*time.Millisecond) != 0 {
		c.conflict("Cluster.SampleCount", "Cluster.Window", "a divisor of the window's milliseconds")
	}
}

func blank(s string) bool {
	startsVisibly := s != "" && s[0] > ' ' && s[0] <= '~'
	return !startsVisibly && strings.TrimSpace(s) == ""
}
