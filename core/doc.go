// Package core holds Sluice's typed rules and the engine that enforces them.
//
// Make an [Engine], give it rules with [Engine.Load] (package datasource does
// that from a config center), and bracket each piece of work:
//
//	entry, err := engine.Enter(ctx, "createOrder")
//	if err != nil {
//		return err // errors.Is(err, core.ErrBlocked)
//	}
//	err = createOrder(ctx)
//	entry.Exit(err)
//
// A refusal is a [*BlockError], which names the rule and says when to retry.
// Rules are checked by kind, and the first refusal is the verdict: custom
// checks, authority, system, gateway, hot parameters, quotas, flow, circuit breakers.
// The verdicts are those of Sentinel for Java.
//
// The package has no global state, and uses neither the network nor JSON.
package core
