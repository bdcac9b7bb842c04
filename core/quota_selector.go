package core

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core/internal/call"
)

// A Selector names a value of a call, for a quota to count by or to test:
//
//   - "ip": the client's address, or for IPv6 its /64
//   - "origin", "method", "host" (without its port)
//   - "header:NAME", "query:NAME", "cookie:NAME"; gRPC metadata counts as headers
//   - "path:NAME": a variable of the path template
//   - "arg:INDEX", "arg:NAME": an argument, by position or by name
//
// Values compare as text, and an empty one is the same as none.
type Selector string

const wantSelector = "ip, origin, method, host, header:NAME, query:NAME, cookie:NAME, path:NAME, arg:INDEX or arg:NAME"

// A selection is a parsed [Selector].
type selection struct {
	from     selectionSource
	part     RequestPart
	name     string
	position int
}

type selectionSource uint8

const (
	fromNowhere selectionSource = iota // the selector is invalid
	fromRequest
	fromOrigin
	fromPosition
	fromNamedArg
)

var (
	plainSelectors = map[string]RequestPart{"ip": ClientIP, "method": Method, "host": HostHeader}
	namedSelectors = map[string]RequestPart{"header": Header, "query": QueryParam, "cookie": Cookie, "path": PathVariable}
)

func (s Selector) compile() selection {
	word, name, hasName := strings.Cut(string(s), ":")
	name = strings.TrimSpace(name)
	switch {
	case !hasName && word == "origin":
		return selection{from: fromOrigin}
	case !hasName && plainSelectors[word] != WholeRequest:
		return selection{from: fromRequest, part: plainSelectors[word]}
	case name == "":
		return selection{}
	case word == "header" && strings.EqualFold(name, "host"):
		return selection{from: fromRequest, part: HostHeader}
	case namedSelectors[word] != WholeRequest:
		return selection{from: fromRequest, part: namedSelectors[word], name: name}
	case word != "arg":
		return selection{}
	}
	if position, err := strconv.Atoi(name); err == nil {
		return selection{from: fromPosition, position: position}
	}
	return selection{from: fromNamedArg, name: name}
}

func (s Selector) valid() bool { return s.compile().from != fromNowhere }

// canonical returns the same text for all spellings of a selector.
func (s Selector) canonical() string {
	word, name, hasName := strings.Cut(string(s), ":")
	if name = strings.TrimSpace(name); word == "header" {
		name = strings.ToLower(name)
	}
	if !hasName {
		return word
	}
	return word + ":" + name
}

func (s Selector) describe() string {
	switch selected := s.compile(); selected.from {
	case fromOrigin:
		return "caller"
	case fromPosition:
		return "argument " + strconv.Itoa(selected.position)
	case fromNamedArg:
		return "argument " + quote(selected.name)
	case fromRequest:
		noun := map[RequestPart]string{
			ClientIP: "client IP", Method: "method", HostHeader: "host",
			Header: "header", QueryParam: "query parameter", Cookie: "cookie", PathVariable: "path variable",
		}[selected.part]
		if selected.name == "" {
			return noun
		}
		return noun + " " + quote(selected.name)
	default:
		return quote(string(s))
	}
}

// selected checks a value that a rule gives for a selector. One that no call can have
// would make the rule silently do nothing.
func (c *checker) selected(field string, selector Selector, value string) {
	if selector != "ip" || value == "" {
		return
	}
	_, err := netip.ParseAddr(value)
	prefix, _ := netip.ParsePrefix(value)
	c.need(field, err == nil || prefix.Bits() == 64, "one IP address, or an IPv6 /64")
}

// appendValue appends the text of the value that a call has.
func (s *selection) appendValue(text []byte, c *call.Call, args *arguments) []byte {
	var values []Value
	switch s.from {
	case fromOrigin:
		return append(text, c.Origin...)
	case fromRequest:
		value, _ := args.field(s.part, s.name)
		return s.appendText(text, value)
	case fromNamedArg:
		values = args.byName(s.name)
	default:
		values = args.at(s.position)
	}
	for i, v := range values {
		if i > 0 {
			text = append(text, ',')
		}
		if v.kind == IntValue {
			text = strconv.AppendInt(text, int64(v.bits), 10)
		} else {
			text = append(text, v.String()...)
		}
	}
	return text
}

// appendText appends a value in the one spelling that all of its spellings have.
func (s selection) appendText(text []byte, value string) []byte {
	switch {
	case s.from == fromOrigin:
		value = call.Clip(value)
	case s.part == Method:
		value = strings.ToUpper(value)
	case s.part == HostHeader:
		if colon := strings.LastIndexByte(value, ':'); colon > strings.LastIndexByte(value, ']') {
			value = value[:colon]
		}
		value = strings.ToLower(strings.TrimSuffix(value, "."))
	case s.part == ClientIP && strings.IndexByte(value, ':') >= 0:
		address, err := netip.ParseAddr(strings.TrimSuffix(value, "/64"))
		if err == nil && address.Is4In6() {
			return address.Unmap().AppendTo(text)
		} else if err == nil {
			prefix, _ := address.Prefix(64)
			return prefix.AppendTo(text)
		}
	}
	return append(text, value...)
}
