package adapter

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// RPCOptions configure a guarded RPC server. Nil options and the zero value give
// the defaults. The hooks must be safe for concurrent use.
type RPCOptions struct {
	// Resource renames a call's resource, or returns "" to exempt the call.
	Resource func(ctx context.Context, name string) string

	// LeadingSlash names calls as sentinel-golang does, /pkg.Service/Method. Rules
	// in either spelling apply all the same.
	LeadingSlash bool

	// Origin names the caller. By default a call has none.
	Origin func(ctx context.Context) string

	// Entrance is the one name by which chain rules know all calls. By default
	// each call's resource is its entrance.
	Entrance string

	// Args gives a call's arguments for hot-parameter rules. The request is nil
	// for a stream.
	Args func(ctx context.Context, request any) []core.CallOption

	// These are as in [Options]. A health path may be a procedure, /pkg.Service/Ping.
	Priority       func(ctx context.Context) (priority core.Priority, ok bool)
	TrustedProxies []netip.Prefix
	HealthPaths    []string
	HideQuotas     bool

	// IsFailure reports whether a handler's error counts against circuit breakers.
	// By default those that HTTP would call 5xx do. A panic always counts.
	IsFailure func(err error) bool

	// Blocked gives the error for a refused call, in place of the default status.
	Blocked func(ctx context.Context, refusal *core.BlockError) error
}

// A Protocol is how an RPC framework spells errors.
type Protocol struct {
	// IsFailure is the default of [RPCOptions.IsFailure].
	IsFailure func(err error) bool
	// Refusal returns the error that tells a client of a refusal.
	Refusal func(ctx context.Context, refusal *core.BlockError) error
}

// An RPC describes a remote procedure call to an [RPCGuard].
type RPC struct {
	Request
	Message any // nil for a stream

	// Client ends when the client gives up. It is needed only if the call's
	// context has a deadline of the server's own as well.
	Client context.Context

	// SetHeader sets a header of the reply. It may be nil.
	SetHeader func(name, value string)
}

// An RPCGuard is a [Guard] for frameworks whose handlers return an error.
type RPCGuard struct {
	guard    *Guard[rpcCall]
	protocol Protocol
	blocked  func(context.Context, *core.BlockError) error
}

// An rpcCall is what the hooks are given.
type rpcCall struct {
	ctx     context.Context
	message any
}

// NewRPCGuard returns a guard for an RPC framework.
func NewRPCGuard(engine *core.Engine, protocol Protocol, options *RPCOptions) *RPCGuard {
	var o RPCOptions
	if options != nil {
		o = *options
	}
	if o.IsFailure != nil {
		protocol.IsFailure = o.IsFailure
	}
	guarding := Options[rpcCall]{Entrance: o.Entrance, TrustedProxies: o.TrustedProxies, HealthPaths: o.HealthPaths, HideQuotas: o.HideQuotas}
	if o.Resource != nil {
		guarding.Resource = func(c rpcCall, name string) string { return o.Resource(c.ctx, name) }
	}
	if o.Origin != nil {
		guarding.Origin = func(c rpcCall) string { return o.Origin(c.ctx) }
	}
	if o.Priority != nil {
		guarding.Priority = func(c rpcCall) (core.Priority, bool) { return o.Priority(c.ctx) }
	}
	if o.Args != nil {
		guarding.Args = func(c rpcCall) []core.CallOption { return o.Args(c.ctx, c.message) }
	}
	var name func(string) string
	if !o.LeadingSlash {
		name = func(procedure string) string { return strings.TrimPrefix(procedure, "/") }
	}
	return &RPCGuard{NewGuard(engine, name, &guarding), protocol, o.Blocked}
}

// Serve guards one call from beginning to end, and returns the error for its
// client. A handler that returns a nested call's refusal passes that refusal on.
func (g *RPCGuard) Serve(ctx context.Context, rpc *RPC, handle func(*Call) error) error {
	call, err := g.guard.Begin(ctx, rpcCall{ctx, rpc.Message}, rpc.Request)
	if err != nil {
		return g.answer(ctx, rpc, err)
	}
	outcome := core.Failure // stands if handle panics
	defer func() { call.End(outcome) }()
	if rpc.SetHeader != nil {
		for name, value := range call.Headers() {
			rpc.SetHeader(name, value)
		}
	}
	err = handle(call)
	if outcome = core.Classify(ctx, err, g.protocol.IsFailure); err == nil {
		return nil
	}
	if rpc.SetHeader != nil && (call.RetryForbidden() || errors.Is(err, core.ErrRetriesExhausted)) {
		rpc.SetHeader(RetryHeader, "no")
	}
	if rpc.Client == nil && gaveUp(ctx) || rpc.Client != nil && gaveUp(rpc.Client) {
		outcome = core.Inconclusive
	}
	return g.answer(ctx, rpc, err)
}

// gaveUp reports whether a call was cancelled or is past its deadline. The client
// chose that deadline too, so neither may open a breaker for other clients.
func gaveUp(client context.Context) bool {
	deadline, ok := client.Deadline()
	return client.Err() != nil || ok && !time.Now().Before(deadline)
}

func (g *RPCGuard) answer(ctx context.Context, rpc *RPC, err error) error {
	refusal, blocked := errors.AsType[*core.BlockError](err)
	if !blocked {
		return err
	}
	if rpc.SetHeader != nil {
		for name, value := range g.guard.refusalHeaders(refusal) {
			rpc.SetHeader(name, value)
		}
	}
	if g.blocked != nil {
		if err := g.blocked(ctx, refusal); err != nil {
			return err
		}
	}
	return g.protocol.Refusal(ctx, refusal)
}
