// Package converter turns rule documents into typed rules, and back.
//
// [Decode] reads JSON or YAML, in the dialects of Alibaba Sentinel, its dashboard
// and sentinel-golang. A document is a list of rules of one kind, a single rule,
// or a bundle such as {"flow": [...], "degrade": [...]}. It is accepted whole or
// refused whole, with an [*Error] that gives each problem's position, field and fix.
//
// [Patch] changes a document's text to hold other rules, and keeps its comments
// and layout. [Encode] writes Java Sentinel's JSON afresh. What a typed rule has
// no field for travels in its Extra, so it survives decoding, editing and encoding.
//
// Before publishing, [CompareJava] tells whether Java services would treat a
// document the same way, and [Diff] shows what changes.
//
// All functions are safe for concurrent use, and neither keep nor change their
// arguments.
package converter
