package core

import "context"

// RefusalCounter is for a server that applies a rule itself, and keeps an engine only to
// show its traffic. It returns a function that counts one refusal by the rule: in the
// log, in [Engine.RecentBlocks] and, unless mode is Shadow, in the statistics of the
// rule's resource. Count the calls that go on with [Engine.Enter].
func (e *Engine) RefusalCounter(by Rule, mode Mode) (count func()) {
	spec, _ := by.(compilable)
	refuser := &rule{header: spec.header(), spec: spec, cause: kindNamed(by.Kind()).cause(), blocks: new(blockCount)}
	refuser.mode = mode
	return func() {
		r, _ := e.records.Get().(*record)
		defer e.records.Put(r)
		r.Begin(refuser.resource)
		_ = r.apply(context.Background(), nil) // only an option can be wrong
		r.Prepare()
		if mode != Shadow {
			r.Reject(refuser.cause)
		}
		e.noteRefusal(r, refuser, r.Resource())
	}
}
