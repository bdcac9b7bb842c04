// Package rpccode says what gRPC's status codes mean to Sluice. Connect and Kratos
// use the same numbers.
package rpccode

import "github.com/sluice/sluice/core"

const (
	unknown           = 2
	deadlineExceeded  = 4
	permissionDenied  = 7
	resourceExhausted = 8
	unimplemented     = 12
	internal          = 13
	unavailable       = 14
	dataLoss          = 15
)

// IsFailure reports whether HTTP would call a code 5xx.
func IsFailure[Code ~uint32](code Code) bool {
	switch code {
	case unknown, deadlineExceeded, unimplemented, internal, unavailable, dataLoss:
		return true
	default:
		return false
	}
}

// IsOverload reports whether a code says that the server was too busy for a call.
func IsOverload[Code ~uint32](code Code) bool {
	return code == resourceExhausted || code == unavailable || code == deadlineExceeded
}

// Of returns a refusal's code, and a message that names only the kind of rule.
func Of[Code ~uint32](refusal *core.BlockError) (code Code, message string) {
	switch kind := refusal.Kind(); {
	case kind == core.KindDegrade, kind == core.KindSystem, refusal.Shed():
		code = unavailable
	case kind == core.KindAuthority:
		code = permissionDenied
	default:
		code = resourceExhausted
	}
	return code, "blocked by a rule (" + string(refusal.Kind()) + ")"
}
