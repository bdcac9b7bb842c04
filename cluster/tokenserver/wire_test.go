package tokenserver

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
)

func unhex(tb testing.TB, text string) []byte {
	tb.Helper()
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// pack encodes fixed-size values and strings as the protocol does.
func pack(parts ...any) (data []byte) {
	for _, part := range parts {
		if text, ok := part.(string); ok {
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(text))), text...)
			continue
		}
		var err error
		if data, err = binary.Append(data, binary.BigEndian, part); err != nil {
			panic(err)
		}
	}
	return data
}

func frame(parts ...any) []byte {
	body := pack(parts...)
	return pack(uint16(len(body)), body)
}

func ping(namespace string) []byte { return frame(int32(0), typePing, namespace) }

func flow(xid uint32, flowID int64, count int32) []byte {
	return frame(xid, typeFlow, flowID, count, false)
}

func param(xid uint32, flowID int64, count int32, values ...any) []byte {
	parts := []any{xid, typeParam, flowID, count, int32(len(values))}
	for _, value := range values {
		parts = append(parts, tagOf(value), value)
	}
	return frame(parts...)
}

func tagOf(value any) uint8 {
	switch value.(type) {
	case int32:
		return tagInt
	case int64:
		return tagLong
	case int8:
		return tagByte
	case float64:
		return tagDouble
	case float32:
		return tagFloat
	case int16:
		return tagShort
	case bool:
		return tagBoolean
	default:
		return tagString
	}
}

func TestValuesEqualThoseOfGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		n, x := int64(random.Uint64())>>random.IntN(64), random.NormFloat64()
		text := string(pack(n)[:random.IntN(9)]) // seldom valid UTF-8
		var req request
		err := req.decode(param(1, 1, 1, int8(n), int16(n), int32(n), n, float32(x), x, n > 0, text)[lengthSize:])
		want := []core.Value{
			core.ValueOf(int8(n)), core.ValueOf(int16(n)), core.ValueOf(int32(n)), core.ValueOf(n),
			core.ValueOf(float32(x)), core.ValueOf(x), core.ValueOf(n > 0), core.ValueOf(text),
		}
		if err != nil || !req.valid || !slices.Equal(req.values, want) {
			t.Fatalf("got %v (valid %v, error %v), want %v", req.values, req.valid, err, want)
		}
	}
}

func TestCutRequestsAreInvalid(t *testing.T) {
	for _, whole := range [][]byte{ping("demo"), frame(int32(1), typeFlow, int64(1), int32(1)), param(1, 1, 1, "u1", 1.5, int32(7))} {
		body := whole[lengthSize:]
		for size := range len(body) + 1 {
			var req request
			err := req.decode(body[:size])
			if (err != nil) != (size < headerSize) || req.valid != (size == len(body)) {
				t.Errorf("%d bytes of %x: valid %v, error %v", size, body, req.valid, err)
			}
		}
	}
}

func TestRemainingStopsAtTheLargestInt(t *testing.T) {
	got := reply{header{1, typeFlow}, statusOK, math.MaxInt64}.appendTo(nil)
	if want := unhex(t, "000e 00000001 01 00 7fffffff 00000000"); !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func FuzzDecode(f *testing.F) {
	for _, v := range vectors {
		f.Add(unhex(f, v.request)[lengthSize:])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var fresh request
		used := request{valid: true, namespace: "old", flowID: 9, count: 9, values: []core.Value{core.ValueOf(9)}}
		if err := fresh.decode(body); err != nil {
			return
		}
		if err := used.decode(body); err != nil || used.valid != fresh.valid || used.namespace != fresh.namespace ||
			used.flowID != fresh.flowID || used.count != fresh.count || !slices.Equal(used.values, fresh.values) {
			t.Fatalf("an earlier request shows through: %+v, want %+v", used, fresh)
		}
		if len(fresh.values) > len(body)/2 {
			t.Fatalf("%d values from %d bytes", len(fresh.values), len(body))
		}
		if fresh.valid && fresh.typ != typePing && (fresh.flowID <= 0 || fresh.count <= 0 || slices.Contains(fresh.values, core.Value{})) {
			t.Fatalf("valid: %+v", fresh)
		}
		if fresh.valid && fresh.typ != typeFlow && used.decode(append(slices.Clip(body), 0)) == nil && used.valid {
			t.Fatal("still valid with a spare byte")
		}
		if out := (reply{header: fresh.header}).appendTo(nil); !slices.Equal(out[lengthSize:][:headerSize], body[:headerSize]) {
			t.Fatalf("reply %x does not echo the request", out)
		}
	})
}
