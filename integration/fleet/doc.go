// Package fleet tests cluster mode on real Redis, with each instance in a
// process of its own.
package fleet
