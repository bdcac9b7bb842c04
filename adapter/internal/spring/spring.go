// Package spring spells routes as Spring does, which is how Java's Sentinel names
// requests.
package spring

import (
	"regexp"
	"strings"
)

var ginWildcard = regexp.MustCompile(`\\:|[:*][^/]+`)

// FromGin is for Gin and Hertz: /orders/:id and /files/*path.
func FromGin(route string) string { return ginWildcard.ReplaceAllStringFunc(route, respell) }

var echoWildcard = regexp.MustCompile(`\\:|:[^/\\]+|\*`)

// FromEcho is for Echo: /orders/:id and /files/*.
func FromEcho(route string) string { return echoWildcard.ReplaceAllStringFunc(route, respell) }

func respell(wildcard string) string {
	switch wildcard {
	case `\:`:
		return ":"
	case "*":
		return "**"
	default:
		return "{" + strings.TrimPrefix(wildcard, ":") + "}"
	}
}
