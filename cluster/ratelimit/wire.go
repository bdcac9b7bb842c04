package ratelimit

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/core"
)

// This file reads and writes the messages as protocol buffers. The field numbers
// are those of Envoy's rls.proto and ratelimit.proto.

// A field is one field of a message. It has a number or bytes, or if it is of
// another type, neither.
type field struct {
	id     protowire.Number
	number uint64
	bytes  []byte
}

// readFields calls read for each field, and stops at the first error.
func readFields(message []byte, read func(field) error) error {
	for len(message) > 0 {
		id, typ, n := protowire.ConsumeTag(message)
		if n < 0 {
			return protowire.ParseError(n)
		}
		f := field{id: id}
		switch message = message[n:]; typ {
		case protowire.VarintType:
			f.number, n = protowire.ConsumeVarint(message)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(message)
		default:
			n = protowire.ConsumeFieldValue(id, typ, message)
		}
		if n < 0 {
			return protowire.ParseError(n)
		}
		if err := read(f); err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}

func (r *request) readField(f field) error {
	switch f.id {
	case 1:
		r.Domain = string(f.bytes)
	case 2:
		if len(r.Descriptors) == maxDescriptors {
			return errTooManyDescriptors
		}
		r.Descriptors = append(r.Descriptors, descriptor{})
		return readFields(f.bytes, r.Descriptors[len(r.Descriptors)-1].readField)
	case 3:
		r.HitsAddend = number(f.number)
	}
	return nil
}

func (d *descriptor) readField(f field) error {
	switch f.id {
	case 1:
		if len(d.Entries) == core.MaxEnvoyEntries {
			return errTooManyEntries
		}
		d.Entries = append(d.Entries, entry{})
		return readFields(f.bytes, d.Entries[len(d.Entries)-1].readField)
	case 2:
		d.Limit = new(override)
		return readFields(f.bytes, d.Limit.readField)
	case 3:
		d.HitsAddend = new(number)
		return readFields(f.bytes, d.HitsAddend.readField)
	case 4:
		d.IsNegativeHits = f.number != 0
	}
	return nil
}

// readField takes text that is not UTF-8 too. To refuse it would let a client
// escape its limit, since Envoy by default admits a request after an error.
func (e *entry) readField(f field) error {
	switch f.id {
	case 1:
		e.Key = string(f.bytes)
	case 2:
		e.Value = string(f.bytes)
	}
	return nil
}

func (o *override) readField(f field) error {
	switch f.id {
	case 1:
		o.RequestsPerUnit = number(f.number)
	case 2:
		o.Unit = unit(f.number)
	}
	return nil
}

// readField reads a google.protobuf.UInt64Value.
func (n *number) readField(f field) error {
	if f.id == 1 {
		*n = number(f.number)
	}
	return nil
}

func (r *response) marshal() []byte {
	var room [128]byte
	b := appendNumber(make([]byte, 0, 2+48*len(r.Statuses)), 1, uint64(r.OverallCode))
	for i := range r.Statuses {
		b = appendBytes(b, 2, r.Statuses[i].append(room[:0]))
	}
	for _, h := range r.Headers {
		b = appendBytes(b, 3, appendBytes(appendBytes(room[:0], 1, []byte(h.Key)), 2, []byte(h.Value)))
	}
	return b
}

func (s *status) append(b []byte) []byte {
	var room [64]byte
	b = appendNumber(b, 1, uint64(s.Code))
	if s.Limit.Unit != 0 {
		limit := appendNumber(appendNumber(room[:0], 1, uint64(s.Limit.RequestsPerUnit)), 2, uint64(s.Limit.Unit))
		b = appendBytes(b, 2, appendBytes(limit, 3, []byte(s.Limit.Name)))
	}
	b = appendNumber(b, 3, uint64(s.Remaining))
	return appendBytes(b, 4, appendNumber(room[:0], 1, uint64(s.Reset)))
}

// appendNumber leaves out a zero, as proto3 does.
func appendNumber(b []byte, id protowire.Number, n uint64) []byte {
	if n == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, id, protowire.VarintType), n)
}

// appendBytes leaves out an empty text or message.
func appendBytes(b []byte, id protowire.Number, bytes []byte) []byte {
	if len(bytes) == 0 {
		return b
	}
	return protowire.AppendBytes(protowire.AppendTag(b, id, protowire.BytesType), bytes)
}
