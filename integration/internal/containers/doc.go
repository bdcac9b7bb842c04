// Package containers makes package testserver run each server in its official
// image, once it is imported. It does so only under the build tag "containers"; without
// it, tests neither link Docker's client nor look for an engine.
package containers
