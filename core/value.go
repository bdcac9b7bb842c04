package core

import (
	"encoding/binary"
	"math"
	"reflect"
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
	if text, ok := any(v).(string); ok {
		return Value{kind: StringValue, text: text}
	}
	switch rv := reflect.ValueOf(v); {
	case rv.CanInt():
		return Value{kind: IntValue, bits: uint64(rv.Int())}
	case rv.CanUint():
		return Value{kind: IntValue, bits: rv.Uint()}
	case rv.Kind() == reflect.Float32:
		// By its digits, so that float32(0.1) meets an exception for 0.1.
		var digits [32]byte
		f, _ := strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], rv.Float(), 'g', -1, 32)), 64)
		return Value{kind: RealValue, bits: math.Float64bits(f)}
	case rv.CanFloat():
		return Value{kind: RealValue, bits: math.Float64bits(rv.Float())}
	case rv.Kind() == reflect.String:
		return Value{kind: StringValue, text: rv.String()}
	case rv.Bool():
		return Value{kind: BoolValue, bits: 1}
	default:
		return Value{kind: BoolValue}
	}
}

// ListOf returns a list argument, whose elements a rule checks one by one.
// It keeps the slice. Nulls and lists inside it are skipped.
func ListOf(elements ...Value) Value {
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

// appendScalars appends what a rule checks of v: itself, or a list's elements.
func (v Value) appendScalars(scalars []Value) []Value {
	if v.kind != ListValue {
		if v.kind != NullValue {
			scalars = append(scalars, v)
		}
		return scalars
	}
	for _, element := range *v.list {
		if element.kind != ListValue {
			scalars = element.appendScalars(scalars)
		}
	}
	return scalars
}
