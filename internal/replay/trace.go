package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/core"
)

// longest bounds t and rt, in milliseconds: ten years.
const longest = 10 * 365 * 24 * 3600 * 1000

// A line is one step of a trace: a load, host readings, a call or an HTTP request.
type line struct {
	T *int64 `json:"t"`

	Load  string          `json:"load"`
	Rules json.RawMessage `json:"rules"`

	Host *core.HostReadings `json:"host"`

	Call     *string    `json:"call"`
	Origin   string     `json:"origin"`
	Entrance string     `json:"entrance"`
	Args     []argument `json:"args"`
	N        int        `json:"n"`
	Inbound  bool       `json:"inbound"`
	RT       int64      `json:"rt"`
	Error    bool       `json:"error"`
	Want     string     `json:"want"`

	Named map[string]argument `json:"named"`

	Request *string           `json:"request"`
	IP      string            `json:"ip"`
	Headers map[string]string `json:"headers"`
	request *http.Request
}

func parseLine(text []byte) (line, error) {
	l := line{N: 1}
	if !utf8.Valid(text) { // the decoder would quietly change the names
		return l, errors.New("invalid UTF-8; save the trace as UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&l); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return l, fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
		}
		if json.Valid(text) && text[0] == '{' {
			return l, errors.New(strings.TrimPrefix(err.Error(), "json: "))
		}
		return l, fmt.Errorf("%s; each line must be one JSON object", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return l, errors.New("text follows the object; each line must be one JSON object")
	}

	actions := 0
	for _, given := range []bool{l.Load != "", l.Host != nil, l.Call != nil, l.Request != nil} {
		if given {
			actions++
		}
	}
	switch {
	case actions != 1:
		return l, errors.New(`a line needs exactly one of "call", "request", "load" and "host"`)
	case l.T == nil || *l.T < 0 || *l.T > longest:
		return l, errors.New(`a line needs "t": milliseconds from the start, up to ten years`)
	case l.RT < 0 || l.RT > longest:
		return l, errors.New(`"rt" must be milliseconds, from 0 up to ten years`)
	case l.N < 0 || l.N > math.MaxInt32:
		return l, fmt.Errorf(`"n" must be from 0 to %d`, math.MaxInt32)
	case (l.Load != "") != (l.Rules != nil):
		return l, errors.New(`"load" and "rules" go together`)
	}
	return l, l.prepareCall()
}

// prepareCall checks the details that only calls and requests have.
func (l *line) prepareCall() (err error) {
	switch {
	case l.Want != "" && l.Call == nil && l.Request == nil:
		return errors.New(`"want" belongs to a "call" or a "request"`)
	case l.Request == nil && (l.IP != "" || l.Headers != nil):
		return errors.New(`"ip" and "headers" belong to a "request"`)
	case l.Request != nil && l.Entrance != "":
		return errors.New(`a "request" takes no "entrance": it is its own`)
	case l.Request != nil:
		if l.request, err = l.httpRequest(); err != nil {
			return err
		}
	}
	for name, arg := range l.Named {
		if arg.Kind() == core.ListValue {
			return fmt.Errorf("the named argument %.80q cannot be a list", name)
		}
	}
	return checkWant(l.Want)
}

// options leaves out the defaults, as a program would, so that a plain call
// takes the same path through the engine as it does in service.
func (l *line) options() (options []core.CallOption) {
	if l.Origin != "" {
		options = append(options, core.WithOrigin(l.Origin))
	}
	if l.Entrance != "" {
		options = append(options, core.WithEntrance(l.Entrance))
	}
	if l.Inbound {
		options = append(options, core.Inbound())
	}
	return append(options, l.arguments()...)
}

// arguments returns the call's weight and its arguments.
func (l *line) arguments() (options []core.CallOption) {
	if l.N != 1 {
		options = append(options, core.WithCount(l.N))
	}
	for _, arg := range l.Args {
		options = append(options, core.WithValue(arg.Value))
	}
	for name, arg := range l.Named {
		if arg.Kind() != core.NullValue {
			options = append(options, arg.named(name))
		}
	}
	return options
}

// An argument is a JSON scalar, or a flat list of them.
type argument struct {
	core.Value
	named func(name string) core.CallOption // of a scalar
}

func (a *argument) UnmarshalJSON(data []byte) (err error) {
	switch data[0] {
	case 'n':
		return nil
	case '"':
		return readScalar[string](a, data)
	case 't', 'f':
		return readScalar[bool](a, data)
	case '[':
		a.Value, err = list(data)
		return err
	case '{':
		return errors.New("an argument cannot be an object")
	}
	if bytes.ContainsAny(data, ".eE") {
		return readScalar[float64](a, data)
	}
	return readScalar[int64](a, data)
}

func readScalar[T core.Scalar](a *argument, data []byte) error {
	var v T
	err := json.Unmarshal(data, &v)
	a.Value, a.named = core.ValueOf(v), func(name string) core.CallOption { return core.WithNamedArg(name, v) }
	return err
}

func list(data []byte) (core.Value, error) {
	var elements []json.RawMessage
	if err := json.Unmarshal(data, &elements); err != nil {
		return core.Value{}, err
	}
	values := make([]core.Value, len(elements))
	for i, text := range elements {
		if text[0] == '[' {
			return core.Value{}, errors.New("a list argument cannot hold a list")
		}
		var element argument
		if err := element.UnmarshalJSON(text); err != nil {
			return core.Value{}, err
		}
		values[i] = element.Value
	}
	return core.ListOf(values...), nil
}
