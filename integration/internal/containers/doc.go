// Package containers, once imported, makes package testserver run each server in
// its official image. It does so only under the build tag "containers"; without
// it, tests neither link Docker's client nor look for an engine.
package containers
