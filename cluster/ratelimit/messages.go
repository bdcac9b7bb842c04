package ratelimit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/core"
)

// These types are the messages of envoy.service.ratelimit.v3. Envoy's generated
// code would bring six more modules to every program that imports Sluice.

// Limits on a request.
const (
	maxDescriptors  = 256
	maxRequestBytes = 4 << 20
	maxJSONBytes    = 1 << 20
)

var (
	errTooManyDescriptors = fmt.Errorf("a request may have at most %d descriptors", maxDescriptors)
	errTooManyEntries     = fmt.Errorf("a descriptor may have at most %d entries", core.MaxEnvoyEntries)
)

type request struct {
	Domain      string
	Descriptors []descriptor
	HitsAddend  number // 0 stands for 1
}

type descriptor struct {
	Entries        []entry
	Limit          *override // in place of the domain's own
	HitsAddend     *number   // in place of the request's; 0 checks without charging
	IsNegativeHits bool      // the hits are given back
}

type entry struct{ Key, Value string }

type override struct {
	RequestsPerUnit number
	Unit            unit
}

type number uint64

// A unit is an index of units.
type unit uint64

var units = []core.Period{"", core.PerSecond, core.PerMinute, core.PerHour, core.PerDay, core.PerMonth, core.PerYear, core.PerWeek}

func unitOf(period core.Period) unit { return unit(max(0, slices.Index(units, period))) }

func (r *request) check() error {
	switch {
	case r.Domain == "":
		return errors.New("the domain must not be empty")
	case len(r.Descriptors) == 0:
		return errors.New("the list of descriptors must not be empty")
	case len(r.Descriptors) > maxDescriptors:
		return errTooManyDescriptors
	}
	for _, d := range r.Descriptors {
		if len(d.Entries) > core.MaxEnvoyEntries {
			return errTooManyEntries
		}
		if d.Limit != nil && (d.Limit.Unit == 0 || d.Limit.Unit >= unit(len(units))) {
			return errors.New("a descriptor's limit needs a unit from SECOND to YEAR")
		}
	}
	return nil
}

type response struct {
	OverallCode code     `json:"overallCode"`
	Statuses    []status `json:"statuses"`
	Headers     []header `json:"responseHeadersToAdd,omitempty"`
}

type status struct {
	Code      code         `json:"code"`
	Limit     currentLimit `json:"currentLimit,omitzero"`
	Remaining uint32       `json:"limitRemaining,omitzero"`
	Reset     seconds      `json:"durationUntilReset,omitzero"`
}

type currentLimit struct {
	Name            string `json:"name,omitzero"`
	RequestsPerUnit uint32 `json:"requestsPerUnit,omitzero"`
	Unit            unit   `json:"unit"`
}

type header struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type seconds uint64

type code uint64

const (
	codeOK code = iota + 1
	codeOverLimit
)
