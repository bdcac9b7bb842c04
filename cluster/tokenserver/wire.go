package tokenserver

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/sluice/sluice/core"
)

// The protocol is big-endian:
//
//	frame   = length:u16 body
//	request = xid:i32 type:i8 payload
//	reply   = xid:i32 type:i8 status:i8 payload
const (
	lengthSize = 2
	headerSize = 5 // xid and type

	// maxBody is about four times what a Java client sends with its default settings.
	maxBody = 4096
)

type messageType uint8

const (
	typePing  messageType = iota // namespace:string
	typeFlow                     // flowId:i64 count:i32 prioritized:u8
	typeParam                    // flowId:i64 count:i32 k:i32, then k values
)

// A status is the outcome of a request. On all of these but statusOK and
// statusBlocked a Java client falls back on its own check.
type status int8

const (
	statusOK         status = 0
	statusBlocked    status = 1
	statusNoRule     status = 3
	statusFail       status = -1
	statusBadRequest status = -4
)

// The tag before each value is its Java type.
const (
	tagInt = iota
	tagLong
	tagByte
	tagDouble
	tagFloat
	tagShort
	tagBoolean
	tagString
)

// A header is what a reply repeats of its request.
type header struct {
	xid uint32
	typ messageType
}

type request struct {
	header
	valid bool

	namespace string
	flowID    int64
	count     int64
	values    []core.Value
}

// decode reads one body into r, reusing r.values. A payload that makes no sense
// leaves r.valid false, and can be answered. An error means that the peer does
// not speak this protocol.
func (r *request) decode(body []byte) error {
	if len(body) < headerSize {
		return fmt.Errorf("a frame of %d bytes is too short for a request", len(body))
	}
	in := fields{rest: body}
	*r = request{header: header{uint32(in.uint(4)), messageType(in.uint(1))}, values: r.values[:0]}

	switch r.typ {
	case typePing:
		r.namespace = in.string()
		r.valid = strings.TrimSpace(r.namespace) != ""
	case typeFlow:
		r.flowID, r.count = in.int(8), in.int(4)
		if len(in.rest) > 0 {
			in.take(1) // the priority, which gives no favour here
		}
		r.valid = r.flowID > 0 && r.count > 0
	case typeParam:
		r.flowID, r.count = in.int(8), in.int(4)
		for k := in.int(4); k > 0 && !in.broken; k-- {
			r.values = append(r.values, in.value())
		}
		r.valid = r.flowID > 0 && r.count > 0 && len(r.values) > 0
	default:
		return fmt.Errorf("unknown message type %d", r.typ)
	}
	r.valid = r.valid && !in.broken && len(in.rest) == 0
	return nil
}

// fields reads a body from left to right. Once broken, it yields zeros.
type fields struct {
	rest   []byte
	broken bool
}

func (f *fields) take(n int64) (field []byte) {
	if n < 0 || n > int64(len(f.rest)) {
		*f = fields{broken: true}
		return nil
	}
	field, f.rest = f.rest[:n], f.rest[n:]
	return field
}

func (f *fields) uint(size int64) (n uint64) {
	for _, b := range f.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f *fields) int(size int64) int64 {
	spare := 64 - 8*size
	return int64(f.uint(size)) << spare >> spare
}

func (f *fields) string() string { return string(f.take(f.int(4))) }

// value returns what a Go caller would pass for the same number or text.
func (f *fields) value() core.Value {
	switch f.uint(1) {
	case tagByte:
		return core.ValueOf(f.int(1))
	case tagShort:
		return core.ValueOf(f.int(2))
	case tagInt:
		return core.ValueOf(f.int(4))
	case tagLong:
		return core.ValueOf(f.int(8))
	case tagFloat:
		return core.ValueOf(math.Float32frombits(uint32(f.uint(4))))
	case tagDouble:
		return core.ValueOf(math.Float64frombits(f.uint(8)))
	case tagBoolean:
		return core.ValueOf(f.uint(1) != 0)
	case tagString:
		return core.ValueOf(f.string())
	default:
		*f = fields{broken: true}
		return core.Value{}
	}
}

type reply struct {
	header
	status status
	number int64 // for a ping the members of the fleet, otherwise the tokens left
}

// appendTo appends the reply as a frame. Java's decoder carries spare bytes
// over into the next frame, so each payload has exactly the size that it reads.
func (r reply) appendTo(out []byte) []byte {
	var payload [8]byte // ends with the time to wait, always 0
	binary.BigEndian.PutUint32(payload[:], uint32(min(r.number, math.MaxInt32)))
	size := len(payload)
	if r.typ == typePing {
		size = 4
		if r.status != statusOK {
			size = 0
		}
	}
	out = binary.BigEndian.AppendUint16(out, uint16(headerSize+1+size))
	out = binary.BigEndian.AppendUint32(out, r.xid)
	out = append(out, byte(r.typ), byte(r.status))
	return append(out, payload[:size]...)
}
