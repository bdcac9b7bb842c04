package core

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/prose"
)

// This file has the phrases that the sentences of several kinds share.

func (m Mode) describe() string {
	switch m {
	case Shadow:
		return " (shadow: only reports what it would refuse)"
	case Off:
		return " (off)"
	default:
		return ""
	}
}

func describeResource(name string, regex bool) string {
	if regex {
		return "each resource that matches " + quote(name)
	}
	return quote(name)
}

func describeLimit(count float64, grade Measure, period time.Duration) string {
	calls := countOf(count, "call")
	switch {
	case count == 0:
		return "no calls"
	case grade == InFlight:
		return calls + " at a time"
	case period == time.Second:
		return calls + " a second"
	default:
		return calls + " every " + describeTime(period)
	}
}

// describeBucket tells how a hot-parameter or gateway rule spends its rate.
func describeBucket(count float64, grade Measure, behavior Behavior, burst int64, wait time.Duration) string {
	switch {
	case grade == Rate && behavior == Queue:
		return describeQueue(wait)
	case grade == Rate && burst > 0 && count >= 1:
		return fmt.Sprintf(", with bursts of %d more", burst)
	default:
		return ""
	}
}

func describeQueue(wait time.Duration) string {
	if wait == 0 {
		return ", evenly spaced, with no waiting"
	}
	return ", evenly spaced, each waiting up to " + describeTime(wait)
}

// describeTime uses the largest unit that needs no fraction.
func describeTime(d time.Duration) string {
	switch {
	case d == 0 || d%time.Second != 0:
		return decimal(float64(d)/float64(time.Millisecond)) + " ms"
	case d%time.Minute != 0:
		return decimal(d.Seconds()) + " s"
	case d%time.Hour != 0:
		return decimal(d.Minutes()) + " min"
	default:
		return decimal(d.Hours()) + " h"
	}
}

// listOf joins the descriptions of the first few items.
func listOf[T any](items []T, conjunction string, describe func(T) string) string {
	const shown = 5
	var parts []string
	for _, item := range items[:min(len(items), shown)] {
		parts = append(parts, describe(item))
	}
	if len(items) > shown {
		parts = append(parts, fmt.Sprintf("%d more", len(items)-shown))
	}
	if len(parts) == 0 {
		return "nobody"
	}
	return prose.List(parts, conjunction)
}

func countOf(n float64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return decimal(n) + " " + noun
}

func percent(ratio float64) string { return decimal(ratio*100) + "%" }

// decimal leaves out the digits that binary fractions add, as in 0.35 × 100.
func decimal(n float64) string { return strconv.FormatFloat(n, 'g', 15, 64) }

// quote makes a user's text safe and short enough for a log line or a terminal.
func quote(text string) string {
	kept, ellipsis := prose.Clip(text, 200)
	return strconv.Quote(kept) + ellipsis
}
