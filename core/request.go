package core

import (
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core/internal/call"
	"github.com/sluice/sluice/core/internal/pathmatch"
)

// A Request shows rules the parts of an HTTP request or an RPC. Package adapter
// passes one with [WithRequest].
type Request interface {
	// Field returns a part's first value; name is that of a header, a query parameter, a
	// cookie or a path variable. It is called while the call is being decided, so it
	// must return at once and must not use the engine.
	Field(part RequestPart, name string) (value string, ok bool)
}

// RequestPart is a place in an HTTP request.
type RequestPart uint8

// The parts that a rule can limit by.
const (
	WholeRequest RequestPart = iota
	ClientIP
	HostHeader
	Header
	QueryParam
	Cookie
	Method       // in upper case; not for gateway rules
	PathVariable // of the path template that the request fits; not for gateway rules
)

// Match is how a pattern is compared with a text.
type Match uint8

// The ways to match.
const (
	MatchEqual    Match = iota
	MatchPrefix         // for a path, a pattern with wildcards is an Ant pattern
	MatchRegex          // the whole text
	MatchContains       // not for paths
)

func (m Match) describe(pattern string) string {
	switch m {
	case MatchPrefix:
		return "starts with " + quote(pattern)
	case MatchRegex:
		return "matches " + quote(pattern)
	case MatchContains:
		return "contains " + quote(pattern)
	default:
		return "is " + quote(pattern)
	}
}

// A fieldPicker picks the part of a request that a gateway rule limits.
type fieldPicker struct {
	GatewayParam
	regex   *pathmatch.Pattern
	address netip.Addr // the pattern, if that is one client's address
	source  uint64
}

func newFieldPicker(param GatewayParam, seed maphash.Seed) (p *fieldPicker, err error) {
	p = &fieldPicker{GatewayParam: param, source: maphash.Comparable(seed, param)}
	// A request shows its host in lower case.
	host := param.Part == HostHeader || param.Part == Header && strings.EqualFold(param.Field, "Host")
	switch {
	case param.Match == MatchRegex && (host || param.Part == ClientIP):
		p.regex, err = pathmatch.Regex("(?i)" + param.Pattern)
	case param.Match == MatchRegex:
		p.regex, err = pathmatch.Regex(param.Pattern)
	case host || param.Part == ClientIP:
		p.Pattern = strings.ToLower(param.Pattern)
	}
	if address, err := netip.ParseAddr(param.Pattern); err == nil && param.Part == ClientIP && param.Match == MatchEqual {
		p.address = address.Unmap().WithZone("")
		p.Pattern = p.address.String()
	}
	return p, err
}

var wholeRequest = []Value{{kind: StringValue}}

func (p *fieldPicker) pick(c *call.Call) (values []Value, source uint64) {
	if p.Part == WholeRequest {
		return wholeRequest, p.source
	}
	args := argumentsOf(c)
	text, ok := args.field(p.Part, p.Field)
	if !ok {
		return nil, 0
	}
	value := Value{kind: StringValue, text: text}
	if address, isV6 := parseIPv6(p.Part, text); isV6 {
		ok, value = p.matchesIPv6(address), ValueOf(binary.BigEndian.Uint64(address.AsSlice()))
	} else {
		ok = p.matches(text)
	}
	if !ok {
		return nil, 0
	}
	return args.derive(value), p.source
}

// parseIPv6 returns a client's address if it is IPv6. Such a client is known by the first
// half of it, because one subscriber holds a whole /64.
func parseIPv6(part RequestPart, text string) (netip.Addr, bool) {
	if part != ClientIP || strings.IndexByte(text, ':') < 0 {
		return netip.Addr{}, false
	}
	address, err := netip.ParseAddr(text)
	return address.WithZone(""), err == nil && !address.Is4In6()
}

func (p *fieldPicker) matches(text string) bool {
	switch {
	case p.Pattern == "":
		return true
	case p.Match == MatchPrefix:
		return strings.HasPrefix(text, p.Pattern)
	case p.Match == MatchRegex:
		return p.regex.Match(text)
	case p.Match == MatchContains:
		return strings.Contains(text, p.Pattern)
	default:
		return text == p.Pattern
	}
}

// matchesIPv6 tries a pattern on Go's spelling, 2001:db8::1, and on Java's, 2001:db8:0:0:0:0:0:1.
func (p *fieldPicker) matchesIPv6(address netip.Addr) bool {
	if p.Pattern == "" || p.address.IsValid() {
		return p.Pattern == "" || p.address == address
	}
	var java []byte
	for group := range slices.Chunk(address.AsSlice(), 2) {
		java = strconv.AppendUint(append(java, ':'), uint64(binary.BigEndian.Uint16(group)), 16)
	}
	return p.matches(address.String()) || p.matches(string(java[1:]))
}
