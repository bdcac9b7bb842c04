// Package bench times Sluice beside its peers. It is a module of its own, so
// that the peers stay out of users' builds. Run it with "make bench".
package bench
