// Package envoy tests "sluice ratelimit-server" behind a real Envoy, with the
// configuration of docs/envoy.md.
package envoy
