// Package converter turns rule documents into typed rules, and back.
//
// [Decode] reads the JSON that is kept for Alibaba Sentinel, by its dashboard
// and for sentinel-golang: a list of rules of one kind, a single rule, or a
// bundle such as {"flow": [...], "degrade": [...]}. Comments, trailing commas
// and a byte order mark are allowed. A document is accepted whole or refused
// whole, with an [*Error] that gives each fault's position, field and mend.
//
// [Encode] writes Java Sentinel's JSON. What a typed rule has no field for
// travels in its Extra, so it survives decoding, editing and encoding.
//
// Before publishing, [CheckJava] tells whether Java services would read a
// document the same way, and [Diff] shows what changes.
//
// All functions are safe for concurrent use, and neither keep nor change their
// arguments.
package converter
