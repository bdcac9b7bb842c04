// Package sluice guards a service with rate limits and circuit breakers whose rules
// live in a config center. [Start] puts all the parts together:
//
//	guard, err := sluice.Start(ctx, &sluice.Options{
//		App:   "orders",
//		Rules: []string{"nacos://127.0.0.1:8848/orders-{kind}-rules?group=SENTINEL_GROUP"},
//		Redis: "redis://127.0.0.1:6379",
//		Admin: "127.0.0.1:9090",
//	})
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer guard.Close()
//	http.ListenAndServe(":8080", guard.Handler(mux))
//
// Rules in a file need nothing more. For another store, import its driver:
//
//	import _ "github.com/sluice/sluice/datasource/nacos"
//
// [Guard.Engine] is for everything but a net/http server: the adapters for gRPC and
// other frameworks take it, and so does [core.Do], which guards any function.
//
// This package only connects others, and a program can use those by themselves:
// core is the engine, datasource follows a store, cluster shares limits through
// Redis, and admin serves status and metrics.
package sluice
