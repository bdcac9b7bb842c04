package core

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"reflect"
	"slices"
	"strconv"
)

// A Value is an argument of a call, held without boxing. Integers are equal by
// value whatever their width, and so are reals, but 7, 7.0 and "7" all differ.
// Values can be compared with ==. The zero Value is null: rules skip it.
type Value struct {
	kind ValueKind
	bits uint64
	text string
	list *[]Value
}

// ValueKind is the type of a [Value].
type ValueKind uint8

// The kinds of value. The numbers are part of [Value.AppendKey]'s format.
const (
	NullValue ValueKind = iota
	StringValue
	IntValue
	RealValue
	BoolValue
	ListValue
)

// Scalar is the types that make a [Value].
type Scalar interface {
	~string | ~bool | ~float32 | ~float64 |
		~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// ValueOf returns v as a Value. An unsigned number beyond int64 wraps, as it
// does in a Java long.
func ValueOf[T Scalar](v T) Value {
	kind, bits, text := unpack(v)
	return Value{kind: kind, bits: bits, text: text}
}

func unpack[T Scalar](v T) (kind ValueKind, bits uint64, text string) {
	if text, ok := any(v).(string); ok {
		return StringValue, 0, text
	}
	switch rv := reflect.ValueOf(v); {
	case rv.CanInt():
		return IntValue, uint64(rv.Int()), ""
	case rv.CanUint():
		return IntValue, rv.Uint(), ""
	case rv.Kind() == reflect.Float32:
		// By its digits, so that float32(0.1) meets an exception for 0.1.
		var digits [32]byte
		f, _ := strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], rv.Float(), 'g', -1, 32)), 64)
		return RealValue, math.Float64bits(f), ""
	case rv.CanFloat():
		return RealValue, math.Float64bits(rv.Float()), ""
	case rv.Kind() == reflect.String:
		return StringValue, 0, rv.String()
	case rv.Bool():
		return BoolValue, 1, ""
	default:
		return BoolValue, 0, ""
	}
}

// ListOf returns a list argument, whose elements a rule checks one by one.
// It leaves out nulls and lists, and keeps the slice if there are none.
func ListOf(elements ...Value) Value {
	skipped := func(v Value) bool { return v.kind == NullValue || v.kind == ListValue }
	if slices.ContainsFunc(elements, skipped) {
		elements = slices.DeleteFunc(slices.Clone(elements), skipped)
	}
	return Value{kind: ListValue, list: &elements}
}

// Kind returns the type of v.
func (v Value) Kind() ValueKind { return v.kind }

// String returns a string value itself, and any other scalar as JSON spells it.
func (v Value) String() string {
	switch v.kind {
	case StringValue:
		return v.text
	case IntValue:
		return strconv.FormatInt(int64(v.bits), 10)
	case RealValue:
		return strconv.FormatFloat(math.Float64frombits(v.bits), 'g', -1, 64)
	case BoolValue:
		return strconv.FormatBool(v.bits != 0)
	case ListValue:
		return "a list of " + strconv.Itoa(len(*v.list))
	default:
		return "null"
	}
}

// AppendKey appends bytes that identify a scalar in every process and release:
// its kind, then a string's bytes or else eight big-endian bytes.
func (v Value) AppendKey(key []byte) []byte {
	key = append(key, byte(v.kind))
	if v.kind == StringValue {
		return append(key, v.text...)
	}
	return binary.BigEndian.AppendUint64(key, v.bits)
}

func (v *Value) hash(seed maphash.Seed) uint64 {
	if v.kind == StringValue {
		return maphash.String(seed, v.text)
	}
	return maphash.Comparable(seed, [2]uint64{uint64(v.kind), v.bits})
}
