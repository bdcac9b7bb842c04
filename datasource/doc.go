// Package datasource keeps an engine's rules equal to a document in a config
// center or a file, and writes such documents safely. Most services use it through
// sluice.Start.
//
// [Open] names a document and [Bind] follows it:
//
//	src, err := datasource.Open(ctx, "etcd://127.0.0.1:2379/orders/flow")
//	binding, err := datasource.Bind(ctx, engine, src)
//	defer binding.Close()
//
// A file needs nothing more. Another store needs its driver imported:
//
//	import _ "github.com/sluice/sluice/datasource/etcd"
//
// A document takes effect whole or not at all. A bad one, an outage or a store
// that comes back empty leaves the rules in force as they are, after a restart too.
// Only "[]", or a deletion that the store announces, clears them. [Binding.Status]
// tells which revision is in force and why not a newer one.
//
// [Source.Write], [Source.Delete] and [Source.Edit] change a document only if
// nobody else has since it was read. Test their errors with [errors.Is], and get
// a refused document's errors with [errors.As] and *converter.Error.
package datasource
